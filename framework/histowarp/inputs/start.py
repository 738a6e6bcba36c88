"""The affine that a user gives to start from."""

from os import PathLike
from pathlib import Path

import attrs
import numpy as np
from numpy.typing import ArrayLike

from histowarp.files.tables import Table
from histowarp.values.arrays import Array
from histowarp.values.errors import InputError
from histowarp.values.paths import FilePath
from histowarp.values.transform import Affine

_MAX_BYTES = 2**20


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
    table = Table.read_without_header(path, _MAX_BYTES, [3])
    rows = [row for row in table.rows if row.cells[0].strip()[:1] in tuple("+-−.0123456789")]
    if any(len(row.cells) != 3 for row in rows):
        raise InputError(
            f"--start {path} must hold rows of three numbers, with commas between them"
        )
    return attrs.evolve(table, rows=rows).numbers(range(3))
