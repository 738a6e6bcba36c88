"""Smoothing and block averaging of (rows, columns) or (rows, columns, channels) arrays."""

import math
from functools import lru_cache, partial

import numpy as np

from histowarp.numerics.compiling import kernel, subkernel
from histowarp.numerics.threads import parallel_ranges
from histowarp.values.arrays import Array, for_kernel

_LEAST_SHARE = 150_000
"""A thread needs this many values to be worth waking."""


def gaussian_radius(sigma: float) -> int:
    if not sigma >= 0:
        raise ValueError(f"sigma must be 0 or more, not {sigma}")
    return math.ceil(2.5 * sigma)


def gaussian(pixels: Array, sigma: float | tuple[float, float]) -> Array:
    """Smooth to float32, repeating the edge. `sigma` is in pixels: one value, or (x, y)."""
    along_x, along_y = sigma if isinstance(sigma, tuple) else (sigma, sigma)
    return _filtered(pixels, _bell(along_x), _bell(along_y))


def convolve(pixels: Array, along_x: Array, along_y: Array) -> Array:
    """Filter to float32 with two symmetric kernels of odd length, repeating the edge."""
    if not (_is_centred(along_x.tolist()) and _is_centred(along_y.tolist())):
        raise ValueError("a kernel must be symmetric and of odd length")
    return _filtered(pixels, along_x.astype(np.float32), along_y.astype(np.float32))


def dilate(mask: Array, radius: int) -> Array:
    """Grow a boolean mask by `radius` pixels in x and y."""
    return local_maximum(mask.astype(np.bool_, copy=False), radius)


def local_maximum(values: Array, radius: int) -> Array:
    """Return the largest of (rows, columns) floats within `radius` pixels in x and y."""
    if radius < 0 or values.ndim != 2:
        raise ValueError("it takes (rows, columns) values, and a radius of 0 or more")
    (rows, columns), is_float = values.shape, values.dtype != np.bool_
    values = values.astype(np.result_type(values, np.float32), copy=False) if is_float else values
    down, across = min(radius, rows), min(radius, columns)
    shape = rows + 2 * down + 1, columns + 2 * across
    padded = np.full(shape, -np.inf, values.dtype) if is_float else np.zeros(shape, np.bool_)
    padded[down : down + rows, across : across + columns] = values
    # Each pass doubles the window, and runs over the flat array so that numpy vectorises it.
    flat, larger = padded.ravel(), np.maximum if is_float else np.logical_or
    for stride, window in (1, 2 * across + 1), (shape[1], 2 * down + 1):
        covered = 1
        while step := min(covered, window - covered):
            flat, covered = larger(flat[: -step * stride], flat[step * stride :]), covered + step
    return flat[: rows * shape[1]].reshape(rows, shape[1])[:, :columns].copy()


def erode(mask: Array, radius: int) -> Array:
    """The opposite of `dilate`. A mask does not shrink from the array's own edge."""
    return mask if mask.all() else ~dilate(~mask, radius)


