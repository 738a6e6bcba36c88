"""The kernel under the resampler: pixels looked up at positions given on a coarse lattice."""

from functools import partial
from typing import TypeAlias

import numpy as np

from histowarp.numerics.compiling import kernel, subkernel
from histowarp.numerics.rgb import WEIGHT_BITS, blend
from histowarp.numerics.threads import parallel_ranges
from histowarp.values.arrays import Array, Points, for_kernel

_LEAST_SHARE = 80_000
"""A thread needs this many pixels to be worth waking."""


def interpolate(
    pixels: Array,
    corner: tuple[int, int],
    lattice: Array,
    step: int,
    shape: tuple[int, int],
    fill: Array,
    *,
    nearest: bool,
) -> tuple[Array, Array]:
    """Return an image of `shape`, and where it lies inside `pixels` (rows, columns, channels).

    `lattice[i, j]` is the (x, y) of output pixel [i * step, j * step], and `step` is a power of
    two. `corner` is the (x, y) of the first of `pixels`.
    """
    if any(
        (side - 1) // step + 2 > nodes for side, nodes in zip(shape, lattice.shape, strict=False)
    ):
        raise ValueError(f"a lattice of {lattice.shape} does not cover {shape}")
    result = np.empty((*shape, pixels.shape[2]), pixels.dtype)
    inside = np.empty(shape, np.bool_)
    # A tuple's length is part of its type, so the loop over a few channels is unrolled.
    unrolled = (0,) * pixels.shape[2] if pixels.shape[2] <= 4 else (0,) * 5
    exact = np.float32 if pixels.dtype == np.float32 else np.float64
    fill_rows = partial(
        _interpolate,
        for_kernel(pixels),
        corner,
        lattice,
        step,
        np.full(pixels.shape[2], fill, pixels.dtype),
        (exact(1 / _ONE), exact(0.0 if pixels.dtype.kind == "f" else 0.5)),
        nearest,
        unrolled,
        result,
        inside,
    )
    parallel_ranges(fill_rows, shape[0], _LEAST_SHARE // shape[1] + 1)
    return result, inside


@kernel
def _extremes(points: Points) -> tuple[tuple[float, float], tuple[float, float]]:
    left = top = np.inf
    right = bottom = -np.inf
    for i in range(len(points)):
        x, y = points[i, 0], points[i, 1]
        left, right = x if x < left else left, x if x > right else right
        top, bottom = y if y < top else top, y if y > bottom else bottom
    return (left, top), (right, bottom)


def bounds(lattice: Points) -> Points:
    """Return `box_of(lattice)`, in one pass."""
    return np.array(_extremes(lattice))


_BITS = 24
_ONE = 1 << _BITS
"""Positions are fixed-point numbers, which step exactly and need no conversion to index with."""
_FRACTION = _ONE - 1
_DROPPED = _BITS - WEIGHT_BITS
_Span: TypeAlias = tuple[int, int, int, int, int, int]
"""The output pixels between two nodes: their start and stop, the first one's x and y, and steps."""


@subkernel
def _position(lattice: Array, row: int, column: int | np.int64, down: float) -> tuple[int, int]:
    def along(axis: int) -> int:
        upper, lower = lattice[row, column, axis], lattice[row + 1, column, axis]
        return int(np.floor(min(max(upper + (lower - upper) * down, -1e9), 1e9) * _ONE + 0.5))

    return along(0), along(1)


@subkernel
def _mix(
    source: Array, first: int, right: int, below: int, across: int, down: int, unit: np.floating
) -> np.floating:
    """Blend four values. One of no weight is not read: it may be NaN, or past the edge."""
    real, index = type(unit), np.uint64
    right, below = right if across else 0, below if down else 0
    upper, lower = real(source[index(first)]), real(source[index(first + below)])
    upper += (real(source[index(first + right)]) - upper) * (real(across) * unit)
    lower += (real(source[index(first + below + right)]) - lower) * (real(across) * unit)
    return upper + (lower - upper) * (real(down) * unit)


@kernel
def _interpolate(
    pixels: Array,
    corner: tuple[int, int],
    lattice: Array,
    step: int,
    fill: Array,
    constants: tuple[np.floating, np.floating],
    nearest: bool,
    unrolled: tuple[int, ...],
    result: Array,
    inside: Array,
    first_row: int,
    last_row: int,
) -> None:
    size = pixels.shape[1], pixels.shape[0]
    last_x, last_y = (size[0] - 1) * _ONE, (size[1] - 1) * _ONE
    source, target, covered = pixels.ravel(), result.ravel(), inside.ravel()
    columns, step_bits = inside.shape[1], int(np.log2(step))
    left, top = corner[0] * _ONE, corner[1] * _ONE
    for row in range(first_row, last_row):
        node_row, down = row // step, (row % step) / step
        ahead = _position(lattice, node_row, np.int64(0), down)
        for node in range((columns + step - 1) // step):
            here, ahead = ahead, _position(lattice, node_row, node + 1, down)
            x, y = here[0] - left, here[1] - top
            dx, dy = (ahead[0] - here[0]) >> step_bits, (ahead[1] - here[1]) >> step_bits
            start, count = row * columns + node * step, min(step, columns - node * step)
            span = start, start + count, x, y, dx, dy
            end_x, end_y = x + dx * (count - 1), y + dy * (count - 1)
            interior = not nearest and min(x, y, end_x, end_y) >= 0
            interior &= max(x, end_x) < last_x - _ONE and max(y, end_y) < last_y
            # `blend` writes a byte past its pixel, which must not be another thread's.
            spare = start + count < last_row * columns
            if len(unrolled) == 1 and interior and not constants[1]:
                _grey_span(source, size[0], span, constants[0], target, covered)
            elif len(unrolled) == 3 and isinstance(fill[0], np.uint8) and interior and spare:
                _rgb_span(source, size[0], span, target, covered)
            else:
                _any_span(source, size, span, fill, constants, nearest, unrolled, target, covered)


@subkernel
def _grey_span(
    source: Array, width: int, span: _Span, unit: np.floating, target: Array, covered: Array
) -> None:
    start, stop, x, y, dx, dy = span
    for at in range(start, stop):
        first = (y >> _BITS) * width + (x >> _BITS)
        target[np.uint64(at)] = _mix(source, first, 1, width, x & _FRACTION, y & _FRACTION, unit)
        covered[np.uint64(at)] = True
        x, y = x + dx, y + dy


@subkernel
def _rgb_span(source: Array, width: int, span: _Span, target: Array, covered: Array) -> None:
    start, stop, x, y, dx, dy = span
    for at in range(start, stop):
        above = 3 * ((y >> _BITS) * width + (x >> _BITS))
        across, down = (x & _FRACTION) >> _DROPPED, (y & _FRACTION) >> _DROPPED
        blend(target, 3 * at, source, above, above + 3 * width, across, down)
        covered[np.uint64(at)] = True
        x, y = x + dx, y + dy


@subkernel
def _any_span(
    source: Array,
    size: tuple[int, int],
    span: _Span,
    fill: Array,
    constants: tuple[np.floating, np.floating],
    nearest: bool,
    unrolled: tuple[int, ...],
    target: Array,
    covered: Array,
) -> None:
    start, stop, x, y, dx, dy = span
    unit, rounding = constants
    channels = len(unrolled) if len(unrolled) <= 4 else len(fill)
    last_x, last_y = (size[0] - 1) * _ONE, (size[1] - 1) * _ONE
    stride, half, index = size[0] * channels, _ONE // 2, np.uint64
    # Pixels at a window's edge must come out exactly as `blend` would make them.
    fraction = _ONE - (1 << _DROPPED if isinstance(fill[0], np.uint8) else 1)
    for at in range(start, stop):
        within = -half <= x <= last_x + half and -half <= y <= last_y + half
        covered[index(at)] = within
        near_x, near_y = min(max(x, 0), last_x), min(max(y, 0), last_y)
        x, y = x + dx, y + dy
        if not within:
            for c in range(channels):
                target[index(at * channels + c)] = fill[c]
        elif nearest:
            first = ((near_y + half) >> _BITS) * stride + ((near_x + half) >> _BITS) * channels
            for c in range(channels):
                target[index(at * channels + c)] = source[index(first + c)]
        else:
            first = (near_y >> _BITS) * stride + (near_x >> _BITS) * channels
            across, down = near_x & fraction, near_y & fraction
            for c in range(channels):
                value = _mix(source, first + c, channels, stride, across, down, unit)
                target[index(at * channels + c)] = np.floor(value + rounding) if rounding else value
