"""The kernel under the resampler: pixels looked up at positions given on a coarse lattice."""

from functools import partial
from typing import TypeAlias

import numpy as np

from histowarp.numerics.compiling import kernel, subkernel
from histowarp.numerics.rgb import WEIGHT_BITS, blend
from histowarp.numerics.threads import parallel_ranges
from histowarp.values.arrays import Array, Points, for_kernel
from histowarp.values.grid import Window, pixel_window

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
    if (shape[0] - 1) // step + 2 > len(lattice) or (shape[1] - 1) // step + 2 > lattice.shape[1]:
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


def reached(lattice: Points, margin: int, shape: tuple[int, int]) -> Window:
    """Return the pixels within `margin` of the points' bounding box: at least one."""
    return pixel_window(shape, _extremes(lattice), margin)


_BITS = 24
_ONE = 1 << _BITS
"""Positions are fixed-point numbers, which step exactly and need no conversion to index with."""
_FRACTION = _ONE - 1
_DROPPED = _BITS - WEIGHT_BITS
_Span: TypeAlias = tuple[int, int, int, int, int, int]
"""The output pixels between two nodes: their start and stop, the first one's x and y, and steps."""


@subkernel
def _to_fixed_point(nodes: Array, corner: tuple[int, int], positions: Array) -> None:
    """Fill the positions of a row of the lattice, as x, y, x, y, … from the corner."""
    flat = nodes.ravel()
    for i in range(len(positions)):
        whole = int(np.floor(min(max(flat[i], -1e9), 1e9) * _ONE + 0.5))
        positions[i] = whole - corner[i & 1] * _ONE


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
    spans = (columns + step - 1) // step
    upper, lower, along = np.empty((3, 2 * spans + 2), np.int64)
    for row in range(first_row, last_row):
        node_row, down = row >> step_bits, row & (step - 1)
        if row == first_row or down == 0:
            _to_fixed_point(lattice[node_row], corner, upper)
            _to_fixed_point(lattice[node_row + 1], corner, lower)
        for i in range(len(along)):
            along[i] = upper[i] + ((lower[i] - upper[i]) * down >> step_bits)
        if len(unrolled) == 1 and not (nearest or constants[1]):
            line = target[row * columns : (row + 1) * columns]
            _grey_row(source, size, along, step_bits, fill[0], constants[0], line, inside[row])
            continue
        for node in range(spans):
            x, y = along[2 * node], along[2 * node + 1]
            dx, dy = (along[2 * node + 2] - x) >> step_bits, (along[2 * node + 3] - y) >> step_bits
            start, count = row * columns + node * step, min(step, columns - node * step)
            span = start, start + count, x, y, dx, dy
            end_x, end_y = x + dx * (count - 1), y + dy * (count - 1)
            interior = not nearest and min(x, y, end_x, end_y) >= 0
            interior &= max(x, end_x) < last_x - _ONE and max(y, end_y) < last_y
            # `blend` writes a byte past its pixel, which must not be another thread's.
            spare = start + count < last_row * columns
            if len(unrolled) == 3 and isinstance(fill[0], np.uint8) and interior and spare:
                _rgb_span(source, size[0], span, target, covered)
            else:
                _any_span(source, size, span, fill, constants, nearest, unrolled, target, covered)


@subkernel
def _grey_row(
    source: Array,
    size: tuple[int, int],
    along: Array,
    step_bits: int,
    fill: np.floating,
    unit: np.floating,
    line: Array,
    covered: Array,
) -> None:
    """Working images are nearly all this case. Their spans are short, so it takes a whole row."""
    last_x, last_y = (size[0] - 1) * _ONE, (size[1] - 1) * _ONE
    half, index = _ONE // 2, np.uint64
    x = y = dx = dy = 0
    for at in range(len(line)):
        if at & ((1 << step_bits) - 1) == 0:
            node = index(2 * (at >> step_bits))
            x, y = along[node], along[node + index(1)]
            dx = (along[node + index(2)] - x) >> step_bits
            dy = (along[node + index(3)] - y) >> step_bits
        near_x, near_y, within = x, y, True
        if index(x) > index(last_x) or index(y) > index(last_y):
            within = -half <= x <= last_x + half and -half <= y <= last_y + half
            near_x, near_y = min(max(x, 0), last_x), min(max(y, 0), last_y)
        covered[at], line[at] = within, fill
        if within:
            first = (near_y >> _BITS) * size[0] + (near_x >> _BITS)
            line[at] = _mix(source, first, 1, size[0], near_x & _FRACTION, near_y & _FRACTION, unit)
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
