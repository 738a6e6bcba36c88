"""The files in which Visium and MERSCOPE relate a table's coordinates to their images' pixels."""

import json
import re
from pathlib import Path

import numpy as np

import histowarp
from histowarp.plugin import Affine, InputError
from histowarp.plugin.formats import read_text

_MAX_BYTES = 2**20
_REDUCED = re.compile(r"(.*?)(?:tissue_)?(hires|lowres)_image\.", re.IGNORECASE)
_MOSAIC = re.compile(r"(.*)mosaic_.+_z\d+\.", re.IGNORECASE)
_STAGE_MATRIX = "micron_to_mosaic_pixel_transform.csv"


def visium_to_pixels(table: Path, image: Path) -> Affine | None:
    """Spots count full-resolution pixels, and Space Ranger's two images are reduced."""
    if not (named := _REDUCED.match(image.name)):
        return None
    file = _required(image, [table.parent], named[1], "scalefactors_json.json")
    key, text = f"tissue_{named[2].lower()}_scalef", read_text(file, _MAX_BYTES)
    try:
        scale = float(json.loads(text)[key])
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(f"{file} does not give {key} as a number") from error
    return _checked(np.diag([scale, scale, 1.0]), file)


def merscope_to_pixels(table: Path, image: Path) -> Affine | None:
    """Global coordinates are the stage's µm, whose origin is not the mosaic's corner."""
    folders = [table.parent / "images", table.parent]
    if named := _MOSAIC.match(image.name):
        return _stage_matrix(_required(image, folders, named[1], _STAGE_MATRIX))
    file = _find([image.parent, *folders], "", _STAGE_MATRIX)
    if file is None or (scale := _scale_of_mosaic(image, file.parent)) is None:
        return None
    return _stage_matrix(file).then(Affine.about(scale * np.eye(2), (-0.5, -0.5), (-0.5, -0.5)))


def _scale_of_mosaic(image: Path, folder: Path) -> float | None:
    """Return a renamed mosaic's size over its first size, or None for any other image.

    A mosaic is one fluorescence channel. It has the shape that the instrument's manifest states
    or, if that is gone, lies in the `folder` of the stage's matrix.
    """
    by_folder = 1.0 if image.parent == folder.resolve() else None
    try:
        info = histowarp.open_image(image, scene=1, plane=1).info
    except InputError:  # Points are carried even when the image is not at hand.
        return by_folder
    if info.rgb:
        return None
    if (manifest := _find([folder], "", "manifest.json")) is None:
        return by_folder
    text = read_text(manifest, _MAX_BYTES)
    try:
        shape = [float(json.loads(text)[f"mosaic_{side}_pixels"]) for side in ("height", "width")]
        scale = max(info.shape) / max(shape)
    except (ValueError, LookupError, TypeError, RecursionError, ZeroDivisionError) as error:
        raise InputError(f"{manifest} does not give the size of MERSCOPE's mosaic") from error
    return scale if np.allclose(np.multiply(shape, scale), info.shape, 0, 1.5) else None


def _stage_matrix(file: Path) -> Affine:
    cells = read_text(file, _MAX_BYTES).replace(",", " ").split()
    try:
        matrix = np.array(cells, float).reshape(3, 3)
    except ValueError as error:
        raise InputError(f"{file} is not a matrix of 3 x 3 numbers") from error
    return _checked(matrix, file)


def _find(folders: list[Path], prefix: str, name: str) -> Path | None:
    """Archives such as GEO put a sample's name before each of its files', and gzip them."""
    names = [start + name + packed for start in (prefix, "") for packed in ("", ".gz")]
    return next(filter(Path.is_file, (folder / own for folder in folders for own in names)), None)


def _required(image: Path, folders: list[Path], prefix: str, name: str) -> Path:
    if found := _find([image.parent, *folders], prefix, name):
        return found
    raise InputError(
        f"{name} relates these points to {image.name}: put it beside that image, or give "
        "--point-units px if they count its pixels already"
    )


def _checked(matrix: np.ndarray, file: Path) -> Affine:
    if not (np.isfinite(matrix).all() and matrix[0, 0] > 0 and np.linalg.det(matrix[:2, :2]) > 0):
        raise InputError(f"{file} gives no positive scale")
    return Affine(matrix[:2])
