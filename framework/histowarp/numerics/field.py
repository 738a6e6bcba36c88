"""Displacement fields: a point p goes to p + w(p), with w interpolated bilinearly."""

from collections.abc import Callable
from functools import partial

import attrs
import numpy as np
from numpy.typing import ArrayLike

from histowarp.numerics.compiling import inlined, kernel
from histowarp.numerics.threads import parallel_ranges
from histowarp.values.arrays import Array, Points, as_points, for_kernel, frozen
from histowarp.values.errors import InputError
from histowarp.values.grid import Grid
from histowarp.values.transform import Transform

_TILE_BITS = 6
TILE = 1 << _TILE_BITS
_TOGETHER = 64
_LEAST_SHARE = 40_000
"""A thread needs this many points to be worth waking."""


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
        """Return the field that takes node [row, column] of `grid` to itself plus its vector.

        `vectors` is (rows, columns, 2), each (x, y) in the grid's world units, not in its pixels:
        multiply vectors in pixels by `grid.spacing`.
        """
        if vectors.shape != (*grid.shape, 2) or not np.isfinite(vectors).all():
            raise InputError(f"a field needs finite vectors of shape {(*grid.shape, 2)}")
        tiles = np.zeros(tiled_shape(grid), np.float32)
        _into_tiles(for_kernel(vectors, np.float32), tiles)
        return cls(grid, tiles)

    @classmethod
    def sample(cls, function: Callable[[Points], Points], grid: Grid) -> "Field":
        """Return the field that agrees with any map of (n, 2) world points on the grid's nodes."""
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
        run = partial(method, np.asarray(self.tiles), self.grid.shape, place)
        parallel_ranges(lambda a, b: run(given[a:b], result[a:b]), len(given), _LEAST_SHARE)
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


@inlined
def vector_at(vectors: Array, x: float, y: float) -> complex:
    """Inside a kernel, interpolate (rows, columns, 2) vectors at a column x and a row y.

    The vector comes back as x + iy. Outside the array, the nearest edge vector holds.
    """
    return _bilinear(vectors, (vectors.shape[0], vectors.shape[1]), x, y)[0]


@inlined
def _bilinear(
    vectors: Array, shape: tuple[int, int], x: float, y: float
) -> tuple[complex, complex, complex]:
    """Return the vector and its slopes along x and y. Slopes that go unused are compiled away."""
    near_x = min(x, shape[1] - 1.0) if x > 0 else 0.0  # NaN goes to 0 too.
    near_y = min(y, shape[0] - 1.0) if y > 0 else 0.0
    left, top = int(near_x), int(near_y)
    right, bottom = min(left + 1, shape[1] - 1), min(top + 1, shape[0] - 1)
    a, b = _node(vectors, top, left), _node(vectors, top, right)
    c, d = _node(vectors, bottom, left), _node(vectors, bottom, right)
    upper, lower = a + _times(b - a, near_x - left), c + _times(d - c, near_x - left)
    along_x = _times(b - a + _times(d - c - b + a, near_y - top), x == near_x)
    return upper + _times(lower - upper, near_y - top), along_x, _times(lower - upper, y == near_y)


@inlined
def _node(vectors: Array, row: int, column: int) -> complex:
    """`vectors` are rows and columns, or a field's tiles. Unsigned indices skip the wraparound."""
    index = np.uint64
    if vectors.ndim == 3:
        return complex(vectors[index(row), index(column), 0], vectors[index(row), index(column), 1])
    i, j = index(row >> _TILE_BITS), index(column >> _TILE_BITS)
    k, m = index(row & (TILE - 1)), index(column & (TILE - 1))
    return complex(vectors[i, j, k, m, 0], vectors[i, j, k, m, 1])


@inlined
def _times(vector: complex, factor: float) -> complex:
    """Half the work of a complex product."""
    return complex(vector.real * factor, vector.imag * factor)


