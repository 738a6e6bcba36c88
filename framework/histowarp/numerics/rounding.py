"""Rounds averages back to whole numbers without losing their mean, by stochastic rounding.

An average of 0.2 counts would round to 0 everywhere, and a sparse marker would vanish. Here it
becomes 1 in a fifth of the pixels. A hash of the pixel's position decides which, so a pixel is the
same in any window and any run. No value moves by a whole step or more.
"""

import numpy as np

from histowarp.numerics.compiling import kernel, subkernel
from histowarp.numerics.filters import block_mean
from histowarp.values.arrays import Array

_FLOAT_ERROR = 8
"""A value within so many of its type's rounding errors of a whole number is that number."""


def may_be_counts(dtype: np.dtype[np.generic], *, rgb: bool) -> bool:
    """Say whether pixels are whole numbers, other than the three bytes of a colour photograph."""
    return dtype.kind in "ui" and not (dtype == np.uint8 and rgb)


def as_fractions(pixels: Array) -> Array:
    return pixels.astype(np.result_type(pixels.dtype, np.float32))


def rounded(
    values: Array, dtype: np.dtype[np.generic], corner: tuple[int, int], seed: int
) -> Array:
    """Round (rows, columns, channels), whose first pixel is at (x, y) = `corner` of its image.

    Roundings that follow each other on one grid need different seeds.
    """
    limits = np.iinfo(dtype.name)
    highest = float(limits.max) if limits.bits < 64 else np.nextafter(float(limits.max), 0)
    tolerance = _FLOAT_ERROR * float(np.finfo(values.dtype).eps)
    result = np.empty(values.shape, dtype)
    flat = np.require(values, requirements=["C", "W"]).reshape(len(values), -1)
    start = corner[0] * values.shape[2], corner[1]
    bounds = float(limits.min), float(highest)
    _round(flat, start, seed, tolerance, bounds, result.reshape(flat.shape))
    return result


def shrunk(
    pixels: Array,
    factor: int | tuple[int, int],
    corner: tuple[int, int] = (0, 0),
    *,
    rgb: bool = False,
) -> Array:
    """Like `block_mean`, but counts keep their mean. `corner` is the result's (x, y).

    Pixels that are `rgb` and of 8 bits are no counts, and are rounded to the nearest value.
    """
    halving, odd = factor in (2, (2, 2)), (pixels.shape[0] % 2, pixels.shape[1] % 2)
    if not may_be_counts(pixels.dtype, rgb=rgb):
        if halving and any(odd) and pixels.dtype == np.uint8 and pixels.ndim == 3:
            # Even sides are halved several times as fast, and a repeated edge keeps its mean.
            pixels = np.pad(pixels, ((0, odd[0]), (0, odd[1]), (0, 0)), "edge")
        return block_mean(pixels, factor)
    if halving and not any(odd) and pixels.ndim == 3 and pixels.dtype.itemsize <= 2:
        return _halved(pixels, corner)
    return rounded(block_mean(as_fractions(pixels), factor), pixels.dtype, corner, seed=0)


def _halved(pixels: Array, corner: tuple[int, int]) -> Array:
    """The step of a pyramid, in whole numbers. It gives what `rounded` makes of the means."""
    rows, columns, channels = pixels.shape
    result = np.empty((rows // 2, columns // 2, channels), pixels.dtype)
    flat = np.require(pixels, requirements=["C", "W"]).reshape(rows, -1)
    _halve(flat, channels, (corner[0] * channels, corner[1]), result.reshape(rows // 2, -1))
    return result


@subkernel
def _row_key(seed: int | np.int64, row: int) -> np.int64:
    return np.int64(_scrambled(np.uint32(_scrambled(np.uint32(seed)) + row)))


@subkernel
def _scrambled(number: np.uint32) -> np.uint32:
    """A multiply-xorshift hash: each bit of the result depends on every bit of the number."""
    word = np.uint32
    number = word(word(number ^ (number >> word(16))) * word(0x85EBCA6B))
    number = word(word(number ^ (number >> word(13))) * word(0xC2B2AE35))
    return word(number ^ (number >> word(16)))


@kernel
def _round(
    flat: Array,
    start: tuple[int, int],
    seed: int,
    tolerance: float,
    bounds: tuple[float, float],
    result: Array,
) -> None:
    for y in range(len(flat)):
        row = _row_key(seed, start[1] + y)
        values, line = flat[y], result[y]
        for i in range(len(values)):
            value = np.float64(values[i])
            nearest = np.floor(value + 0.5)
            chance = _scrambled(np.uint32(row + start[0] + i)) * 2.0**-32
            exact = abs(value - nearest) <= tolerance * abs(nearest)
            line[i] = min(max(nearest if exact else np.floor(value + chance), bounds[0]), bounds[1])


@kernel
def _halve(flat: Array, channels: int, start: tuple[int, int], result: Array) -> None:
    """Sums are made at every value, since that vectorises, and those of odd columns are dropped."""
    sums, index = np.empty(flat.shape[1] - channels, np.int32), np.uint64
    kept = np.empty(result.shape[1], np.int32)
    for y in range(len(result)):
        upper, lower, line = flat[2 * y], flat[2 * y + 1], result[y]
        upper_right, lower_right = upper[channels:], lower[channels:]
        for i in range(len(sums)):
            sums[i] = np.int32(upper[i]) + lower[i] + upper_right[i] + lower_right[i]
        for channel in range(channels):
            for at in range(channel, len(line), channels):
                kept[index(at)] = sums[index(2 * at - channel)]
        row = _row_key(np.int64(0), start[1] + y)
        for i in range(len(line)):
            line[i] = (kept[i] + np.int32(_scrambled(np.uint32(row + start[0] + i)) >> 30)) >> 2
