"""A whole grid carried through a transform."""

import numpy as np

from histowarp.numerics.compiling import kernel
from histowarp.numerics.threads import parallel_ranges
from histowarp.values.arrays import Points, as_points
from histowarp.values.grid import Grid
from histowarp.values.transform import Affine, Coefficients, Transform

_LEAST_SHARE = 40_000
"""A thread needs this many points to be worth waking."""


def map_grid(transform: Transform, grid: Grid) -> Points:
    """Return `transform(grid.points())`, several times as fast."""
    return map_lattice(transform, grid.shape, grid.spacing, grid.origin)


def map_lattice(
    transform: Transform,
    shape: tuple[int, int],
    spacing: tuple[float, float],
    origin: tuple[float, float],
) -> Points:
    """`map_grid` for a grid that is not worth building."""
    rows, columns = shape
    points = np.empty((rows * columns, 2))

    def fill(first_row: int, last_row: int) -> None:
        band = points[first_row * columns : last_row * columns]
        _centres(origin, spacing, first_row, columns, band)
        for part in transform.parts:
            if isinstance(part, Affine):
                _move(part.coefficients, band)
            else:
                band[:] = as_points(part(band))

    parallel_ranges(fill, rows, _LEAST_SHARE // columns + 1)
    return points


@kernel
def _centres(
    origin: tuple[float, float],
    spacing: tuple[float, float],
    first_row: int,
    columns: int,
    points: Points,
) -> None:
    for row in range(len(points) // columns):
        line = points[row * columns :]
        for column in range(columns):
            line[column, 0] = origin[0] + spacing[0] * column
            line[column, 1] = origin[1] + spacing[1] * (first_row + row)


@kernel
def _move(coefficients: Coefficients, points: Points) -> None:
    a, b, across, c, d, down = coefficients
    flat = points.ravel()
    for i in range(len(points)):
        x, y = flat[2 * i], flat[2 * i + 1]
        flat[2 * i], flat[2 * i + 1] = a * x + b * y + across, c * x + d * y + down
