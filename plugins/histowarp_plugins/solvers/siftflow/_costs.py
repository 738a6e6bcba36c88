"""SIFTFlow's data term, or cost volume: descriptor distances over each node's search window.

Costs are uint16, laid out [strip, row, v label, u label, lane]. A strip is `LANES` columns wide,
so that one vector holds one label's cost for neighbouring nodes. Masked pixels and the image's edge
cost what an average match does, so that tissue is neither drawn to them nor pushed away.
"""

from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from histowarp import numerics
from histowarp.plugin import Array
from histowarp_plugins._simd import (
    LANES,
    MOST,
    distance_16,
    distance_64,
    distance_128,
    splat,
    store,
)

MAX_COST = 16_000
"""Leaves room in 16 bits for the messages that are added to a cost."""
_LEAST_SHARE = 100_000
"""A thread needs this many costs to be worth waking."""
_Window: TypeAlias = tuple[int, int, int]
"""The left, top and side of a node's search window."""


class Level(NamedTuple):
    """uint8 descriptors, of a length that 16 divides, and where they may be matched."""

    descriptors: Array
    valid: Array


def match_costs(
    fixed: Level, moving: Level, centres: Array, radius: int, step: int, weight: float
) -> Array:
    """Return the costs of the windows about `centres`, which is [u or v, row, column].

    Nodes lie `step` pixels apart. Those that are masked, or only pad the strips, cost nothing.
    """
    _, rows, columns = centres.shape
    labels = 2 * radius + 1
    shape = -(-columns // LANES), -(-rows // LANES) * LANES, labels, labels, LANES
    costs = numerics.recycled(shape, np.uint16)
    costs[:, rows:] = 0
    clear = numerics.erode(moving.valid, radius)
    fill = partial(_fill, *fixed, *moving, clear, centres, step, round(weight * 65536), costs)
    numerics.parallel_ranges(fill, rows, _LEAST_SHARE // (columns * labels**2) + 1)
    return costs


def subpixel_offsets(costs: Array, labels: Array) -> Array:
    """Return (rows, columns, 2): how far from each label its cost is least, within half a pixel.

    L1 distances rise linearly from a match, so a V is fitted through three costs, not a parabola.
    """
    offsets = np.zeros((*labels.shape[1:], 2), np.float32)
    _fit_minima(costs, labels, offsets)
    return offsets


@numerics.kernel
def _fill(
    fixed: Array,
    fixed_valid: Array,
    moving: Array,
    moving_valid: Array,
    clear: Array,
    centres: Array,
    step: int,
    scale: int,
    costs: Array,
    start: int,
    stop: int,
) -> None:
    """`clear` says where a whole window about a moving pixel is valid. `scale` is over 65,536."""
    rows, columns, length = fixed.shape
    first, second, usable, flat = fixed.ravel(), moving.ravel(), moving_valid.ravel(), costs.ravel()
    labels = costs.shape[2]
    per_row = labels * labels * LANES
    for y in range(start, stop):
        for row in range(y, len(flat) // per_row, costs.shape[1]):
            for at in range(row * per_row, (row + 1) * per_row, LANES):
                store(flat, at, splat(0))
        for x in range(centres.shape[2]):
            if not fixed_valid[y * step, x * step]:
                continue
            own = (y * step * columns + x * step) * length
            left = x * step + centres[0, y, x] - labels // 2
            top = y * step + centres[1, y, x] - labels // 2
            at = ((x // LANES) * costs.shape[1] + y) * per_row + x % LANES
            window = left, top, labels
            inside = 0 <= top <= rows - labels and 0 <= left <= columns - labels
            if inside and clear[top + labels // 2, left + labels // 2]:
                _clear_window(first, own, second, fixed.shape, window, scale, flat, at)
            else:
                _any_window(first, own, second, usable, fixed.shape, window, scale, flat, at)


@numerics.subkernel
def _distance(fixed: Array, own: int, moving: Array, other: int, length: int) -> int:
    if length == 64:
        return int(distance_64(fixed, own, moving, other))
    if length == 128:
        return int(distance_128(fixed, own, moving, other))
    distance = 0
    for i in range(0, length, 16):
        distance += distance_16(fixed, own + i, moving, other + i)
    return distance


@numerics.subkernel
def _clear_window(
    fixed: Array,
    own: int,
    moving: Array,
    shape: tuple[int, ...],
    window: _Window,
    scale: int,
    costs: Array,
    at: int,
) -> None:
    """Fill a window that is all valid, as nearly all are. Without tests it is twice as fast."""
    left, top, labels = window
    _, columns, length = shape
    for row in range(top, top + labels):
        for pixel in range(row * columns + left, row * columns + left + labels):
            distance = _distance(fixed, own, moving, pixel * length, length)
            costs[np.uint64(at)] = min((distance * scale) >> 16, MAX_COST)
            at += LANES


@numerics.subkernel
def _any_window(
    fixed: Array,
    own: int,
    moving: Array,
    usable: Array,
    shape: tuple[int, ...],
    window: _Window,
    scale: int,
    costs: Array,
    start: int,
) -> None:
    left, top, labels = window
    rows, columns, length = shape
    at, total, count, index = start, 0, 0, np.uint64
    for row in range(top, top + labels):
        for column in range(left, left + labels):
            cost, pixel = MOST, row * columns + column
            if index(row) < index(rows) and index(column) < index(columns) and usable[index(pixel)]:
                distance = _distance(fixed, own, moving, pixel * length, length)
                cost = min((distance * scale) >> 16, MAX_COST)
                total, count = total + cost, count + 1
            costs[index(at)] = cost
            at += LANES
    if count < labels * labels:
        # What cannot be compared costs the node's mean, so it neither draws nor repels.
        for at in range(start, start + labels * labels * LANES, LANES):
            if costs[at] == MOST:
                costs[at] = total // max(count, 1)


@numerics.subkernel
def _minimum_of_v(before: float, at: float, after: float) -> float:
    slope = max(before, after) - at
    return min(max((before - after) / (2 * slope), -0.5), 0.5) if slope > 0 and at > 0 else 0.0


@numerics.kernel
def _fit_minima(costs: Array, labels: Array, offsets: Array) -> None:
    last = costs.shape[2] - 1
    for y in range(labels.shape[1]):
        for x in range(labels.shape[2]):
            u = labels[0, y, x]
            v = labels[1, y, x]
            strip = x // LANES
            lane = x % LANES
            at = float(costs[strip, y, v, u, lane])
            if 0 < u < last:
                before, after = costs[strip, y, v, u - 1, lane], costs[strip, y, v, u + 1, lane]
                offsets[y, x, 0] = _minimum_of_v(float(before), at, float(after))
            if 0 < v < last:
                before, after = costs[strip, y, v - 1, u, lane], costs[strip, y, v + 1, u, lane]
                offsets[y, x, 1] = _minimum_of_v(float(before), at, float(after))
