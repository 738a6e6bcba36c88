"""How a transform stretches, and how a field of vectors is kept from folding."""

import math
from functools import partial

import numpy as np

from histowarp.numerics.compiling import kernel
from histowarp.numerics.filters import gaussian
from histowarp.numerics.mapping import map_grid
from histowarp.numerics.piecewise import around_pieces, branches
from histowarp.numerics.threads import parallel_ranges
from histowarp.values.arrays import Array, Points
from histowarp.values.grid import Grid
from histowarp.values.transform import Transform

_LEAST_SHARE = 20_000
"""A thread needs this many nodes to be worth waking."""


def area_ratios(transform: Transform, grid: Grid, *, true_size: bool = False) -> Array:
    """Return each pixel's change of area over its piece's median change. Zero or less is a fold.

    The result is (rows, columns), and is 1 where there is no place. With `true_size`, for two
    worlds of one unit, it is the change itself.
    """

    def usual(areas: Array) -> float:
        median = float(np.median(areas)) or 1.0
        return math.copysign(2 * grid.pixel**2, median) if true_size else median

    if around_pieces(transform) is None:
        areas = _signed_areas(transform, grid)
        return np.asarray(areas / usual(areas[::2, ::2]))
    ratios, points = np.ones(grid.shape), grid.points()
    for rows, smooth, _ in branches(transform, points):
        window = grid.window(points[rows])
        y, x = np.divmod(rows, grid.shape[1])
        areas = _signed_areas(smooth, grid.crop(window))[y - window[0].start, x - window[1].start]
        ratios[y, x] = areas / usual(areas)
    return ratios


def _signed_areas(transform: Transform, grid: Grid) -> Array:
    rows, columns = grid.shape
    corners = Grid((rows + 1, columns + 1), grid.spacing, grid.top_left)
    areas = np.empty(grid.shape)
    _areas(map_grid(transform, corners).reshape(*corners.shape, 2), areas)
    return areas


def unfold(vectors: Array, least_area: float = 0.15) -> Array:
    """Smooth (rows, columns, 2) vectors, in node steps, just where they would fold.

    No point of the interpolated field keeps less than `least_area` of its area.
    """
    result = np.array(vectors, np.float32)
    if result.shape[2:] != (2,) or not 0 <= least_area < 1:
        raise ValueError("unfold takes (rows, columns, 2) vectors, and a least area below 1")
    tight = np.zeros(result.shape[:2], np.float32)
    attempt = 0
    mark = partial(_mark_tight, result, least_area, tight)
    while True:
        parallel_ranges(mark, len(tight), _LEAST_SHARE // result.shape[1] + 1)
        if not tight.any():
            return result
        sigma = 1.0 + attempt / 3
        blend = gaussian(tight, sigma) * (6 * sigma)
        near = np.divmod(np.flatnonzero(blend > 0), blend.shape[1])
        change = gaussian(result, sigma)[near] - result[near]
        result[near] += np.minimum(blend[near], 1)[:, None] * change
        attempt += 1
        if attempt > 30:
            result *= 0.9  # Certain to end: no displacement, no fold.


@kernel
def _areas(corners: Array, areas: Array) -> None:
    """Twice each cell's signed area: the cross product of its diagonals."""
    for y in range(areas.shape[0]):
        upper, lower = corners[y], corners[y + 1]
        for x in range(areas.shape[1]):
            falling = lower[x + 1, 0] - upper[x, 0], lower[x + 1, 1] - upper[x, 1]
            rising = lower[x, 0] - upper[x + 1, 0], lower[x, 1] - upper[x + 1, 1]
            areas[y, x] = falling[0] * rising[1] - falling[1] * rising[0]


@kernel
def _mark_tight(vectors: Array, least_area: float, tight: Array, start: int, stop: int) -> None:
    """A bilinear cell's Jacobian is least at a corner, so test each node's four quadrants."""
    rows, columns = tight.shape
    for y in range(start, stop):
        for x in range(columns):
            least = np.inf
            for dy in (-1, 1):
                near_y = min(max(y + dy, 0), rows - 1)
                xy = dy * (vectors[near_y, x, 0] - vectors[y, x, 0])
                yy = dy * (vectors[near_y, x, 1] - vectors[y, x, 1]) + 1
                for dx in (-1, 1):
                    near_x = min(max(x + dx, 0), columns - 1)
                    xx = dx * (vectors[y, near_x, 0] - vectors[y, x, 0]) + 1
                    yx = dx * (vectors[y, near_x, 1] - vectors[y, x, 1])
                    least = min(least, xx * yy - xy * yx)
            tight[y, x] = least < least_area


def return_misses(transform: Transform, points: Points) -> Points:
    """Return the (n, 2) gaps that are left when each point's piece carries it there and back.

    They are zero but where a field folds, and for points without a place.
    """
    misses = np.zeros_like(points)
    for rows, smooth, _ in branches(transform, points):
        misses[rows] = smooth.inverse()(smooth(points[rows])) - points[rows]
    return misses
