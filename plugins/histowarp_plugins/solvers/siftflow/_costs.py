"""The data term: descriptor distances over each node's search window.

Costs are uint16, laid out [strip, row, v label, u label, lane]. A strip is `LANES` columns wide,
so that one vector holds one label's cost for neighbouring nodes.
"""

from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from histowarp import numerics
from histowarp.plugin import Array
from histowarp_plugins._simd import LANES, MOST, distance_16, distance_32, distance_128

MAX_COST = 16_000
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
    """`centres` is [u or v, row, column]. Nodes that pad the strips cost nothing."""
    _, rows, columns = centres.shape
    labels = 2 * radius + 1
    shape = -(-columns // LANES), -(-rows // LANES) * LANES, labels, labels, LANES
    costs = numerics.recycled(shape, np.uint16)
    costs.fill(0)
    clear = numerics.erode(moving.valid, radius)
    fill = partial(_fill, *fixed, *moving, clear, centres, step, round(weight * 65536), costs)
    numerics.parallel_ranges(fill, rows, _LEAST_SHARE // (columns * labels**2) + 1)
    return costs


def subpixel_offsets(costs: Array, labels: Array) -> Array:
    """Return (rows, columns, 2): where a V through each label's cost and its neighbours' dips."""
    offsets = np.zeros((*labels.shape[1:], 2), np.float32)
    _dips(costs, labels, offsets)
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
    """`clear` says where a whole window about a moving pixel is valid."""
    rows, columns, length = fixed.shape
    first, second, usable, flat = fixed.ravel(), moving.ravel(), moving_valid.ravel(), costs.ravel()
    labels = costs.shape[2]
    for y in range(start, stop):
        for x in range(centres.shape[2]):
            if not fixed_valid[y * step, x * step]:
                continue
            own = (y * step * columns + x * step) * length
            left = x * step + centres[0, y, x] - labels // 2
            top = y * step + centres[1, y, x] - labels // 2
            at = ((x // LANES) * costs.shape[1] + y) * labels * labels * LANES + x % LANES
            window = left, top, labels
            inside = 0 <= top <= rows - labels and 0 <= left <= columns - labels
            if length == 128 and inside and clear[top + labels // 2, left + labels // 2]:
                _clear_window(first, own, second, columns, window, scale, flat, at)
            else:
                _any_window(first, own, second, usable, fixed.shape, window, scale, flat, at)


@numerics.subkernel
def _clear_window(
    fixed: Array,
    own: int,
    moving: Array,
    columns: int,
    window: _Window,
    scale: int,
    costs: Array,
    at: int,
) -> None:
    """Nearly every node: with nothing to test, the loop runs twice as fast."""
    left, top, labels = window
    for row in range(top, top + labels):
        corner = (row * columns + left) * 128
        for other in range(corner, corner + labels * 128, 128):
            distance = distance_128(fixed, own, moving, other)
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
                if length == 128:
                    distance = distance_128(fixed, own, moving, pixel * 128)
                elif length == 32:
                    distance = distance_32(fixed, own, moving, pixel * 32)
                else:
                    distance = 0
                    for i in range(0, length, 16):
                        distance += distance_16(fixed, own + i, moving, pixel * length + i)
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
def _dip(before: float, at: float, after: float) -> float:
    slope = max(before, after) - at
    return min(max((before - after) / (2 * slope), -0.5), 0.5) if slope > 0 and at > 0 else 0.0


@numerics.kernel
def _dips(costs: Array, labels: Array, offsets: Array) -> None:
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
                offsets[y, x, 0] = _dip(float(before), at, float(after))
            if 0 < v < last:
                before, after = costs[strip, y, v - 1, u, lane], costs[strip, y, v + 1, u, lane]
                offsets[y, x, 1] = _dip(float(before), at, float(after))
