"""Writes a run's transform as an ITK displacement field."""

from pathlib import Path

import numpy as np

from histowarp.files.output import new_file
from histowarp.values.errors import InputError
from histowarp.values.grid import Grid
from histowarp.workflows.images import FilePath
from histowarp.workflows.result import Result

_MOST_NODES = 4096**2


def export(result: Result, output: FilePath, *, overwrite: bool = False) -> Grid:
    """Write moving = p + u(p) as MetaImage, in mm or, for an image without a size, in pixels.

    Returns the field's grid, which is the fixed image's unless that has over 16 megapixels.
    """
    target, grid = Path(output), result.fixed.grid
    if target.suffix.lower() != ".mha":
        raise InputError(f"cannot write {target}: a displacement field's name must end in .mha")
    if grid.size > _MOST_NODES:
        spacing = min(grid.pixel * np.sqrt(grid.size / _MOST_NODES), result.transform.detail / 2)
        grid = grid.around(grid.corners, spacing, spacing)
    fixed, moving = (1e-3 if s.grid.calibrated else 1.0 for s in (result.fixed, result.moving))
    rows, columns = grid.shape
    header = {
        "ObjectType": "Image",
        "NDims": 2,
        "BinaryData": True,
        "BinaryDataByteOrderMSB": False,
        "Offset": " ".join(repr(fixed * value) for value in grid.origin),
        "ElementSpacing": " ".join(repr(fixed * value) for value in grid.spacing),
        "DimSize": f"{columns} {rows}",
        "ElementNumberOfChannels": 2,
        "ElementType": "MET_DOUBLE",
        "ElementDataFile": "LOCAL",
    }
    with (
        new_file(target, overwrite=overwrite, inputs=result.input_files) as path,
        path.open("wb") as file,
    ):
        file.write("".join(f"{key} = {value}\n" for key, value in header.items()).encode())
        for top in range(0, rows, 64):
            points = grid.crop((slice(top, min(top + 64, rows)), slice(0, columns))).points()
            file.write((moving * result.transform(points) - fixed * points).astype("<f8").data)
    return grid
