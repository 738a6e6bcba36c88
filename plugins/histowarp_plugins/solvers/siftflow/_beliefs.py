"""Min-sum belief propagation on two coupled layers, u and v, with truncated L1 smoothness.

Every table is uint16, laid out [strip, row, label, lane], so that a sweep down a strip passes the
messages of `LANES` columns at once and stays in the cache. Rows are swept in a transposed copy.
A sweep there and back solves each chain exactly, so only the sum of its two messages is kept.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from histowarp import numerics
from histowarp.plugin import Array
from histowarp_plugins._simd import (
    LANES,
    add,
    load,
    minimum,
    multiply,
    splat,
    store,
    subtract,
    transpose_8,
)

_MOST = 65535
_BIAS = 32768
"""Added to the windows' centres, so that they are unsigned."""


class Weights(NamedTuple):
    """The paper's α, d and η in the costs' unit, with `alpha` ≤ `limit` ≤ 12,000."""

    alpha: int
    limit: int
    eta: float


class _Layer:
    """`own` is a node's `pull` plus the other layer's message; the rest come from neighbours."""

    def __init__(self, centres: Array, shape: tuple[int, ...], eta: float) -> None:
        strips, rows, _, _ = shape
        self.centres = np.full((strips, rows, LANES), _BIAS, np.uint16)
        self.centres_across = np.full((rows // LANES, strips * LANES, LANES), _BIAS, np.uint16)
        self.pull, self.own, self.vertical, self.horizontal = np.zeros((4, *shape), np.uint16)
        _start(centres, float(eta), self.centres, self.centres_across, self.pull)


def best_labels(costs: Array, centres: Array, weights: Weights, rounds: int) -> Array:
    """Return each node's labels as [u or v, row, column], as `centres` is."""
    strips, rows, labels, _, _ = costs.shape
    layers = [_Layer(axis, (strips, rows, labels, LANES), weights.eta) for axis in centres]
    height, width = centres.shape[1:]
    smoothness = weights.alpha, weights.limit

    def gather(axis: int, start: int, stop: int) -> None:
        layer, other = layers[axis], layers[1 - axis]
        told = other.pull, other.vertical, other.horizontal
        _couple(costs, axis, *told, layer.pull, height, start, stop, layer.own)

    def down(axis: int, start: int, stop: int) -> None:
        gather(axis, start, stop)
        layer = layers[axis]
        known = layer.own, layer.horizontal, layer.centres
        _sweep_columns(*known, *smoothness, height, start, stop, layer.vertical)

    def across(axis: int, start: int, stop: int) -> None:
        layer = layers[axis]
        known = layer.own, layer.vertical, layer.centres_across
        _sweep_rows(*known, *smoothness, width, start, stop, layer.horizontal)

    least = max(400 * LANES // (labels**2 * max(rows // LANES, 1) * 4), 1)
    for _ in range(rounds):
        for axis in (0, 1):
            numerics.parallel_ranges(partial(down, axis), strips, least)
            numerics.parallel_ranges(partial(across, axis), rows // LANES, least)
    numerics.parallel_ranges(partial(gather, 0), strips, least)
    best = np.empty(centres.shape, np.int32)
    for layer, chosen in zip(layers, best, strict=True):
        _decide(layer.own, layer.vertical, layer.horizontal, chosen)
    return best


@numerics.kernel
def _start(centres: Array, eta: float, down: Array, across: Array, pull: Array) -> None:
    """Lay the centres out for both sweeps, and fill in the small-displacement term, η|w|."""
    height, width = centres.shape
    labels, farthest = pull.shape[2], 0
    for y in range(height):
        for x in range(width):
            farthest = max(farthest, abs(centres[y, x]))
            down[x // LANES, y, x % LANES] = across[y // LANES, x, y % LANES] = centres[y, x] + _BIAS
    prices = np.empty(farthest + labels, np.uint16)
    for shift in range(len(prices)):
        prices[shift] = min(np.rint(eta * shift), _MOST // 8)
    for strip in range(len(pull)):
        for y in range(height):
            for label in range(labels):
                for lane in range(LANES):
                    shift = np.int64(down[strip, y, lane]) - _BIAS + label - labels // 2
                    pull[strip, y, label, lane] = prices[np.uint64(abs(shift))]


@numerics.kernel
def _couple(
    costs: Array,
    axis: int,
    other_pull: Array,
    other_vertical: Array,
    other_horizontal: Array,
    pull: Array,
    height: int,
    start: int,
    stop: int,
    own: Array,
) -> None:
    """Add to a layer's pull the other layer's message, which passes through the data term."""
    _, rows, labels, _ = own.shape
    data, told = costs.ravel(), np.empty(labels * LANES, np.uint16)
    first, second, third = other_pull.ravel(), other_vertical.ravel(), other_horizontal.ravel()
    pulled, result = pull.ravel(), own.ravel()
    own_stride, other_stride = (LANES, labels * LANES) if axis == 0 else (labels * LANES, LANES)
    for strip in range(start, stop):
        for y in range(height):
            node = (strip * rows + y) * labels * LANES
            for k in range(0, labels * LANES, LANES):
                spatial = add(load(second, node + k), load(third, node + k))
                store(told, k, add(load(first, node + k), spatial))
            lowest = splat(_MOST)
            for label in range(labels):
                best, at = splat(_MOST), node * labels + label * own_stride
                for k in range(labels):
                    cost = load(data, at + k * other_stride)
                    best = minimum(best, add(cost, load(told, k * LANES)))
                store(result, node + label * LANES, best)
                lowest = minimum(lowest, best)
            for k in range(node, node + labels * LANES, LANES):
                store(result, k, add(subtract(load(result, k), lowest), load(pulled, k)))


@numerics.kernel
def _sweep(
    known: Array, centres: Array, alpha: int, limit: int, length: int, labels: int, messages: Array
) -> None:
    """Solve `LANES` chains: set `messages` to the sum of what each node hears from both ends."""
    span = labels * LANES
    heard, belief = np.empty(span, np.uint16), np.empty(span, np.uint16)
    penalties = np.empty(2 * span, np.uint16)
    farthest = splat(limit // max(alpha, 1) + 1)
    for k in range(0, span, LANES):
        store(messages, k, splat(0))
    for direction in (1, -1):
        for k in range(0, span, LANES):
            store(heard, k, splat(0))
        for count in range(length - 1):
            y = count if direction == 1 else length - 1 - count
            to = y + direction
            for k in range(0, span, LANES):
                store(belief, k, add(load(known, y * span + k), load(heard, k)))
            # Neighbours' windows have different centres, so each lane has its own penalties.
            here, there = (
                load(centres, y * LANES),
                add(load(centres, to * LANES), splat(labels - 1)),
            )
            for k in range(2 * labels - 1):
                gap = add(subtract(here, there), subtract(there, here))
                penalty = minimum(multiply(minimum(gap, farthest), splat(alpha)), splat(limit))
                store(penalties, k * LANES, penalty)
                here = add(here, splat(1))
            lowest = splat(_MOST)
            for label in range(0, span, LANES):
                best, offset = splat(_MOST), span - LANES - label
                for k in range(0, span, LANES):
                    best = minimum(best, add(load(belief, k), load(penalties, offset + k)))
                store(heard, label, best)
                lowest = minimum(lowest, best)
            for k in range(0, span, LANES):
                message = subtract(load(heard, k), lowest)
                store(heard, k, message)
                if direction == -1:
                    message = add(message, load(messages, to * span + k))
                store(messages, to * span + k, message)


@numerics.kernel
def _sweep_columns(
    own: Array,
    horizontal: Array,
    centres: Array,
    alpha: int,
    limit: int,
    height: int,
    start: int,
    stop: int,
    vertical: Array,
) -> None:
    labels = own.shape[2]
    known = np.empty(height * labels * LANES, np.uint16)
    for strip in range(start, stop):
        first, second = own[strip].ravel(), horizontal[strip].ravel()
        for k in range(0, len(known), LANES):
            store(known, k, add(load(first, k), load(second, k)))
        _sweep(known, centres[strip].ravel(), alpha, limit, height, labels, vertical[strip].ravel())


@numerics.kernel
def _transpose_tile(target: Array, to: int, source: Array, at: int | np.int64, labels: int) -> None:
    """Swap rows and lanes in a tile of [LANES rows, label, lane]."""
    span = labels * LANES
    for label in range(0, span, LANES):
        for i in range(0, LANES, 8):
            for j in range(0, LANES, 8):
                transpose_8(
                    target, to + j * span + label + i, span, source, at + i * span + label + j, span
                )


@numerics.kernel
def _sweep_rows(
    own: Array,
    vertical: Array,
    centres: Array,
    alpha: int,
    limit: int,
    width: int,
    start: int,
    stop: int,
    horizontal: Array,
) -> None:
    strips, rows, labels, _ = own.shape
    tile = LANES * labels * LANES
    first, second, result = own.ravel(), vertical.ravel(), horizontal.ravel()
    summed, known = np.empty(tile, np.uint16), np.empty(strips * tile, np.uint16)
    messages = np.zeros(strips * tile, np.uint16)
    for band in range(start, stop):
        for strip in range(strips):
            at = (strip * rows // LANES + band) * tile
            for k in range(0, tile, LANES):
                store(summed, k, add(load(first, at + k), load(second, at + k)))
            _transpose_tile(known, strip * tile, summed, np.int64(0), labels)
        _sweep(known, centres[band].ravel(), alpha, limit, width, labels, messages)
        for strip in range(strips):
            at = (strip * rows // LANES + band) * tile
            _transpose_tile(result, at, messages, strip * tile, labels)


@numerics.kernel
def _decide(own: Array, vertical: Array, horizontal: Array, chosen: Array) -> None:
    """Take the label of lowest belief; of equals, the one nearest to the window's centre."""
    strips, _, labels, _ = own.shape
    ranks = np.empty(LANES, np.int32)
    for strip in range(strips):
        for y in range(len(chosen)):
            for lane in range(LANES):
                ranks[lane] = 2**31 - 1
            for k in range(labels):
                tie = abs(k - labels // 2) * 64 + k
                for lane in range(LANES):
                    belief = np.int32(own[strip, y, k, lane]) + np.int32(
                        vertical[strip, y, k, lane]
                    )
                    belief += np.int32(horizontal[strip, y, k, lane])
                    ranks[lane] = min(ranks[lane], np.int32(belief * 2048 + tie))
            for lane in range(min(LANES, chosen.shape[1] - strip * LANES)):
                chosen[y, strip * LANES + lane] = ranks[lane] & 63
