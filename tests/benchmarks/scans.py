"""Cuts bent, recoloured, oblique sections from a scan, and locates them in it.

    python tests/benchmarks/scans.py SCAN [--count 20] [--tilt 30] [--no-size] [--restore] [--torn]

`--restore` stores the scan anew, with permuted and flipped axes and unequal voxels.
"""

import argparse
import time

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

import histowarp
from histowarp.inputs.volumes import open_volume
from histowarp.plugin.volumes import Volume

SIDE = 480


def section_of(volume, seed, tilt, torn):
    """Return an RGB section, its pixel size in mm, and its tissue's pixels and true places."""
    random = np.random.default_rng(seed)
    heading = random.uniform(0, 2 * np.pi)
    lean = (
        np.radians(tilt) * random.uniform(0.3, 1) * np.array([np.cos(heading), np.sin(heading), 0])
    )
    turn = Rotation.from_rotvec(lean) * Rotation.from_rotvec([0, 0, random.uniform(0, 2 * np.pi)])
    u, v, normal = np.roll(turn.as_matrix(), seed % 3, axis=0).T
    sides = np.ptp(volume.corners, axis=0)
    pixel = 1.35 * sides.max() / SIDE
    middle = volume.corners.mean(axis=0) + normal * random.uniform(-0.25, 0.25) * sides @ np.diag(
        np.abs(normal)
    )
    y, x = np.indices((SIDE, SIDE)) - SIDE / 2
    gap = np.zeros(x.shape, bool)
    if torn:
        gap, moved = (x > 40) & (x <= 65), x > 65
        x, y = x - 25 * moved, y + (0.15 * (x - 65) - 10) * moved
    for _ in range(3):
        waves = random.normal(0, 5 / SIDE, (2, 2))
        x, y = (
            z + 3 * np.sin(a * x + b * y + random.uniform(0, 7))
            for z, (a, b) in zip((x, y), waves, strict=True)
        )
    x, y = x * random.uniform(1, 1.08) * random.choice([-1, 1]), y * random.uniform(1, 1.08)
    places = middle + pixel * (x[..., None] * u + y[..., None] * v)
    values = ndimage.map_coordinates(
        volume.voxels, np.moveaxis(volume.to_voxels(places), 2, 0), float, 1
    )
    values = values * ~gap / np.percentile(values, 99.5)
    tissue = values > 0.15
    density = tissue * (values if seed % 2 else 1.25 - values).clip(0.1, 1) ** random.uniform(
        0.7, 1.5
    )
    colours = 242 * np.exp(-density[..., None] * [0.5, 1.5, 0.7]) + random.normal(
        0, 3, (SIDE, SIDE, 3)
    )
    return (
        colours.clip(0, 255).astype("u1"),
        pixel,
        np.argwhere(tissue)[::50, ::-1],
        places[tissue][::50],
    )


def stored_anew(volume):
    voxels = volume.voxels[:, :, : volume.voxels.shape[2] // 2 * 2].astype("f4")
    voxels = (voxels[..., ::2] + voxels[..., 1::2]).transpose(2, 0, 1)[:, ::-1]
    old_of_new = [[0, -1, 0, voxels.shape[1] - 1], [0, 0, 1, 0], [2, 0, 0, 0.5], [0, 0, 0, 1]]
    return Volume(voxels.copy(), volume.affine @ old_of_new)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan")
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--tilt", type=float, default=30)
    for flag in ("--no-size", "--restore", "--torn"):
        parser.add_argument(flag, action="store_true")
    given = parser.parse_args()
    volume, errors = open_volume(given.scan), []
    for seed in range(given.first, given.first + given.count):
        section, pixel, points, true = section_of(volume, seed, given.tilt, given.torn)
        scan = stored_anew(volume) if given.restore else Volume(volume.voxels, volume.affine)
        began = time.perf_counter()
        result = histowarp.locate(
            scan, section, moving_pixel_size=None if given.no_size else f"{pixel}mm"
        )
        misses = np.nan_to_num(np.linalg.norm(result.to_scan(points) - true, axis=1), nan=np.inf)
        errors.append(np.median(misses) / volume.spacing.min())
        print(
            f"{seed}: {errors[-1]:.2f} voxels, {result.verdict}, "
            f"{time.perf_counter() - began:.1f} s, "
            f"match {result.evidence['plane_match']:.2f}, lead {result.evidence['plane_lead']:.2f}",
            flush=True,
        )
    print(
        f"{sum(e < 1 for e in errors)} of {len(errors)} within a voxel; "
        f"median {np.median(errors):.2f}"
    )


if __name__ == "__main__":
    main()
