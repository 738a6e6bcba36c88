"""Coarse-to-fine search over pyramids of descriptors.

The coarsest level searches a wide window about no motion. Each finer level searches a small window
about the doubled vectors of the last, so large moves are found at the cost of small windows. As in
Liu's SIFTFlow, a level is made by halving the descriptors, not the image: fine texture, which is
most of what tissue shows, then still counts on the coarse levels.

A *node* is a pixel that is solved for. Its *labels* are its place in its window, along u and v.
"""

from typing import NamedTuple

import numpy as np

from histowarp import numerics
from histowarp.numerics import vector_at
from histowarp.plugin import Array, FeatureExtractor, Image
from histowarp_plugins._simd import mean_of_four
from histowarp_plugins.solvers.siftflow._beliefs import Weights, best_labels
from histowarp_plugins.solvers.siftflow._costs import Level, match_costs, subpixel_offsets

_SMALLEST_SIDE = 12
"""No level is made whose longer side has fewer pixels."""
_FINE_LEVELS = 2
"""The levels that `fine_step` applies to. They hold nearly all of the pixels."""
_LARGEST_PENALTY = 12_000
"""In the 16-bit unit of costs. Four such messages and a cost add up without saturating."""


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
    fine_step: int
    subpixel: bool
    data_weight: float


def coarse_to_fine(options: Settings, fixed: Image, moving: Image) -> Array:
    """Return the flow at every `step`-th pixel, as (rows, columns, 2)."""
    depth = int(np.clip(np.log2(max(fixed.grid.shape) / _SMALLEST_SIDE) + 1, 1, options.levels))
    features = options.features.for_pair(fixed, moving)
    pyramids = numerics.parallel_map(
        lambda image: image.derive(_pyramid, features, depth), (fixed, moving)
    )
    vectors, last_step = np.zeros((2, 1, 1), np.int32), 1
    for level in reversed(range(depth)):
        first, second = pyramids[0][level], pyramids[1][level]
        radius = options.top_radius if level == depth - 1 else options.radius + level
        step = max(options.step, options.fine_step if level < _FINE_LEVELS else 1)
        centres = np.empty((2, *first.valid[::step, ::step].shape), np.int32)
        _double(vectors, last_step, step, centres)
        data_weight, weights = _weights(options, level, step)
        costs = match_costs(first, second, centres, radius, step, data_weight)
        labels = best_labels(costs, centres, weights, options.rounds)
        vectors, last_step = centres + labels - radius, step
    flow: Array = np.stack(list(vectors), axis=-1, dtype=np.float32)
    if options.subpixel:
        flow += subpixel_offsets(costs, labels)
    if step == options.step:
        return flow
    # Each node's vector has noise of its own, which would otherwise show in the pixels between.
    smooth = numerics.gaussian(flow, 1.0)
    dense = np.empty((*fixed.grid.every(options.step).shape, 2), np.float32)
    _interpolate(smooth, options.step / step, dense)
    return dense


def _weights(options: Settings, level: int, step: int) -> tuple[float, Weights]:
    """Return the weights of a descriptor's bytes and of the other terms, in one 16-bit unit."""
    unit = min(255.0, _LARGEST_PENALTY * step / max(options.d, 1e-9))
    alpha = min(options.alpha * options.coarse_alpha**level, options.d)
    # A node stands for step² pixels, but the edge between two nodes for only `step` of theirs.
    return options.data_weight * unit / 255, Weights(
        alpha=round(alpha * unit / step),
        limit=round(options.d * unit / step),
        eta=options.eta * 2**level * unit,
    )


@numerics.kernel
def _double(coarse: Array, coarse_step: int, step: int, doubled: Array) -> None:
    """Give each node twice the vector of the coarser level's node at or before it."""
    _, rows, columns = coarse.shape
    sources = np.empty(doubled.shape[2], np.uint32)
    for x in range(len(sources)):
        sources[x] = min(x * step // (2 * coarse_step), columns - 1)
    for axis in range(2):
        for y in range(doubled.shape[1]):
            line = coarse[axis, min(y * step // (2 * coarse_step), rows - 1)]
            for x in range(len(sources)):
                doubled[axis, y, x] = 2 * line[sources[x]]


@numerics.kernel
def _interpolate(nodes: Array, ratio: float, dense: Array) -> None:
    for y in range(dense.shape[0]):
        for x in range(dense.shape[1]):
            vector = vector_at(nodes, x * ratio, y * ratio)
            dense[y, x, 0], dense[y, x, 1] = vector.real, vector.imag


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
