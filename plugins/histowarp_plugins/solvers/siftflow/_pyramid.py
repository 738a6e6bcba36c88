"""Coarse-to-fine search over pyramids of descriptors."""

from typing import NamedTuple

import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, FeatureExtractor, Image
from histowarp_plugins._simd import mean_of_four
from histowarp_plugins.solvers.siftflow._beliefs import Weights, best_labels
from histowarp_plugins.solvers.siftflow._costs import Level, match_costs, subpixel_offsets

_SMALLEST_SIDE = 12


class Settings(NamedTuple):
    """The options of `siftflow`, and the weight that its features need."""

    features: FeatureExtractor
    alpha: float
    eta: float
    d: float
    coarse_alpha: float
    levels: int
    top_radius: int
    radius: int
    rounds: int
    step: int
    subpixel: bool
    data_weight: float


def coarse_to_fine(options: Settings, fixed: Image, moving: Image) -> Array:
    """Return the flow at every `step`-th pixel, as (rows, columns, 2)."""
    depth = int(np.clip(np.log2(max(fixed.grid.shape) / _SMALLEST_SIDE) + 1, 1, options.levels))
    features = options.features.for_pair(fixed, moving)
    pyramids = numerics.parallel_map(
        lambda image: image.derive(_pyramid, features, depth), (fixed, moving)
    )
    step = options.step
    # Costs are 16-bit, so a large d takes a coarser unit. Sums saturate in any case.
    unit = min(255.0, 12_000 * step / max(options.d, 1e-9))
    vectors = np.zeros((2, 1, 1), np.int32)
    for level in reversed(range(depth)):
        first, second = pyramids[0][level], pyramids[1][level]
        radius = options.top_radius if level == depth - 1 else options.radius + level
        centres = np.empty((2, *first.valid[::step, ::step].shape), np.int32)
        _double(vectors, centres)
        costs = match_costs(first, second, centres, radius, step, options.data_weight * unit / 255)
        # A node stands for step² pixels, but its edge for only `step` of theirs.
        weights = Weights(
            alpha=round(min(options.alpha * options.coarse_alpha**level, options.d) * unit / step),
            limit=round(options.d * unit / step),
            eta=options.eta * 2**level * unit,
        )
        labels = best_labels(costs, centres, weights, options.rounds)
        vectors = centres + labels - radius
    flow: Array = np.stack(list(vectors), axis=-1, dtype=np.float32)
    return flow + subpixel_offsets(costs, labels) if options.subpixel else flow


@numerics.kernel
def _double(vectors: Array, doubled: Array) -> None:
    _, rows, columns = vectors.shape
    for axis in range(2):
        for y in range(doubled.shape[1]):
            line = vectors[axis, min(y // 2, rows - 1)]
            for x in range(doubled.shape[2]):
                doubled[axis, y, x] = 2 * line[np.uint64(min(x // 2, columns - 1))]


def _pyramid(image: Image, features: FeatureExtractor, depth: int) -> list[Level]:
    descriptors = features.describe(image)
    if spare := -descriptors.shape[2] % 16:
        descriptors = np.pad(descriptors, ((0, 0), (0, 0), (0, spare)))
    levels = [Level(descriptors, numerics.erode(image.valid, features.reach // 2))]
    while len(levels) < depth:
        valid = np.ascontiguousarray(levels[-1].valid[::2, ::2])
        halved = numerics.recycled((*valid.shape, descriptors.shape[2]), np.uint8)
        _halve(levels[-1].descriptors, halved)
        levels.append(Level(halved, valid))
    return levels


@numerics.kernel
def _halve(descriptors: Array, halved: Array) -> None:
    rows, columns, length = descriptors.shape
    for y in range(len(halved)):
        upper, lower = descriptors[2 * y].ravel(), descriptors[min(2 * y + 1, rows - 1)].ravel()
        line = halved[y].ravel()
        for x in range(halved.shape[1]):
            right = min(2 * x + 1, columns - 1)
            for start in range(0, length, 16):
                left, other = 2 * x * length + start, right * length + start
                mean_of_four(line, x * length + start, upper, lower, left, other)
