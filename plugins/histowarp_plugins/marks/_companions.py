"""The files in which Visium and MERSCOPE relate a table's coordinates to their images' pixels."""

import json
import re
from pathlib import Path

import numpy as np

from histowarp.plugin import Affine, InputError
from histowarp.plugin.formats import read_text

_MAX_BYTES = 2**20
_REDUCED = re.compile(r"(.*?)(?:tissue_)?(hires|lowres)_image\.", re.IGNORECASE)
_MOSAIC = re.compile(r"(.*)mosaic_.+_z\d+\.", re.IGNORECASE)


def visium_to_pixels(table: Path, image: Path) -> Affine | None:
    """Spots count full-resolution pixels, and Space Ranger's two images are reduced."""
    if not (named := _REDUCED.match(image.name)):
        return None
    file = _beside(image, [table.parent], named[1], "scalefactors_json.json")
    key, text = f"tissue_{named[2].lower()}_scalef", read_text(file, _MAX_BYTES)
    try:
        scale = float(json.loads(text)[key])
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(f"{file} does not give {key} as a number") from error
    return _checked(np.diag([scale, scale, 1.0]), file)


def merscope_to_pixels(table: Path, image: Path) -> Affine | None:
    """Global coordinates are the stage's µm, whose origin is not the mosaic's corner."""
    if not (named := _MOSAIC.match(image.name)):
        return None
    folders = [table.parent / "images", table.parent]
    file = _beside(image, folders, named[1], "micron_to_mosaic_pixel_transform.csv")
    cells = read_text(file, _MAX_BYTES).replace(",", " ").split()
    try:
        matrix = np.array(cells, float).reshape(3, 3)
    except ValueError as error:
        raise InputError(f"{file} is not a matrix of 3 x 3 numbers") from error
    return _checked(matrix, file)


def _beside(image: Path, folders: list[Path], prefix: str, name: str) -> Path:
    """Archives such as GEO put a sample's name before each of its files', and gzip them."""
    names = [start + name + packed for start in (prefix, "") for packed in ("", ".gz")]
    for folder in (image.parent, *folders):
        if found := [folder / own for own in names if (folder / own).is_file()]:
            return found[0]
    raise InputError(
        f"{name} relates these points to {image.name}: put it beside that image, or give "
        "--point-units px if they count its pixels already"
    )


def _checked(matrix: np.ndarray, file: Path) -> Affine:
    if not (np.isfinite(matrix).all() and matrix[0, 0] > 0 and np.linalg.det(matrix[:2, :2]) > 0):
        raise InputError(f"{file} gives no positive scale")
    return Affine(matrix[:2])
