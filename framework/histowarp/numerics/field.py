"""Displacement fields: a point p goes to p + w(p), with w interpolated bilinearly."""

from collections.abc import Callable

import attrs
import numpy as np
from numpy.typing import ArrayLike

from histowarp.numerics.compiling import kernel, subkernel
from histowarp.values.arrays import Array, Points, as_points, frozen
from histowarp.values.errors import InputError
from histowarp.values.grid import Grid
from histowarp.values.transform import Transform

_TILE_BITS = 6
TILE = 1 << _TILE_BITS


def tiled_shape(grid: Grid) -> tuple[int, ...]:
    return -(-grid.shape[0] // TILE), -(-grid.shape[1] // TILE), TILE, TILE, 2


@attrs.frozen(eq=False)
class Field(Transform):
    """Vectors (x, y) in world units on a grid. Outside it, the nearest edge vector holds.

    `tiles` is [tile row, tile column, row, column, axis], so that a field mapped from disk is read
    only near the points that are asked for. Build one with `from_vectors` or `sample`.
    """

    grid: Grid
    tiles: Array = attrs.field(converter=frozen, repr=False)

    def __attrs_post_init__(self) -> None:
        if self.tiles.shape != tiled_shape(self.grid) or self.tiles.dtype != np.float32:
            raise InputError(f"a field's tiles do not fit its grid of {self.grid.shape}")

    @classmethod
    def from_vectors(cls, grid: Grid, vectors: Array) -> "Field":
        """Take `vectors` as (rows, columns, 2)."""
        if vectors.shape != (*grid.shape, 2) or not np.isfinite(vectors).all():
            raise InputError(f"a field needs finite vectors of shape {(*grid.shape, 2)}")
        tiles = np.zeros(tiled_shape(grid), np.float32)
        _into_tiles(np.require(vectors, np.float32, ["C", "W"]), tiles)
        return cls(grid, tiles)

    @classmethod
    def sample(cls, function: Callable[[Points], Points], grid: Grid) -> "Field":
        """Return the field that agrees with any map of points on the grid's nodes."""
        nodes = grid.points()
        return cls.from_vectors(grid, (function(nodes) - nodes).reshape(*grid.shape, 2))

    @property
    def detail(self) -> float:
        return min(self.grid.spacing)

    def __call__(self, points: ArrayLike) -> Points:
        return self._run(_displace, points)

    def inverse(self) -> Transform:
        return _InverseField(self)

    def _run(self, method: Callable[..., None], points: ArrayLike) -> Points:
        given = as_points(points)
        result = np.empty_like(given)
        place = (*self.grid.origin, *self.grid.spacing)
        method(np.asarray(self.tiles), self.grid.shape, place, given, result)
        return result


@attrs.frozen(eq=False)
class _InverseField(Transform):
    """Solved point by point. Where the field folds, it gives the nearest miss that it finds."""

    field: Field

    @property
    def detail(self) -> float:
        return self.field.detail

    def __call__(self, points: ArrayLike) -> Points:
        return self.field._run(_undisplace, points)

    def inverse(self) -> Transform:
        return self.field


@subkernel
def _node(tiles: Array, row: int, column: int) -> complex:
    i = row >> _TILE_BITS
    j = column >> _TILE_BITS
    k = row & (TILE - 1)
    m = column & (TILE - 1)
    return complex(tiles[i, j, k, m, 0], tiles[i, j, k, m, 1])


@subkernel
def _vector(
    tiles: Array, shape: tuple[int, int], place: tuple[float, ...], point: complex
) -> tuple[complex, complex, complex]:
    """Return the vector at a point and its slopes along x and y, each as x + iy."""
    x, y = (point.real - place[0]) / place[2], (point.imag - place[1]) / place[3]
    near_x = min(x, shape[1] - 1.0) if x > 0 else 0.0  # NaN goes to 0 too.
    near_y = min(y, shape[0] - 1.0) if y > 0 else 0.0
    left, top = int(near_x), int(near_y)
    right, bottom = min(left + 1, shape[1] - 1), min(top + 1, shape[0] - 1)
    a, b = _node(tiles, top, left), _node(tiles, top, right)
    c, d = _node(tiles, bottom, left), _node(tiles, bottom, right)
    upper, lower = a + (b - a) * (near_x - left), c + (d - c) * (near_x - left)
    along_x = (b - a + (d - c - b + a) * (near_y - top)) * ((x == near_x) / place[2])
    along_y = (lower - upper) * ((y == near_y) / place[3])
    return upper + (lower - upper) * (near_y - top), along_x, along_y


@subkernel
def _row_offset(row: int, tiles_across: int) -> int:
    return ((row >> _TILE_BITS) * tiles_across * TILE + (row & (TILE - 1))) * TILE * 2


@subkernel
def _column_offset(column: int) -> int:
    return ((column >> _TILE_BITS) * TILE * TILE + (column & (TILE - 1))) * 2


@kernel
def _into_tiles(vectors: Array, tiles: Array) -> None:
    rows, columns, _ = vectors.shape
    flat = tiles.ravel()
    for row in range(rows):
        for column in range(0, columns, TILE):
            source = vectors[row].ravel()[2 * column : 2 * (column + TILE)]
            target = flat[_row_offset(row, tiles.shape[1]) + _column_offset(column) :]
            for i in range(len(source)):
                target[i] = source[i]


@kernel
def _displace(
    tiles: Array, shape: tuple[int, int], place: tuple[float, ...], points: Array, result: Array
) -> None:
    """`_vector` without its slopes, on flat arrays, since every node of a lattice passes here."""
    flat, index = tiles.ravel(), np.uint64
    per_x = 1 / place[2]
    per_y = 1 / place[3]
    last_x = shape[1] - 1
    last_y = shape[0] - 1
    for i in range(len(points)):
        x, y = (points[i, 0] - place[0]) * per_x, (points[i, 1] - place[1]) * per_y
        x, y = min(x, last_x) if x > 0 else 0.0, min(y, last_y) if y > 0 else 0.0
        column, row = int(x), int(y)
        left, right = _column_offset(column), _column_offset(min(column + 1, last_x))
        upper = _row_offset(row, tiles.shape[1])
        lower = _row_offset(min(row + 1, last_y), tiles.shape[1])
        for axis in range(2):
            a, b = flat[index(upper + left + axis)], flat[index(upper + right + axis)]
            c, d = flat[index(lower + left + axis)], flat[index(lower + right + axis)]
            above = a + (np.float64(b) - a) * (x - column)
            below = c + (np.float64(d) - c) * (x - column)
            result[i, axis] = points[i, axis] + (above + (below - above) * (y - row))


@kernel
def _undisplace(
    tiles: Array, shape: tuple[int, int], place: tuple[float, ...], points: Array, result: Array
) -> None:
    """Newton's method in a trust region, so that it walks across steep stretches."""
    for i in range(len(points)):
        target = complex(points[i, 0], points[i, 1])
        point = target - _vector(tiles, shape, place, target)[0]
        best, least, longest, previous = point, np.inf, 4 * place[2], 0j
        for _ in range(200):
            vector, along_x, along_y = _vector(tiles, shape, place, point)
            miss = target - point - vector
            if abs(miss) < least:
                best, least = point, abs(miss)
            if not least > 1e-6 * place[2]:
                break
            xx, yx, xy, yy = 1 + along_x.real, along_x.imag, along_y.real, 1 + along_y.imag
            step, area = miss, xx * yy - xy * yx
            if area > 1e-6:
                step = complex(yy * miss.real - xy * miss.imag, xx * miss.imag - yx * miss.real)
                step *= 1 / area
            longest *= 0.5 if (step * previous.conjugate()).real < 0 else 1.2
            previous = step * min(1.0, longest / abs(step))
            point += previous
        result[i, 0], result[i, 1] = best.real, best.imag
