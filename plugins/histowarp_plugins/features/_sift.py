"""Dense SIFT descriptors (Lowe 2004), computed at every pixel as Liu, Yuen and Torralba do.

Each gradient is split into 8 directions, and a tent filter pools them into a histogram for every
possible cell. A descriptor is then only a few of those histograms side by side, scaled to unit
length. The scaling is what lets two stains of different contrast be compared.

Histograms are laid out [row, column, direction], so that one cell is one vector of 8 floats. Only
the few rows that a descriptor spans are kept, in ring buffers that fit the processor's cache.
"""

from functools import partial

import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, Image
from histowarp_plugins._gradients import gradients
from histowarp_plugins._simd import scale_to_bytes

_COSINES = np.cos(np.arange(8) * np.pi / 4).astype(np.float32)
_SINES = np.sin(np.arange(8) * np.pi / 4).astype(np.float32)
_LEAST_ROWS = 64
"""A thread needs this many rows to be worth waking."""


def dense_sift(
    image: Image, cell_size: int, cells: Array, length: int, signed: bool, floor: float
) -> Array:
    """Return uint8 (rows, columns, length). `cells` is (n, 2), as `cell_centres` gives them."""
    rows, columns = image.grid.shape
    tent = (1 - np.abs(np.arange(1 - cell_size, cell_size)) / cell_size).astype(np.float32)
    descriptors = numerics.recycled((rows, columns, -(-length // 8) * 8), np.uint8)
    settings = signed, tent, cells, int(np.abs(cells).max()), np.float32(floor)
    describe = partial(_describe_rows, image.derive(gradients), *settings, descriptors)
    numerics.parallel_ranges(describe, rows, _LEAST_ROWS)
    return descriptors[..., :length]


def cell_centres(cell_size: int, per_side: int, checkered: bool) -> Array:
    """Return the (x, y) of a square of cells, row by row: whole pixels, symmetric about zero.

    Neighbouring cells share most of their gradients, so leaving out every other one loses little.
    """
    exact = (np.arange(per_side) - (per_side - 1) / 2) * cell_size
    offsets = np.asarray(np.sign(exact) * np.ceil(np.abs(exact)), np.int64)
    rows, columns = np.divmod(np.arange(per_side**2), per_side)
    centres = np.column_stack([offsets[columns], offsets[rows]])
    return centres[(rows + columns) % 2 == 0] if checkered else centres


@numerics.kernel
def _describe_rows(
    slopes: Array,
    signed: bool,
    tent: Array,
    cells: Array,
    reach: int,
    floor: np.float32,
    descriptors: Array,
    start: int,
    stop: int,
) -> None:
    """`reach` is the largest offset in `cells`. Rows of histograms are padded by that much."""
    rows, columns, _ = descriptors.shape
    half, kept, width = len(tent) // 2, 2 * reach + 1, columns + 2 * reach
    directions = np.empty((len(tent), 8 * columns), np.float32)
    histograms = np.empty((kept, 8 * width), np.float32)
    squares = np.empty((kept, width), np.float32)
    line = np.empty(8 * (columns + 2 * half), np.float32)
    factors, places = np.empty(columns, np.float32), np.empty(len(cells), np.int64)
    next_split, next_pooled = max(start - reach - half, 0), max(start - reach, 0)
    for y in range(start, stop):
        while next_pooled <= min(y + reach, rows - 1):
            while next_split <= min(next_pooled + half, rows - 1):
                split = directions[next_split % len(tent)]
                _split(slopes[0, next_split], slopes[1, next_split], signed, split)
                next_split += 1
            _pool(directions, next_pooled, rows, tent, line, histograms[next_pooled % kept])
            _squared_lengths(histograms[next_pooled % kept], squares[next_pooled % kept])
            next_pooled += 1
        for n in range(len(cells)):
            row = min(max(y + cells[n, 1], 0), rows - 1) % kept
            places[n] = row * width + reach + cells[n, 0]
            _weigh_in(factors, squares.ravel(), places[n], np.float32(1), n == 0)
        for x in range(columns):
            factors[x] = np.float32(255) / (np.sqrt(factors[x]) + floor)
        _write_row(histograms.ravel(), places, factors, descriptors[y])


@numerics.subkernel
def _split(along_x: Array, along_y: Array, signed: bool, directions: Array) -> None:
    """Share each gradient's magnitude among 8 directions, by the ninth power of the cosine."""
    zero, tiny = np.float32(0), np.float32(1e-12)
    for i in range(len(along_x)):
        magnitude = np.sqrt(along_x[i] * along_x[i] + along_y[i] * along_y[i] + tiny)
        x, y = along_x[i] / magnitude, along_y[i] / magnitude
        if not signed:  # Twice the angle is the same for opposite gradients.
            x, y = x * x - y * y, (x + x) * y
        for direction in range(8):
            cosine = x * _COSINES[direction] + y * _SINES[direction]
            # Powers of a tiny cosine would be denormal numbers, which are slow.
            cosine = cosine if cosine > np.float32(0.1) else zero
            cubed = cosine * cosine * cosine
            directions[8 * i + direction] = magnitude * cubed * cubed * cubed


@numerics.subkernel
def _pool(directions: Array, y: int, rows: int, tent: Array, line: Array, pooled: Array) -> None:
    """Filter down the ring of `directions` into `line`, and along that into `pooled`."""
    taps, count = directions.shape
    down, across = _unpadded(line, count), _unpadded(pooled, count)
    for k in range(taps):
        row = min(max(y + k - taps // 2, 0), rows - 1) % taps
        _weigh_in(down, directions.ravel(), row * count, tent[k], k == 0)
    _repeat_edges(line, count)
    for k in range(taps):
        _weigh_in(across, line, 8 * k, tent[k], k == 0)
    _repeat_edges(pooled, count)


@numerics.subkernel
def _unpadded(padded: Array, count: int) -> Array:
    return padded[(len(padded) - count) // 2 : (len(padded) + count) // 2]


@numerics.subkernel
def _repeat_edges(padded: Array, count: int) -> None:
    pad = (len(padded) - count) // 2
    for i in range(pad):
        padded[i] = padded[pad + i % 8]
        padded[pad + count + i] = padded[pad + count - 8 + i % 8]


@numerics.subkernel
def _weigh_in(total: Array, values: Array, start: int, weight: np.float32, first: bool) -> None:
    """Add weighted `values`, from `start` on, to `total`. The `first` term replaces it."""
    for i in range(len(total)):
        term = weight * values[np.uint64(start + i)]
        total[i] = term if first else total[i] + term


@numerics.subkernel
def _squared_lengths(histograms: Array, squares: Array) -> None:
    for i in range(len(squares)):
        total = np.float32(0)
        for direction in range(8):
            total += histograms[8 * i + direction] * histograms[8 * i + direction]
        squares[i] = total


@numerics.subkernel
def _write_row(histograms: Array, places: Array, factors: Array, row: Array) -> None:
    """`places` are the first pixel's cells in `histograms`. Eight cells fill one cache line."""
    columns, length = row.shape
    target, together = row.ravel(), length // 64 * 8
    for n in range(0, together, 8):
        a, b, c, d = 8 * places[n], 8 * places[n + 1], 8 * places[n + 2], 8 * places[n + 3]
        e, f, g, h = 8 * places[n + 4], 8 * places[n + 5], 8 * places[n + 6], 8 * places[n + 7]
        for x in range(columns):
            at = x * length + 8 * n
            scale_to_bytes(target, at, histograms, 8 * x, factors[x], a, b, c, d, e, f, g, h)
    for n in range(together, length // 8):
        for x in range(columns):
            scale_to_bytes(target, x * length + 8 * n, histograms, 8 * x, factors[x], 8 * places[n])
