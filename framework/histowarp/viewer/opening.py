"""Tells what `view` was given, and returns its layers: runs, an image or a located stack."""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from histowarp import numerics
from histowarp.inputs.images import open_image
from histowarp.inputs.pair import calibrated_grid
from histowarp.outputs.cases import stem_of
from histowarp.runs.opened import RunLike
from histowarp.runs.storage import RECORD
from histowarp.values.grid import Grid
from histowarp.values.transform import IDENTITY
from histowarp.viewer.layers import LayerData, case_layers, image_layers
from histowarp.viewer.located import is_located_stack, located_layers


def reader_for(path: str | list[str]) -> Callable[[Any], list[LayerData]] | None:
    """napari asks this of whatever is dropped on its window."""
    folders = [Path(p).parent if Path(p).name == RECORD else Path(p) for p in np.ravel([path])]
    if not all(map(_is_ours, folders)):
        return None
    return lambda _: layers_of(folders)


def layers_of(given: RunLike | Sequence[RunLike]) -> list[LayerData]:
    runs, others = [], []
    for each in given if isinstance(given, Sequence) and not isinstance(given, str) else [given]:
        path = Path(each) if isinstance(each, str | PathLike) else None
        if path and is_located_stack(path):
            others += located_layers(path)
        elif path and path.name != RECORD and (path.is_file() or path.suffix == ".zarr"):
            others += _file_layers(path)
        else:
            runs.append(path.parent if path and path.name == RECORD else each)
    return [*case_layers(runs), *others] if runs or not others else others


def _is_ours(folder: Path) -> bool:
    return is_located_stack(folder) or any((folder / f).is_file() for f in (RECORD, "pieces.csv"))


def _file_layers(path: Path) -> list[LayerData]:
    """A file that `merge` cropped or resized lies where it belongs on its fixed image."""
    source = open_image(path)
    grid, _ = calibrated_grid(source, None, "")
    if place := source.info.place:
        pixel = np.divide(grid.spacing, place.grid.spacing) if grid.calibrated else 1
        spacing, origin = np.multiply([place.grid.spacing, place.grid.origin], pixel)
        grid = Grid(grid.shape, spacing, origin, grid.unit)
    return image_layers(stem_of(path), numerics.Scan(source, grid), IDENTITY, grid)
