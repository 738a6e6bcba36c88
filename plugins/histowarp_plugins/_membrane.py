"""Fits a field to weighted vectors, so that it bends only as far as their weights pay for."""

from collections.abc import Callable, Sequence

import numpy as np

from histowarp import numerics
from histowarp.numerics import vector_at
from histowarp.plugin import Array

_LEAST_PRIOR = 1e-3
_SMALLEST_SIDE = 4
_MANY_NODES = 20_000
"""Fewer are not worth waking a thread."""


def membrane(vectors: Array, weights: Array, stiffness: float) -> Array:
    """Smooth (rows, columns, 2) vectors, whose `weights` are about 1 where they are sure.

    Each scale, from the coarsest, adds the weighted mean of what is still unexplained, shrunk
    towards zero. As in a membrane, a bend of twice the length costs a quarter as much.
    """
    levels = [np.empty((*weights.shape, 3), np.float32)]
    levels[0][..., 2] = weights
    for plane, values in enumerate((vectors[..., 0], vectors[..., 1])):
        np.multiply(values, weights, out=levels[0][..., plane])
    while max(levels[-1].shape[:2]) > _SMALLEST_SIDE:
        levels.append(numerics.block_mean(levels[-1], 2))
    estimate = np.zeros((1, 1, 2), np.float32)
    least = _LEAST_PRIOR * float(weights.max()) + 1e-12
    for depth, sums in reversed(list(enumerate(levels))):
        coarser, estimate = estimate, np.empty((*sums.shape[:2], 2), np.float32)
        _subtract_coarser(coarser, sums, estimate)
        _add_mean(numerics.gaussian(sums, 1.0), stiffness / 4**depth + least, estimate)
    return estimate


def best_stiffness(
    fit: Callable[[Array, Array, float], Array],
    vectors: Array,
    weights: Array,
    ladder: Sequence[float],
    side: int,
    score: Callable[[Array, Array], Array],
) -> tuple[float, Array]:
    """Choose by four-fold block cross-validation, and return the stiffness with its scores.

    Square blocks of `side` nodes are each predicted by a `fit` that left them out. `score` gets
    all those predictions as one array, and where the blocks' inner nodes are. It scores each
    of those. Sections do bend, so the `ladder` is climbed only for as long as that clearly pays.
    """
    y, x = np.indices(weights.shape)
    folds = y // side % 2 * 2 + x // side % 2
    inner = inner_nodes(weights.shape, side)

    def scored(stiffness: float) -> Array:
        predicted = np.empty(vectors.shape, np.float32)

        def predict(fold: int) -> None:
            held_out = folds == fold
            predicted[held_out] = fit(vectors, weights * ~held_out, stiffness)[held_out]

        each = numerics.parallel_map if weights.size > _MANY_NODES else map
        list(each(predict, range(4)))
        return score(predicted, inner)

    best = ladder[0], scored(ladder[0])
    for stiffness in ladder[1:]:
        if not clearly_better(found := scored(stiffness), best[1]):
            break
        best = stiffness, found
    return best


def clearly_better(scores: Array, others: Array, errors: float = 0.5) -> bool:
    """Say whether scores beat others at the same nodes by so many standard errors."""
    gains = scores - others
    return bool(gains.sum() > errors * np.sqrt(np.square(gains).sum()))


def inner_nodes(shape: tuple[int, ...], side: int) -> Array:
    """Say which nodes are not on the rim of their block, where a neighbour gives them away."""
    y, x = np.indices(shape) % side
    return np.asarray((np.minimum(y, x) > 0) & (np.maximum(y, x) < side - 1))


@numerics.kernel
def _subtract_coarser(coarser: Array, sums: Array, estimate: Array) -> None:
    for y in range(sums.shape[0]):
        for x in range(sums.shape[1]):
            vector = vector_at(coarser, 0.5 * x - 0.25, 0.5 * y - 0.25)
            estimate[y, x, 0], estimate[y, x, 1] = vector.real, vector.imag
            sums[y, x, 0] -= sums[y, x, 2] * vector.real
            sums[y, x, 1] -= sums[y, x, 2] * vector.imag


@numerics.kernel
def _add_mean(sums: Array, prior: float, estimate: Array) -> None:
    for y in range(sums.shape[0]):
        for x in range(sums.shape[1]):
            for axis in range(2):
                estimate[y, x, axis] += sums[y, x, axis] / (sums[y, x, 2] + np.float32(prior))


def stretches(vectors: Array, linear: Array) -> Array:
    """Return each node's largest stretch or squeeze, as a factor from 1.

    `vectors` are in node steps, and the 2 x 2 `linear` map follows them.
    """
    if min(vectors.shape[:2]) < 2:
        return np.ones(vectors.shape[:2])
    down, across = np.gradient(vectors, axis=(0, 1))
    (a, c), (b, d) = (
        ((slope + unit) @ linear.T).transpose(2, 0, 1)
        for slope, unit in ((across, (1, 0)), (down, (0, 1)))
    )
    even, odd = np.hypot(a + d, c - b) / 2, np.hypot(a - d, c + b) / 2
    return np.asarray(np.maximum(even + odd, 1 / np.maximum(np.abs(even - odd), 1e-3)))
