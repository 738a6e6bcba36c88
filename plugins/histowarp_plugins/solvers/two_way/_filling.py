"""Smooths weighted vectors and fills the gaps between them, by normalised convolution.

Vectors times weights, and the weights, are blurred alike and then divided. This is done on a
pyramid, with each level's result as a weak prior for the next finer one. So well-matched tissue
keeps its detail, and glass, however wide, follows the nearest tissue.
"""

from functools import partial

import numpy as np

from histowarp import numerics
from histowarp.numerics import vector_at
from histowarp.plugin import Array

_PRIOR_WEIGHT = 0.08
"""What the coarser level's estimate weighs, where a trusted vector weighs 1."""
_REST_WEIGHT = 0.01
"""What no motion weighs, which is the prior of the coarsest level."""
_LEAST_SHARE = 40_000
"""A thread needs this many nodes to be worth waking."""


def filled(sums: Array, sigma: float) -> tuple[Array, Array]:
    """From (rows, columns, 3), weighted vectors and their weights, return both, smoothed."""
    levels = [sums]
    while max(levels[-1].shape[:2]) > max(8 * sigma, 1):
        levels.append(numerics.block_mean(levels[-1], 2))
    estimate = np.zeros((1, 1, 2), np.float32)
    for level in reversed(levels):
        smooth = numerics.gaussian(level, sigma)
        coarser = estimate
        estimate = np.empty((*level.shape[:2], 2), np.float32)
        prior = _REST_WEIGHT if level is levels[-1] else _PRIOR_WEIGHT
        blend = partial(_blend, smooth, coarser, prior, estimate)
        numerics.parallel_ranges(blend, len(level), _LEAST_SHARE // level.shape[1] + 1)
    return estimate, smooth[..., 2]


@numerics.kernel
def _blend(
    smooth: Array, coarser: Array, prior: float, estimate: Array, start: int, stop: int
) -> None:
    for y in range(start, stop):
        for x in range(estimate.shape[1]):
            vector = vector_at(coarser, 0.5 * x - 0.25, 0.5 * y - 0.25)
            share = 1 / (smooth[y, x, 2] + prior)
            estimate[y, x, 0] = (smooth[y, x, 0] + prior * vector.real) * share
            estimate[y, x, 1] = (smooth[y, x, 1] + prior * vector.imag) * share
