"""Cuts a volume, and compares the directions of edges with a section's.

A direction is (gx + i·gy)² / (|g|² + noise²): squaring ignores polarity, and dividing makes faint
and strong edges count alike.
"""

import numpy as np

from histowarp import numerics
from histowarp.plugin import Array

EMPTY = 0.2
"""This share of the section's energy is added to the plane's, so that air matches nothing."""


@numerics.subkernel
def _sample(voxels: Array, i: float, j: float, k: float) -> tuple[float, float, float, float]:
    """Return the trilinear value and its three slopes. Outside, the edge's value holds."""
    last_i, last_j, last_k = (
        voxels.shape[0] - 1.001,
        voxels.shape[1] - 1.001,
        voxels.shape[2] - 1.001,
    )
    near_i = min(i, last_i) if i > 0 else 0.0
    near_j = min(j, last_j) if j > 0 else 0.0
    near_k = min(k, last_k) if k > 0 else 0.0
    a, b, c, one = np.uint64(near_i), np.uint64(near_j), np.uint64(near_k), np.uint64(1)
    u, v, w = near_i - a, near_j - b, near_k - c
    p, q, r, s = (
        voxels[a, b, c],
        voxels[a, b + one, c],
        voxels[a + one, b, c],
        voxels[a + one, b + one, c],
    )
    dp, dq = voxels[a, b, c + one] - p, voxels[a, b + one, c + one] - q
    dr, ds = voxels[a + one, b, c + one] - r, voxels[a + one, b + one, c + one] - s
    front, back = q - p + (dq - dp) * w, s - r + (ds - dr) * w
    low, high = p + dp * w + front * v, r + dr * w + back * v
    along_k = (dp + (dq - dp) * v) * (1 - u) + (dr + (ds - dr) * v) * u
    along_j = front + (back - front) * u
    return (
        low + (high - low) * u,
        (high - low) * (i == near_i),
        along_j * (j == near_j),
        along_k * (k == near_k),
    )


@numerics.kernel
def cut_directions(voxels: Array, frames: Array, noise: float, fields: Array) -> None:
    """Fill [plane, row, column, 2]. A frame's rows are the middle and the two steps, in voxels."""
    side = fields.shape[1]
    values = np.empty((side + 2, side + 2))
    for n in range(len(frames)):
        f = frames[n]
        for row in range(side + 2):
            for column in range(side + 2):
                x, y = column - (side + 1) / 2, row - (side + 1) / 2
                values[row, column] = _sample(
                    voxels,
                    f[0, 0] + x * f[1, 0] + y * f[2, 0],
                    f[0, 1] + x * f[1, 1] + y * f[2, 1],
                    f[0, 2] + x * f[1, 2] + y * f[2, 2],
                )[0]
        for row in range(side):
            for column in range(side):
                x = values[row + 1, column + 2] - values[row + 1, column]
                y = values[row + 2, column + 1] - values[row, column + 1]
                share = 1 / (x * x + y * y + noise * noise)
                fields[n, row, column, 0] = (x * x - y * y) * share
                fields[n, row, column, 1] = 2 * x * y * share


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
def match(
    voxels: Array,
    noise: float,
    poses: Array,
    basis: Array,
    neighbours: Array,
    directions: Array,
    scores: Array,
    slopes: Array,
) -> None:
    """Give each pose its correlation with a section's `directions`, and that one's gradient.

    Sample p lies at `basis[p] @ pose`, in voxels. Direction d is at the pixel whose left, right,
    upper and lower `neighbours[d]` are samples.
    """
    count, terms = basis.shape
    samples, pulls = np.empty((count, 4)), np.empty((count, 2))
    own = 1e-9
    for d in range(len(directions)):
        own += directions[d, 0] ** 2 + directions[d, 1] ** 2
    for n in range(len(poses)):
        pose, slope = poses[n], slopes[n]
        for p in range(count):
            i = j = k = 0.0
            for t in range(terms):
                i, j, k = (
                    i + basis[p, t] * pose[t, 0],
                    j + basis[p, t] * pose[t, 1],
                    k + basis[p, t] * pose[t, 2],
                )
            samples[p, 0], samples[p, 1], samples[p, 2], samples[p, 3] = _sample(voxels, i, j, k)
            pulls[p, 0] = pulls[p, 1] = 0.0
        product, energy = _compare(samples, neighbours, directions, noise, pulls)
        energy += EMPTY * own
        factor = 1 / np.sqrt(own * energy)
        scores[n] = product * factor
        for p in range(count):
            pull = factor * (pulls[p, 0] - 0.5 * product / energy * pulls[p, 1])
            for t in range(terms):
                for axis in range(3):
                    slope[t, axis] += pull * basis[p, t] * samples[p, axis + 1]


@numerics.subkernel
def _compare(
    samples: Array, neighbours: Array, directions: Array, noise: float, pulls: Array
) -> tuple[float, float]:
    """Return the product with the directions and the plane's energy, and add their derivatives."""
    product = energy = 0.0
    for d in range(len(directions)):
        left, right, above, below = (
            neighbours[d, 0],
            neighbours[d, 1],
            neighbours[d, 2],
            neighbours[d, 3],
        )
        x, y = samples[right, 0] - samples[left, 0], samples[below, 0] - samples[above, 0]
        a, b, square = directions[d, 0], directions[d, 1], x * x + y * y
        share = 1 / (square + noise * noise)
        agreement, length = (a * (x * x - y * y) + 2 * b * x * y) * share, square * share
        product, energy = product + agreement, energy + length * length
        along_x, along_y = (
            2 * share * (a * x + b * y - agreement * x),
            2 * share * (b * x - a * y - agreement * y),
        )
        growth = 4 * length * share * (1 - length)
        for side, (low, high) in enumerate(((left, right), (above, below))):
            first, second = (along_y, growth * y) if side else (along_x, growth * x)
            pulls[high, 0], pulls[high, 1] = pulls[high, 0] + first, pulls[high, 1] + second
            pulls[low, 0], pulls[low, 1] = pulls[low, 0] - first, pulls[low, 1] - second
    return product, energy
