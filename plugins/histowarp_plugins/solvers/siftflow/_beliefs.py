"""Min-sum belief propagation on two coupled layers, one for u and one for v (dual-layer BP).

Smoothness treats u and v apart, so a message has one value for each label along one axis, not for
the whole window. The layers meet only in the data term. Messages sweep whole columns and rows in
turn, so they cross plain glass or wax in one round, and a few rounds are enough.

`tables` is [layer, table, strip, row, label, lane]. A node's `_PULL` is the term η|w|, and its
`_OWN` is that plus the other layer's message. `_VERTICAL` and `_HORIZONTAL` are its neighbours'.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from histowarp import numerics
from histowarp.plugin import Array
from histowarp_plugins._simd import LANES, MOST, add, load, minimum, scratch, splat, store, subtract
from histowarp_plugins.solvers.siftflow._chains import sweep_columns, sweep_rows

_PULL, _OWN, _VERTICAL, _HORIZONTAL = range(4)
_BIAS = 32768
"""Added to the windows' centres, so that they are unsigned."""
_LEAST_SHARE = 750_000
"""A thread needs this many costs to be worth waking for each step."""


class Weights(NamedTuple):
    """The paper's α, d and η in the costs' unit, with `alpha` ≤ `limit` ≤ 12,000."""

    alpha: int
    limit: int
    eta: float


def best_labels(costs: Array, centres: Array, weights: Weights, rounds: int) -> Array:
    """Return each node's labels as [u or v, row, column], as `centres` is."""
    strips, rows, labels, _, _ = costs.shape
    tables = numerics.recycled((2, 4, strips, rows, labels, LANES), np.uint16)
    tables.fill(0)
    down = np.full((2, strips, rows, LANES), _BIAS, np.uint16)
    across = np.full((2, rows // LANES, strips * LANES, LANES), _BIAS, np.uint16)
    _start(centres, float(weights.eta), down, across, tables)
    smoothness = weights.alpha, weights.limit
    run = partial(_pass_messages, costs, tables, down, across, centres.shape[1:], *smoothness)
    shares = min(numerics.thread_count(), costs.size // _LEAST_SHARE)
    if shares > 1:
        for step in range(4 * rounds):
            numerics.parallel_map(partial(run, step, step + 1, shares), range(shares))
    else:
        run(0, 4 * rounds, 1, 0)
    best = np.empty(centres.shape, np.int32)
    _finish(costs, tables, best)
    return best


@numerics.kernel
def _start(centres: Array, eta: float, down: Array, across: Array, tables: Array) -> None:
    """Lay out the centres for sweeps `down` and `across`, and fill in the term η|w|."""
    _, height, width = centres.shape
    strips, labels, farthest = tables.shape[2], tables.shape[4], 0
    for axis in range(2):
        for y in range(height):
            for x in range(width):
                farthest = max(farthest, abs(centres[axis, y, x]))
                down[axis, x // LANES, y, x % LANES] = centres[axis, y, x] + _BIAS
                across[axis, y // LANES, x, y % LANES] = centres[axis, y, x] + _BIAS
    prices = np.empty(farthest + labels, np.uint16)
    for shift in range(len(prices)):
        prices[shift] = min(np.rint(eta * shift), MOST // 8)
    for axis in range(2):
        for strip in range(strips):
            pull, middles = tables[axis, _PULL, strip], down[axis, strip]
            for y in range(height):
                for label in range(labels):
                    for lane in range(LANES):
                        shift = np.int64(middles[y, lane]) - _BIAS + label - labels // 2
                        pull[y, label, lane] = prices[np.uint64(abs(shift))]


@numerics.kernel
def _pass_messages(
    costs: Array,
    tables: Array,
    down: Array,
    across: Array,
    shape: tuple[int, int],
    alpha: int,
    limit: int,
    first_step: int,
    last_step: int,
    shares: int,
    share: int,
) -> None:
    """A round has four steps: u's columns, u's rows, v's columns, v's rows."""
    for step in range(first_step, last_step):
        axis, along_rows = step // 2 % 2, step % 2
        own = tables[axis, _OWN]
        vertical = tables[axis, _VERTICAL]
        horizontal = tables[axis, _HORIZONTAL]
        count = across.shape[1] if along_rows else down.shape[1]
        start, stop = count * share // shares, count * (share + 1) // shares
        if along_rows:
            sweep_rows(own, vertical, across[axis], alpha, limit, shape[1], start, stop, horizontal)
        else:
            _couple(costs, tables, axis, shape[0], start, stop)
            sweep_columns(
                own, horizontal, down[axis], alpha, limit, shape[0], start, stop, vertical
            )


@numerics.subkernel
def _couple(costs: Array, tables: Array, axis: int, height: int, start: int, stop: int) -> None:
    """Add to a layer's pull the other layer's message, which passes through the data term."""
    _, rows, labels, _, _ = costs.shape
    data = costs.ravel()
    beliefs = scratch(labels * LANES)
    other = tables[1 - axis]
    first = other[_PULL].ravel()
    second = other[_VERTICAL].ravel()
    third = other[_HORIZONTAL].ravel()
    pulled, result = tables[axis, _PULL].ravel(), tables[axis, _OWN].ravel()
    own_stride, other_stride = (LANES, labels * LANES) if axis == 0 else (labels * LANES, LANES)
    for strip in range(start, stop):
        for y in range(height):
            node = (strip * rows + y) * labels * LANES
            for k in range(0, labels * LANES, LANES):
                spatial = add(load(second, node + k), load(third, node + k))
                store(beliefs, k, add(load(first, node + k), spatial))
            lowest = splat(MOST)
            for label in range(labels):
                best = splat(MOST)
                at = node * labels + label * own_stride
                for k in range(labels):
                    cost = load(data, at + k * other_stride)
                    best = minimum(best, add(cost, load(beliefs, k * LANES)))
                store(result, node + label * LANES, best)
                lowest = minimum(lowest, best)
            for k in range(node, node + labels * LANES, LANES):
                store(result, k, add(subtract(load(result, k), lowest), load(pulled, k)))


@numerics.kernel
def _finish(costs: Array, tables: Array, best: Array) -> None:
    """Let u hear v's last messages, and decide both layers."""
    zero = len(costs) * 0  # A literal would have `_couple` compiled again.
    _couple(costs, tables, zero, best.shape[1], zero, len(costs))
    for axis in range(2):
        layer = tables[axis]
        _decide(layer[_OWN], layer[_VERTICAL], layer[_HORIZONTAL], best[axis])


@numerics.subkernel
def _decide(own: Array, vertical: Array, horizontal: Array, chosen: Array) -> None:
    """Take the label of lowest belief; of equals, the one nearest to the window's centre.

    Belief, distance from the centre and label are packed into one rank, so one minimum does it all.
    """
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
