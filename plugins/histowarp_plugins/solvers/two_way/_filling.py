"""Normalised convolution; where support is thin, a coarser scale's estimate takes over."""

import numpy as np

from histowarp import numerics
from histowarp.numerics import vector_at
from histowarp.plugin import Array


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
        _blend(smooth, coarser, 0.01 if level is levels[-1] else 0.08, estimate)
    return estimate, smooth[..., 2]


@numerics.kernel
def _blend(smooth: Array, coarser: Array, prior: float, estimate: Array) -> None:
    for y in range(estimate.shape[0]):
        for x in range(estimate.shape[1]):
            vector = vector_at(coarser, 0.5 * x - 0.25, 0.5 * y - 0.25)
            share = 1 / (smooth[y, x, 2] + prior)
            estimate[y, x, 0] = (smooth[y, x, 0] + prior * vector.real) * share
            estimate[y, x, 1] = (smooth[y, x, 1] + prior * vector.imag) * share
