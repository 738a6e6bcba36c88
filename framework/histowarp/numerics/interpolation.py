"""The kernel under the resampler: pixels looked up at positions given on a coarse lattice."""

import numpy as np

from histowarp.numerics.compiling import kernel
from histowarp.values.arrays import Array


def interpolate(
    pixels: Array,
    lattice: Array,
    step: int,
    shape: tuple[int, int],
    fill: Array,
    *,
    nearest: bool,
) -> tuple[Array, Array]:
    """Return an image of `shape`, and where it lies inside `pixels` (rows, columns, channels).

    `lattice[i, j]` is the (x, y) in `pixels` of output pixel [i * step, j * step].
    """
    if any(
        (side - 1) // step + 2 > nodes for side, nodes in zip(shape, lattice.shape, strict=False)
    ):
        raise ValueError(f"a lattice of {lattice.shape} does not cover {shape}")
    result = np.empty((*shape, pixels.shape[2]), pixels.dtype)
    inside = np.empty(shape, np.bool_)
    # A tuple's length is part of its type, so the loop over a few channels is unrolled.
    unrolled = (0,) * pixels.shape[2] if pixels.shape[2] <= 4 else (0,) * 5
    exact = np.float32 if pixels.dtype.itemsize <= 2 or pixels.dtype == np.float32 else np.float64
    _interpolate(
        np.require(pixels, requirements=["C", "W"]),
        np.ascontiguousarray(lattice),
        step,
        np.array(np.broadcast_to(fill, pixels.shape[2]), pixels.dtype),
        (exact(1 / _ONE), exact(0.0 if pixels.dtype.kind == "f" else 0.5)),
        nearest,
        unrolled,
        result,
        inside,
    )
    return result, inside


_BITS = 24
_ONE = 1 << _BITS
"""Positions are fixed-point numbers, which step exactly and need no conversion to index with."""


@kernel
def _position(lattice: Array, row: int, column: int, axis: int, down: float) -> int:
    upper, lower = lattice[row, column, axis], lattice[row + 1, column, axis]
    return int(np.floor(min(max(upper + (lower - upper) * down, -1e9), 1e9) * _ONE + 0.5))


@kernel
def _interpolate(
    pixels: Array,
    lattice: Array,
    step: int,
    fill: Array,
    constants: tuple[np.floating, np.floating],
    nearest: bool,
    unrolled: tuple[int, ...],
    result: Array,
    inside: Array,
) -> None:
    real, index = type(constants[0]), np.uint64
    unit, rounding = constants
    channels = len(unrolled) if len(unrolled) <= 4 else pixels.shape[2]
    last_x, last_y = (pixels.shape[1] - 1) * _ONE, (pixels.shape[0] - 1) * _ONE
    stride, half = pixels.shape[1] * channels, _ONE // 2
    source, target, covered = pixels.ravel(), result.ravel(), inside.ravel()
    rows, columns = inside.shape
    for row in range(rows):
        node_row, down = row // step, (row % step) / step
        for node in range((columns + step - 1) // step):
            x = _position(lattice, node_row, node, 0, down)
            y = _position(lattice, node_row, node, 1, down)
            dx = int((_position(lattice, node_row, node + 1, 0, down) - x) * (1 / step))
            dy = int((_position(lattice, node_row, node + 1, 1, down) - y) * (1 / step))
            for column in range(node * step, min(node * step + step, columns)):
                at = row * columns + column
                within = -half <= x <= last_x + half and -half <= y <= last_y + half
                covered[index(at)] = within
                near_x, near_y = min(max(x, 0), last_x), min(max(y, 0), last_y)
                x, y = x + dx, y + dy
                if not within:
                    for c in range(channels):
                        target[index(at * channels + c)] = fill[c]
                elif nearest:
                    first = ((near_y + half) >> _BITS) * stride
                    first += ((near_x + half) >> _BITS) * channels
                    for c in range(channels):
                        target[index(at * channels + c)] = source[index(first + c)]
                else:
                    first = (near_y >> _BITS) * stride + (near_x >> _BITS) * channels
                    right = channels if near_x & (_ONE - 1) else 0
                    below = stride if near_y & (_ONE - 1) else 0
                    fx, fy = real(near_x & (_ONE - 1)) * unit, real(near_y & (_ONE - 1)) * unit
                    for c in range(channels):
                        upper = real(source[index(first + c)])
                        upper += (real(source[index(first + right + c)]) - upper) * fx
                        lower = real(source[index(first + below + c)])
                        lower += (real(source[index(first + below + right + c)]) - lower) * fx
                        value = upper + (lower - upper) * fy
                        target[index(at * channels + c)] = (
                            np.floor(value + rounding) if rounding else value
                        )
