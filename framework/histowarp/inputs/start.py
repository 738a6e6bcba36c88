"""The affine that a user gives to start from."""

from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from histowarp.files.tables.finding import find_table
from histowarp.values.arrays import Array
from histowarp.values.errors import InputError
from histowarp.values.paths import FilePath
from histowarp.values.transform import Affine


def load_start(given: FilePath | ArrayLike) -> Affine:
    """Return a matrix of two or three rows of three, from moving to fixed pixels."""
    name = f"--start {given}" if isinstance(given, str | PathLike) else "start"
    matrix = _read(Path(given)) if isinstance(given, str | PathLike) else np.asarray(given, float)
    if matrix.shape not in ((2, 3), (3, 3)) or not np.isfinite(matrix).all():
        raise InputError(f"{name} must hold two or three rows of three numbers")
    if len(matrix) == 3 and not np.allclose(matrix[2], (0, 0, 1)):
        raise InputError(f"{name} must end in the row 0, 0, 1: it may be transposed")
    if np.linalg.cond(matrix[:2, :2]) > 1e6:
        raise InputError(f"{name} flattens the image")
    return Affine(matrix)


def _read(path: Path) -> Array:
    """Rows that do not begin with a number are a title or a header."""

    def begins(cells: list[str]) -> bool:
        return len(cells) == 3 and cells[0].strip()[:1] in tuple("+-−.0123456789")

    if (table := find_table(path, begins, has_header=False)) is None:
        raise InputError(
            f"--start {path} must hold rows of three numbers, with commas between them"
        )
    return next(table.blocks()).numbers(range(3))
