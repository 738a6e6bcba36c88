"""The inner loops of the plane search: cutting a volume, and correlating descriptors.

Images are flat, with the pixel as the last axis, so that the loops over pixels are vectorised.
"""

import numpy as np

from histowarp import numerics
from histowarp.plugin import Array


@numerics.subkernel
def _sample(voxels: Array, i: float, j: float, k: float) -> tuple[float, float, float, float]:
    """Return the trilinear value and its three slopes. Outside, the edge's value contains."""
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
def cut(voxels: Array, poses: Array, basis: Array, steps: Array, cuts: Array) -> None:
    """Fill `cuts` [0, pose, pixel], and [1, pose, pixel] for each pose moved by its small step.

    Pixel p lies at `basis[:, p] @ pose`. Poses and steps are in voxels.
    """
    terms, count = basis.shape
    places = np.empty((3, count), np.float32)
    for n in range(len(poses)):
        places[:] = 0
        for axis in range(3):
            for t in range(terms):
                weight = np.float32(poses[n, t, axis])
                for p in range(count):
                    places[axis, p] += weight * basis[t, p]
        step_i, step_j, step_k = steps[n, 0], steps[n, 1], steps[n, 2]
        for p in range(count):
            value, i, j, k = _sample(voxels, places[0, p], places[1, p], places[2, p])
            cuts[0, n, p] = value
            cuts[1, n, p] = value + i * step_i + j * step_j + k * step_k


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
