"""Weighs each vector by a forward-backward consistency check, and by the texture at its ends.

A vector is trusted if the backward flow brings it back to its start. On plain glass both flows are
only smooth, and agree without having matched anything, so both ends must also show texture.
"""

import numpy as np

from histowarp import numerics
from histowarp.numerics import vector_at
from histowarp.plugin import Array, Flow, Image
from histowarp_plugins._gradients import gradients

_FAINT = 0.25
"""Texture of this share of the typical strength counts half."""


def texture(image: Image) -> Array:
    """Return, for each 2 x 2 pixels, 0 where there is nothing to match and nearly 1 on tissue."""
    valid = np.ascontiguousarray(image.valid[::2, ::2])
    strength = np.empty(valid.shape, np.float32)
    _mean_magnitudes(image.derive(gradients), strength)
    strength = numerics.gaussian(strength, 1.0)
    # Each sample is weighted by its own root, so that glass does not count.
    roots = np.sqrt(strength[::2, ::2])
    typical = float((roots * roots * roots).sum() / (roots.sum() + 1e-9))
    _saturate(strength.ravel(), valid.ravel(), np.float32((_FAINT * typical) ** 2 + 1e-12))
    return strength


def agreed_sums(
    forward: Flow, backward: Flow, textures: tuple[Array, Array], step: int, tolerance: float
) -> Array:
    """Return (rows, columns, 3) at every `step`-th pixel: a weighted vector and its weight."""
    there, back = (np.require(f.vectors, np.float32, ["C", "W"]) for f in (forward, backward))
    sums = np.empty(
        (*there[:: step // forward.step, :: step // forward.step].shape[:2], 3), np.float32
    )
    steps = forward.step, backward.step, step
    numerics.parallel_ranges(
        lambda start, stop: _agree(there, back, steps, *textures, tolerance, start, stop, sums),
        len(sums),
        64,
    )
    return sums


@numerics.kernel
def _mean_magnitudes(slopes: Array, means: Array) -> None:
    """Average the gradient's magnitude over blocks of 2 x 2 pixels."""
    _, rows, columns = slopes.shape
    sums = np.zeros(columns + 1, np.float32)
    for row in range(len(means)):
        upper, lower = 2 * row, min(2 * row + 1, rows - 1)
        for x in range(columns):
            a, b = slopes[0, upper, x], slopes[1, upper, x]
            c, d = slopes[0, lower, x], slopes[1, lower, x]
            sums[x] = np.sqrt(a * a + b * b) + np.sqrt(c * c + d * d)
        for x in range(means.shape[1]):
            means[row, x] = np.float32(0.25) * (sums[2 * x] + sums[2 * x + 1])


@numerics.kernel
def _saturate(strength: Array, valid: Array, softness: np.float32) -> None:
    for i in range(len(strength)):
        squared = strength[i] * strength[i]
        strength[i] = np.float32(valid[i]) * squared / (squared + softness)


@numerics.kernel
def _agree(
    there: Array,
    back: Array,
    steps: tuple[int, int, int],
    own: Array,
    other: Array,
    tolerance: float,
    start: int,
    stop: int,
    sums: Array,
) -> None:
    there_step, back_step, step = steps
    thinning = step // there_step
    per_node = 1 / back_step
    strictness = 1 / tolerance**2
    for row in range(start, stop):
        for column in range(sums.shape[1]):
            u = there[row * thinning, column * thinning, 0]
            v = there[row * thinning, column * thinning, 1]
            x, y = column * step + u, row * step + v
            returning = vector_at(back, x * per_node, y * per_node)
            back_u, back_v = returning.real, returning.imag
            near_x = int(np.rint(x)) // 2
            near_y = int(np.rint(y)) // 2
            weight = 0.0
            if 0 <= near_x < other.shape[1] and 0 <= near_y < other.shape[0]:
                miss = ((u + back_u) ** 2 + (v + back_v) ** 2) * strictness
                weight = min(own[row * step // 2, column * step // 2], other[near_y, near_x])
                weight /= (1 + miss * miss) ** 2
            sums[row, column, 0] = weight * (u - back_u) / 2
            sums[row, column, 1] = weight * (v - back_v) / 2
            sums[row, column, 2] = weight