@inlined
def _length(vector: complex) -> float:
    """Several times as fast as `abs`, which guards against overflow."""
    return float(np.sqrt(vector.real * vector.real + vector.imag * vector.imag))


@kernel
def _into_tiles(vectors: Array, tiles: Array) -> None:
    rows, columns, _ = vectors.shape
    for row in range(rows):
        for column in range(0, columns, TILE):
            source = vectors[row].ravel()[2 * column : 2 * (column + TILE)]
            target = tiles[row // TILE, column // TILE, row % TILE].ravel()
            for i in range(len(source)):
                target[i] = source[i]


@kernel
def _displace(
    tiles: Array, shape: tuple[int, int], place: tuple[float, ...], points: Array, result: Array
) -> None:
    per_x, per_y = 1 / place[2], 1 / place[3]
    for i in range(len(points)):
        x, y = points[i, 0], points[i, 1]
        vector = _bilinear(tiles, shape, (x - place[0]) * per_x, (y - place[1]) * per_y)[0]
        result[i, 0], result[i, 1] = x + vector.real, y + vector.imag


@inlined
def _vector(
    tiles: Array, shape: tuple[int, int], place: tuple[float, ...], point: complex
) -> tuple[complex, complex, complex]:
    """`_bilinear` in world units."""
    per_x, per_y = 1 / place[2], 1 / place[3]
    x, y = (point.real - place[0]) * per_x, (point.imag - place[1]) * per_y
    vector, along_x, along_y = _bilinear(tiles, shape, x, y)
    return vector, _times(along_x, per_x), _times(along_y, per_y)


@inlined
def _newton_step(miss: complex, along_x: complex, along_y: complex) -> complex:
    xx, yx, xy, yy = 1 + along_x.real, along_x.imag, along_y.real, 1 + along_y.imag
    area = xx * yy - xy * yx
    if not area > 1e-6:
        return miss
    return _times(
        complex(yy * miss.real - xy * miss.imag, xx * miss.imag - yx * miss.real), 1 / area
    )


@kernel
def _undisplace(
    tiles: Array, shape: tuple[int, int], place: tuple[float, ...], points: Array, result: Array
) -> None:
    """The first steps go round a few points at a time, whose work the processor can overlap."""
    for first in range(0, len(points), _TOGETHER):
        targets, found = points[first : first + _TOGETHER], result[first : first + _TOGETHER]
        for step in range(3):
            for i in range(len(targets)):
                target = complex(targets[i, 0], targets[i, 1])
                point = complex(found[i, 0], found[i, 1]) if step else target
                vector, along_x, along_y = _vector(tiles, shape, place, point)
                move = target - point - vector
                if step:
                    move = _newton_step(move, along_x, along_y)
                    move = _times(move, max(abs(move.real), abs(move.imag)) < 4 * place[2])
                found[i, 0], found[i, 1] = point.real + move.real, point.imag + move.imag
        for i in range(len(targets)):
            target, start = complex(targets[i, 0], targets[i, 1]), complex(found[i, 0], found[i, 1])
            point = _settled(tiles, shape, place, target, start)
            found[i, 0], found[i, 1] = point.real, point.imag


@inlined
def _settled(
    tiles: Array, shape: tuple[int, int], place: tuple[float, ...], target: complex, point: complex
) -> complex:
    """Newton's method in a trust region, so that it walks across steep stretches."""
    best, least, longest, previous = point, np.inf, 4 * place[2], 0j
    for _ in range(200):
        vector, along_x, along_y = _vector(tiles, shape, place, point)
        miss = target - point - vector
        if _length(miss) < least:
            best, least = point, _length(miss)
        if not least > 1e-6 * place[2]:
            break
        step = _newton_step(miss, along_x, along_y)
        longest *= 0.5 if (step * previous.conjugate()).real < 0 else 1.2
        previous = _times(step, min(1.0, longest / _length(step)))
        point += previous
    return best
