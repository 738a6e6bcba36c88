"""The inner loops of the plane search: cutting a volume, and correlating descriptors.

Images are flat, with the pixel as the last axis, so that the loops over pixels are vectorised.
"""

import numpy as np

from histowarp import numerics
from histowarp.plugin import Array


@numerics.kernel
def cut(voxels: Array, poses: Array, basis: Array, steps: Array, cuts: Array) -> None:
    """Fill `cuts` [0, pose, pixel], and [1, pose, pixel] for each pose moved by its small step.

    Pixel p lies at `basis[:, p] @ pose`. Poses and steps are in voxels. Reading the voxels cannot
    be vectorised, so it has a loop of its own between the two that can.
    """
    terms, count = basis.shape
    fractions, moves = np.empty((3, count), np.float32), np.empty((3, count), np.float32)
    firsts, corners = np.empty(count, np.int32), np.empty((8, count), np.float32)
    for n in range(len(poses)):
        fractions[:], firsts[:] = 0, 0
        for axis in range(3):
            places = fractions[axis]
            for t in range(terms):
                weight = np.float32(poses[n, t, axis])
                for p in range(count):
                    places[p] += weight * basis[t, p]
            _split(places, voxels.shape[axis], np.float32(steps[n, axis]), firsts, moves[axis])
        _read_corners(voxels, firsts, corners)
        _interpolate(corners, fractions, moves, cuts[0, n], cuts[1, n])


@numerics.subkernel
def _split(places: Array, side: int, step: np.float32, firsts: Array, moves: Array) -> None:
    """Add one axis to each cell's flat index, and leave the `places` as fractions of their cells.

    Outside the volume, the edge's value holds, and so a step there moves nothing.
    """
    zero, last, last_cell = np.float32(0), np.float32(side - 1), np.int32(side - 2)
    for p in range(len(places)):
        near = min(places[p], last) if places[p] > zero else zero
        cell = max(min(np.int32(near), last_cell), np.int32(0))
        moves[p] = step if near == places[p] else zero
        places[p] = near - np.float32(cell)
        firsts[p] = firsts[p] * np.int32(side) + cell


@numerics.subkernel
def _read_corners(voxels: Array, firsts: Array, corners: Array) -> None:
    flat, (slabs, rows, columns) = voxels.ravel(), voxels.shape
    # Along a side of one voxel, a cell's two ends are that voxel.
    one, row = np.uint64(columns > 1), np.uint64(columns * (rows > 1))
    slab = np.uint64(rows * columns * (slabs > 1))
    for p in range(len(firsts)):
        a = np.uint64(firsts[p])
        b, c, d = a + row, a + slab, a + slab + row
        corners[0, p], corners[1, p] = flat[a], flat[a + one]
        corners[2, p], corners[3, p] = flat[b], flat[b + one]
        corners[4, p], corners[5, p] = flat[c], flat[c + one]
        corners[6, p], corners[7, p] = flat[d], flat[d + one]


@numerics.subkernel
def _interpolate(
    corners: Array, fractions: Array, moves: Array, values: Array, moved: Array
) -> None:
    """Fill in the trilinear `values`, and follow their slopes to the `moved` ones."""
    for p in range(len(values)):
        u, v, w = fractions[0, p], fractions[1, p], fractions[2, p]
        da, db = corners[1, p] - corners[0, p], corners[3, p] - corners[2, p]
        dc, dd = corners[5, p] - corners[4, p], corners[7, p] - corners[6, p]
        a, c = corners[0, p] + da * w, corners[4, p] + dc * w
        front, back = corners[2, p] + db * w - a, corners[6, p] + dd * w - c
        low, high = a + front * v, c + back * v
        low_slope, high_slope = da + (db - da) * v, dc + (dd - dc) * v
        value = low + (high - low) * u
        values[p] = value
        moved[p] = (
            value
            + (high - low) * moves[0, p]
            + (front + (back - front) * u) * moves[1, p]
            + (low_slope + (high_slope - low_slope) * u) * moves[2, p]
        )


@numerics.kernel
def damp(vectors: Array, damping: float, damped: Array) -> None:
    """Divide `vectors` [length, pixel] by `damping` if they are short, and by 1 if long."""
    one, faint = np.float32(1), np.float32(damping)
    factors = np.zeros(vectors.shape[1], np.float32)
    for c in range(len(vectors)):
        for p in range(len(factors)):
            factors[p] += vectors[c, p] * vectors[c, p]
    for p in range(len(factors)):
        length = min(np.sqrt(factors[p]), one)
        factors[p] = one / (length + faint * (one - length))
    for c in range(len(vectors)):
        for p in range(len(factors)):
            damped[c, p] = vectors[c, p] * factors[p]


@numerics.kernel
def gather(fields: Array, starts: Array, runs: Array, patches: Array) -> None:
    """Copy a disc from each start in the flat fields. `runs` are its rows' offsets and lengths."""
    for n in range(len(starts)):
        patch, at = patches[n], 0
        for row in range(len(runs)):
            source, target = fields[starts[n] + runs[row, 0] :], patch[at:]
            for i in range(runs[row, 1]):
                target[i] = source[i]
            at += runs[row, 1]


@numerics.kernel
def correlate(
    section: Array,
    weights: Array,
    empty: float,
    cuts: Array,
    moved: Array,
    columns: int,
    scores: Array,
    slopes: Array,
) -> None:
    """Correlate a `section` [length, pixel] with `cuts` [length, cut, pixel], under some `weights`.

    `empty` times the section's energy is added to each cut's. `slopes` [cut, 3, pixel] get the
    score's change if one pixel is taken from the next column, the next row, or the `moved` cut.
    """
    length, count = section.shape
    own = 1e-9
    for c in range(length):
        for p in range(count):
            own += section[c, p] * section[c, p]
    for n in range(len(scores)):
        product, energy = np.float32(0), np.float32(empty * own)
        for c in range(length):
            for p in range(count):
                product += section[c, p] * cuts[c, n, p]
                energy += weights[p] * cuts[c, n, p] * cuts[c, n, p]
        factor = np.float32(1 / np.sqrt(own * energy))
        scores[n], ratio = product * factor, product / energy
        for c in range(length):
            here, ahead = cuts[c, n], moved[c, n]
            residuals = np.empty(count, np.float32)
            for p in range(count):
                residuals[p] = factor * (section[c, p] - ratio * weights[p] * here[p])
                slopes[n, 2, p] += residuals[p] * (ahead[p] - here[p])
            _add_central_differences(here, 1, residuals, slopes[n, 0])
            _add_central_differences(here, columns, residuals, slopes[n, 1])


@numerics.subkernel
def _add_central_differences(values: Array, step: int, weights: Array, sums: Array) -> None:
    after, inner_weights, inner_sums = values[2 * step :], weights[step:], sums[step:]
    for p in range(len(after)):
        inner_sums[p] += np.float32(0.5) * inner_weights[p] * (after[p] - values[p])
