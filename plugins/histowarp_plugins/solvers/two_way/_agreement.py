"""How far each vector can be trusted: it must return, and have texture at both ends."""

import numpy as np

from histowarp import numerics
from histowarp.numerics import vector_at
from histowarp.plugin import Array, Flow, Image
from histowarp_plugins._gradients import gradients


def texture(image: Image) -> Array:
    """Return 0 where there is nothing to match, and nearly 1 on typical tissue."""
    along_x, along_y = image.derive(gradients)
    energy = np.empty(image.grid.shape, np.float32)
    _magnitudes(along_x.ravel(), along_y.ravel(), energy.ravel())
    energy = numerics.gaussian(energy, 2.0)
    roots = np.sqrt(energy[::4, ::4])
    typical = float((roots**3).sum() / (roots.sum() + 1e-9))
    _saturate(energy.ravel(), image.valid.ravel(), np.float32((0.25 * typical) ** 2 + 1e-12))
    return energy


def agreed_sums(
    forward: Flow, backward: Flow, textures: tuple[Array, Array], step: int, tolerance: float
) -> Array:
    """Return (rows, columns, 3) at every `step`-th pixel: a weighted vector and its weight."""
    there, back = (np.require(f.vectors, np.float32, ["C", "W"]) for f in (forward, backward))
    sums = np.empty((*textures[0][::step, ::step].shape, 3), np.float32)
    steps = forward.step, backward.step, step
    numerics.parallel_ranges(
        lambda start, stop: _agree(there, back, steps, *textures, tolerance, start, stop, sums),
        len(sums),
        64,
    )
    return sums


@numerics.kernel
def _magnitudes(along_x: Array, along_y: Array, result: Array) -> None:
    for i in range(len(result)):
        result[i] = np.sqrt(along_x[i] * along_x[i] + along_y[i] * along_y[i])


@numerics.kernel
def _saturate(energy: Array, valid: Array, softness: np.float32) -> None:
    for i in range(len(energy)):
        squared = energy[i] * energy[i]
        energy[i] = np.float32(valid[i]) * squared / (squared + softness)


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
            near_x = int(np.rint(x))
            near_y = int(np.rint(y))
            weight = 0.0
            if 0 <= near_x < other.shape[1] and 0 <= near_y < other.shape[0]:
                miss = ((u + back_u) ** 2 + (v + back_v) ** 2) * strictness
                weight = min(own[row * step, column * step], other[near_y, near_x])
                weight /= (1 + miss * miss) ** 2
            sums[row, column, 0] = weight * (u - back_u) / 2
            sums[row, column, 1] = weight * (v - back_v) / 2
            sums[row, column, 2] = weight