def block_mean(pixels: Array, factor: int | tuple[int, int]) -> Array:
    """Average blocks of `factor` or (x, y) pixels, keeping the type. Edge blocks may be smaller."""
    along_x, along_y = factor if isinstance(factor, tuple) else (factor, factor)
    if min(along_x, along_y) < 1:
        raise ValueError(f"a factor must be 1 or more, not {factor}")
    if along_x == along_y == 1:
        return pixels
    rows, columns = -(-pixels.shape[0] // along_y), -(-pixels.shape[1] // along_x)
    flat = for_kernel(pixels).reshape(len(pixels), -1)
    channels = flat.shape[1] // pixels.shape[1]
    result = np.empty((rows, columns * channels), pixels.dtype)
    even = pixels.shape[:2] == (2 * rows, 2 * columns) and along_x == along_y == 2
    if even and channels == 3 and pixels.dtype == np.uint8:
        _halve_rgb(flat, result)
    elif along_x == along_y == 2 and channels == 1 and pixels.dtype == np.float32:
        _halve_grey(flat, result)
    else:
        _block_mean(flat, along_x, along_y, channels, pixels.dtype.kind != "f", result)
    return result.reshape(rows, columns, *pixels.shape[2:])


@kernel
def stretch(pixels: Array, valid: Array, black: float, white: float, fill: float) -> None:
    """Scale float32 pixels in place to run from 0 to 1, with `fill` where they are not valid."""
    values, known = pixels.ravel(), valid.ravel()
    zero, gain = np.float32(black), np.float32(1 / (white - black))
    for i in range(len(values)):
        value = min(max((values[i] - zero) * gain, np.float32(0)), np.float32(1))
        values[i] = value if known[i] else np.float32(fill)


def _is_centred(weights: list[float]) -> bool:
    alike = partial(math.isclose, rel_tol=1e-5, abs_tol=1e-9)
    return len(weights) % 2 == 1 and all(map(alike, weights, reversed(weights)))


@lru_cache(256)
def _bell(sigma: float) -> Array:
    offsets = np.arange(-gaussian_radius(sigma), gaussian_radius(sigma) + 1)
    weights = np.exp(-0.5 * (offsets / max(sigma, 1e-6)) ** 2)
    return np.asarray(weights / weights.sum(), np.float32)


def _filtered(pixels: Array, along_x: Array, along_y: Array) -> Array:
    flat = for_kernel(pixels, np.float32).ravel()
    width = pixels.size // len(pixels)
    result = np.empty(pixels.shape, np.float32)
    channels = width // pixels.shape[1]
    fill = partial(_convolve, flat, width, channels, along_x, along_y, result.ravel())
    parallel_ranges(fill, len(pixels), _LEAST_SHARE // width + 1)
    return result


@kernel
def _convolve(
    flat: Array,
    width: int,
    channels: int,
    along_x: Array,
    along_y: Array,
    result: Array,
    start: int,
    stop: int,
) -> None:
    """Filter down the columns into one padded line, and then along that line."""
    rows, reach_x, reach_y = len(flat) // width, len(along_x) // 2, len(along_y) // 2
    pad = reach_x * channels
    padded = np.empty(width + 2 * pad, np.float32)
    line = padded[pad : pad + width]
    for y in range(start, stop):
        own, done = flat[y * width :], result[y * width : (y + 1) * width]
        for i in range(width):
            line[i] = along_y[reach_y] * own[i]
        for k in range(1, reach_y + 1):
            above, below = flat[max(y - k, 0) * width :], flat[min(y + k, rows - 1) * width :]
            _weigh(line, above, below, along_y[reach_y + k])
        for i in range(pad):
            padded[pad - 1 - i] = padded[pad - 1 - i + channels]
            padded[pad + width + i] = padded[pad + width + i - channels]
        for i in range(width):
            done[i] = along_x[reach_x] * line[i]
        for k in range(1, reach_x + 1):
            left, right = padded[pad - k * channels :], padded[pad + k * channels :]
            _weigh(done, left, right, along_x[reach_x + k])


@subkernel
def _weigh(total: Array, first: Array, second: Array, weight: float) -> None:
    for i in range(len(total)):
        total[i] += weight * (first[i] + second[i])


@kernel
def _block_mean(
    flat: Array, along_x: int, along_y: int, channels: int, whole: bool, result: Array
) -> None:
    rows, width = flat.shape
    columns = width // channels
    sums = np.empty(width, np.float64)
    for y in range(len(result)):
        height = min(along_y, rows - y * along_y)
        for i in range(width):
            sums[i] = 0.0
        for k in range(height):
            line = flat[y * along_y + k]
            for i in range(width):
                sums[i] += line[i]
        for x in range(result.shape[1] // channels):
            length = min(along_x, columns - x * along_x)
            share = 1.0 / (length * height)
            for channel in range(channels):
                total = 0.0
                for k in range(length):
                    total += sums[np.uint64((x * along_x + k) * channels + channel)]
                mean = np.floor(total * share + 0.5) if whole else total * share
                result[y, np.uint64(x * channels + channel)] = mean


@kernel
def _halve_rgb(flat: Array, result: Array) -> None:
    """A slide's pyramid is nearly all this case, and its fixed stride lets the sums vectorise."""
    means = np.empty(flat.shape[1] - 3, np.uint8)
    for y in range(len(result)):
        upper, lower, line = flat[2 * y], flat[2 * y + 1], result[y]
        for i in range(len(means)):
            means[i] = np.uint16(upper[i] + lower[i] + upper[i + 3] + lower[i + 3] + 2) >> 2
        for x in range(len(line) // 3):
            for channel in range(3):
                line[3 * x + channel] = means[6 * x + channel]


@kernel
def _halve_grey(flat: Array, result: Array) -> None:
    """The pyramids of working images. Repeating the last row or column leaves its mean alone."""
    rows, columns = flat.shape
    quarter = np.float32(0.25)
    for y in range(len(result)):
        upper = flat[2 * y]
        lower = flat[min(2 * y + 1, rows - 1)]
        line = result[y]
        for x in range(columns // 2):
            line[x] = quarter * (upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1])
        if columns % 2:
            line[-1] = 0.5 * (upper[-1] + lower[-1])
