"""Kernels of `dense-sift`.

Bands are laid out [row, column, direction], so that a cell's histogram is one vector of 8 floats
and a descriptor is a few such vectors, scaled.
"""

import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, Image
from histowarp_plugins._gradients import gradients
from histowarp_plugins._simd import scale_to_bytes

_COSINES = np.cos(np.arange(8) * np.pi / 4).astype(np.float32)
_SINES = np.sin(np.arange(8) * np.pi / 4).astype(np.float32)
_BAND = 96
"""Rows described at a time, so that their histograms stay in the processor's cache."""


def dense_sift(
    image: Image, cell_size: int, cells: int, length: int, signed: bool, floor: float
) -> Array:
    along_x, along_y = image.derive(gradients)
    rows, columns = image.grid.shape
    offsets = cell_offsets(cell_size, cells)
    pooling = cell_weights(cell_size)
    halo = int(np.abs(offsets).max()) + len(pooling) // 2
    descriptors = numerics.recycled((rows, columns, -(-length // 8) * 8), np.uint8)

    def describe(top: int) -> None:
        first, last = max(top - halo, 0), min(top + _BAND + halo, rows)
        bands = numerics.recycled((last - first, columns, 8), np.float32)
        _bands(along_x[first:last].ravel(), along_y[first:last].ravel(), signed, bands.ravel())
        pooled = numerics.convolve(bands, pooling, pooling)
        _assemble(pooled, top - first, offsets, float(floor), descriptors[top : top + _BAND])

    numerics.parallel_map(describe, range(0, rows, _BAND))
    return descriptors[..., :length]


def cell_offsets(cell_size: int, cells: int) -> Array:
    """Return where the cells' centres lie, in whole pixels and symmetric about the pixel."""
    centres = (np.arange(cells) - (cells - 1) / 2) * cell_size
    return np.asarray(np.sign(centres) * np.ceil(np.abs(centres)), np.int64)


def cell_weights(cell_size: int) -> Array:
    """Return a tent, which shares each gradient between neighbouring cells as SIFT does."""
    return np.asarray(1 - np.abs(np.arange(1 - cell_size, cell_size)) / cell_size)


@numerics.kernel
def _bands(along_x: Array, along_y: Array, signed: bool, bands: Array) -> None:
    zero, tiny = np.float32(0), np.float32(1e-12)
    for i in range(len(along_x)):
        magnitude = np.sqrt(along_x[i] * along_x[i] + along_y[i] * along_y[i] + tiny)
        x, y = along_x[i] / magnitude, along_y[i] / magnitude
        if not signed:  # Twice the angle is the same for opposite gradients.
            x, y = x * x - y * y, (x + x) * y
        for band in range(8):
            cosine = max(x * _COSINES[band] + y * _SINES[band], zero)
            # Powers of a tiny cosine would be denormal numbers, which are slow.
            cubed = cosine * cosine * cosine if cosine > np.float32(0.1) else zero
            bands[8 * i + band] = magnitude * cubed * cubed * cubed


@numerics.kernel
def _assemble(pooled: Array, top: int, offsets: Array, floor: float, descriptors: Array) -> None:
    rows, columns, _ = pooled.shape
    source, cells = pooled.ravel(), len(offsets)
    energy = np.empty(rows * columns, np.float32)
    for i in range(rows * columns):
        total = np.float32(0)
        for band in range(8):
            total += source[8 * i + band] * source[8 * i + band]
        energy[i] = total
    starts, totals = np.empty(cells, np.int64), np.empty(columns, np.float32)
    reach = offsets[-1]
    stacked = np.empty(columns + 2 * reach, np.float32)
    for y in range(len(descriptors)):
        stacked.fill(0)
        totals.fill(0)
        for i in range(cells):
            starts[i] = min(max(top + y + offsets[i], 0), rows - 1) * columns
            _accumulate(stacked[reach : reach + columns], energy[starts[i] :])
        stacked[:reach], stacked[reach + columns :] = stacked[reach], stacked[reach + columns - 1]
        for j in range(cells):
            _accumulate(totals, stacked[reach + offsets[j] :])
        for x in range(columns):
            totals[x] = np.float32(255) / (np.sqrt(totals[x]) + np.float32(floor))
        _write_row(source, starts, offsets, totals, descriptors[y])


@numerics.subkernel
def _accumulate(total: Array, values: Array) -> None:
    for i in range(len(total)):
        total[i] += values[i]


@numerics.subkernel
def _write_row(source: Array, starts: Array, offsets: Array, factors: Array, row: Array) -> None:
    """`starts` are the rows of cells in `source`, counted in pixels."""
    target = row.ravel()
    last = len(row) - 1
    cells = len(offsets)
    kept = row.shape[1] // 8

    def column(x: int, cell: int) -> int:
        return int(8 * min(max(x + offsets[cell], 0), last))

    for x in range(len(row)):
        at, factor = x * kept * 8, factors[x]
        if cells == 4 and kept == 16:  # The usual descriptor, a row of cells at a time.
            a, b, c, d = column(x, 0), column(x, 1), column(x, 2), column(x, 3)
            for i in range(4):
                line = 8 * starts[i]
                scale_to_bytes(
                    target, at + 32 * i, source, factor, line + a, line + b, line + c, line + d
                )
            continue
        for i in range(cells):
            for j in range(min(cells, kept - i * cells)):
                scale_to_bytes(target, at, source, factor, 8 * starts[i] + column(x, j))
                at += 8
