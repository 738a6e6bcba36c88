"""Belief propagation's sweeps along columns and rows, under truncated L1 smoothness.

A column or row of nodes is a chain, which one sweep there and back solves exactly, as dynamic
programming does. So only the sum of a node's two messages is kept.

Every table is uint16, laid out [strip, row, label, lane], so that a sweep down a strip passes the
messages of `LANES` columns at once and stays in the cache. Rows are swept in a transposed copy.
"""

import numpy as np

from histowarp import numerics
from histowarp.plugin import Array
from histowarp_plugins._simd import (
    LANES,
    MOST,
    add,
    load,
    minimum,
    multiply,
    scratch,
    splat,
    store,
    subtract,
    transpose_8,
)


@numerics.subkernel
def _sweep(
    known: Array, centres: Array, alpha: int, limit: int, length: int, labels: int, messages: Array
) -> None:
    """Solve `LANES` chains: set `messages` to the sum of each node's messages from both ends.

    `known` is each node's belief without those two.
    """
    span = labels * LANES
    incoming, belief = scratch(span), scratch(span)
    penalties = scratch(2 * span)
    farthest = splat(limit // max(alpha, 1) + 1)
    for k in range(0, span, LANES):
        store(messages, k, splat(0))
    for direction in (1, -1):
        for k in range(0, span, LANES):
            store(incoming, k, splat(0))
        for count in range(length - 1):
            y = count if direction == 1 else length - 1 - count
            to = y + direction
            for k in range(0, span, LANES):
                store(belief, k, add(load(known, y * span + k), load(incoming, k)))
            # Neighbours' windows have different centres, so each lane has its own penalties.
            here = load(centres, y * LANES)
            there = add(load(centres, to * LANES), splat(labels - 1))
            for k in range(2 * labels - 1):
                gap = add(subtract(here, there), subtract(there, here))
                penalty = minimum(multiply(minimum(gap, farthest), splat(alpha)), splat(limit))
                store(penalties, k * LANES, penalty)
                here = add(here, splat(1))
            lowest = splat(MOST)
            for label in range(0, span, LANES):
                best = splat(MOST)
                offset = span - LANES - label
                for k in range(0, span, LANES):
                    best = minimum(best, add(load(belief, k), load(penalties, offset + k)))
                store(incoming, label, best)
                lowest = minimum(lowest, best)
            for k in range(0, span, LANES):
                message = subtract(load(incoming, k), lowest)
                store(incoming, k, message)
                if direction == -1:
                    message = add(message, load(messages, to * span + k))
                store(messages, to * span + k, message)


@numerics.subkernel
def sweep_columns(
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
    known = scratch(height * labels * LANES)
    for strip in range(start, stop):
        first, second = own[strip].ravel(), horizontal[strip].ravel()
        for k in range(0, len(known), LANES):
            store(known, k, add(load(first, k), load(second, k)))
        _sweep(known, centres[strip].ravel(), alpha, limit, height, labels, vertical[strip].ravel())


@numerics.subkernel
def _transpose_tile(target: Array, to: int, source: Array, at: int | np.int64, labels: int) -> None:
    """Swap rows and lanes in a tile of [LANES rows, label, lane]."""
    span = labels * LANES
    for label in range(0, span, LANES):
        for i in range(0, LANES, 8):
            for j in range(0, LANES, 8):
                transpose_8(
                    target, to + j * span + label + i, span, source, at + i * span + label + j, span
                )


@numerics.subkernel
def sweep_rows(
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
    summed, known = scratch(tile), scratch(strips * tile)
    messages = scratch(strips * tile)
    for k in range(0, len(messages), LANES):
        store(messages, k, splat(0))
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
