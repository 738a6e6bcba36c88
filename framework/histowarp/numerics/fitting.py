"""Least-squares fits of transforms to pairs of points."""

import math
from collections.abc import Callable
from typing import TypeAlias, TypeVar

import numpy as np

from histowarp.numerics.compiling import kernel
from histowarp.numerics.piecewise import main_branch
from histowarp.values.arrays import Array, Points, as_points, for_kernel
from histowarp.values.grid import Grid
from histowarp.values.transform import Affine, Transform

T = TypeVar("T", bound=Transform)
_Numbers: TypeAlias = tuple[float, ...]


def fit_affine(source: Points, target: Points, weights: Array | None = None) -> Affine:
    """Fit (n, 2) `source` points to their `target`s by least squares, with `weights` (n,).

    Points on one line leave the affine open; a similarity is returned for them.
    """
    means, (xx, xy, yy), (ux, uy, vx, vy) = _moments(source, target, weights)
    if (determinant := xx * yy - xy * xy) <= 1e-8 * (xx + yy) ** 2:
        return fit_similarity(source, target, weights)
    a, b, c, d = ux * yy - uy * xy, uy * xx - ux * xy, vx * yy - vy * xy, vy * xx - vx * xy
    return _through(means, a / determinant, b / determinant, c / determinant, d / determinant)


def fit_similarity(
    source: Points, target: Points, weights: Array | None = None, *, scale: float | None = None
) -> Affine:
    """Fit a rotation, a shift and, unless `scale` is given, one scale. It never mirrors."""
    means, (xx, _, yy), (ux, uy, vx, vy) = _moments(source, target, weights)
    if scale is None:
        scale = math.hypot(ux + vy, vx - uy) / (xx + yy) if xx + yy > 0 else 1.0
    angle = math.atan2(vx - uy, ux + vy)
    cosine, sine = scale * math.cos(angle), scale * math.sin(angle)
    return _through(means, cosine, -sine, sine, cosine)


def nearest_affine(transform: Transform, grid: Grid) -> Affine:
    """Return the affine that is nearest to a transform over a grid, by least squares.

    Of a transform in pieces, it is that of the largest piece.
    """
    points = grid.with_shape((8, 8)).points()
    return fit_affine(points, main_branch(transform)(points))


def fit_robustly(
    fit: Callable[[Points, Points, Array], T],
    source: Points,
    target: Points,
    weights: Array,
    tolerance: float,
    rounds: int = 4,
) -> T:
    """Refit while discounting pairs that miss by more than `tolerance`, in target units."""
    transform = fit(source, target, weights)
    for remaining in reversed(range(rounds)):
        misses = as_points(transform(source) - target)
        transform = fit(source, target, weights * _trust(misses, tolerance * 1.5**remaining))
    return transform


@kernel
def _trust(misses: Points, allowed: float) -> Array:
    """Geman and McClure's weights."""
    weights = np.empty(len(misses))
    for i in range(len(misses)):
        weights[i] = 1 / (1 + (misses[i, 0] ** 2 + misses[i, 1] ** 2) / allowed**2) ** 2
    return weights


def _through(means: _Numbers, a: float, b: float, c: float, d: float) -> Affine:
    """Return the map with the linear part [[a, b], [c, d]] that takes one mean to the other."""
    x, y, u, v = means
    return Affine((a, b, u - a * x - b * y, c, d, v - c * x - d * y))


def _moments(source: Points, target: Points, weights: Array | None) -> tuple[_Numbers, ...]:
    """Return the means of the source's x, y and the target's u, v, and their covariances."""
    source, target = as_points(source), as_points(target)
    weights = np.ones(len(source)) if weights is None else for_kernel(weights, np.float64)
    if not weights.shape == (len(source),) == (len(target),):
        raise ValueError("a fit needs a target and a weight for each source point")
    return _sum_moments(source, target, weights)


@kernel
def _sum_moments(source: Points, target: Points, weights: Array) -> tuple[_Numbers, ...]:
    total = x = y = u = v = 0.0
    for i in range(len(weights)):
        weight = weights[i]
        total += weight
        x, y = x + weight * source[i, 0], y + weight * source[i, 1]
        u, v = u + weight * target[i, 0], v + weight * target[i, 1]
    x, y, u, v = x / total, y / total, u / total, v / total
    xx = xy = yy = ux = uy = vx = vy = 0.0
    for i in range(len(weights)):
        dx, dy, share = source[i, 0] - x, source[i, 1] - y, weights[i] / total
        du, dv = share * (target[i, 0] - u), share * (target[i, 1] - v)
        xx, xy, yy = xx + share * dx * dx, xy + share * dx * dy, yy + share * dy * dy
        ux, uy, vx, vy = ux + du * dx, uy + du * dy, vx + dv * dx, vy + dv * dy
    return (x, y, u, v), (xx, xy, yy), (ux, uy, vx, vy)
