"""Least-squares fits of transforms to pairs of points."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from histowarp.numerics.piecewise import main_branch
from histowarp.values.arrays import Array, Points
from histowarp.values.grid import Grid
from histowarp.values.transform import Affine, Transform, rotation

T = TypeVar("T", bound=Transform)


def fit_affine(source: Points, target: Points, weights: Array | None = None) -> Affine:
    """Fit (n, 2) `source` points to their `target`s by least squares, with `weights` (n,).

    Points on one line leave the affine open; a similarity is returned for them.
    """
    source_mean, target_mean, spread, covariance = _moments(source, target, weights)
    (xx, xy), (_, yy) = spread.tolist()
    if (determinant := xx * yy - xy * xy) <= 1e-8 * (xx + yy) ** 2:
        return fit_similarity(source, target, weights)
    linear = covariance @ np.array([[yy, -xy], [-xy, xx]]) / determinant
    return Affine.about(linear, source_mean, target_mean)


def fit_similarity(
    source: Points, target: Points, weights: Array | None = None, *, scale: float | None = None
) -> Affine:
    """Fit a rotation, a shift and, unless `scale` is given, one scale. It never mirrors."""
    source_mean, target_mean, spread, covariance = _moments(source, target, weights)
    cosine = np.trace(covariance)
    sine = covariance[1, 0] - covariance[0, 1]
    if scale is None:
        scale = np.hypot(cosine, sine) / np.trace(spread) if np.trace(spread) > 0 else 1.0
    return Affine.about(scale * rotation(np.arctan2(sine, cosine)), source_mean, target_mean)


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
        squared = np.square(transform(source) - target) @ (1, 1)
        allowed = tolerance * 1.5**remaining
        transform = fit(source, target, weights / (1 + squared / allowed**2) ** 2)
    return transform


def _moments(
    source: Points, target: Points, weights: Array | None
) -> tuple[Array, Array, Array, Array]:
    shares = np.ones(len(source)) if weights is None else np.asarray(weights, np.float64)
    shares = shares / shares.sum()
    source_mean, target_mean = shares @ source, shares @ target
    centred = source - source_mean
    weighted = centred * shares[:, None]
    return source_mean, target_mean, centred.T @ weighted, (target - target_mean).T @ weighted
