"""A Gaussian pyramid of a scan, and where the specimen lies in it.

A cut with coarse pixels is taken from a level that is smoothed for them, so that it does not alias.
Levels are made when first needed, and kept as long as their scan is.
"""

import threading
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from scipy import ndimage

from histowarp import numerics
from histowarp.plugin import Array
from histowarp.plugin.volumes import Volume
from histowarp_plugins.planes import _kernels

_MOST_VOXELS = 40_000_000
_STEP = 2**0.5
_BLUR = 0.45
"""A level is smoothed by this share of its pixel."""
_SPECIMEN_SIDE = 64
"""The specimen is found on a level with about so many voxels along the scan."""


class ScanPyramid:
    """Level n suits pixels of √2ⁿ mm. Its voxels are float32 from 0 to 1, as matchers expect."""

    def __init__(self, volume: Volume) -> None:
        pixel = volume.spacing.min()
        while np.prod(np.divide(volume.voxels.shape, _factors(volume, pixel))) > _MOST_VOXELS:
            pixel *= 1.2
        self._reduced = [_block_means(volume, _factors(volume, pixel))]
        voxels = self._reduced[0].voxels
        voxels -= voxels.min()
        voxels /= voxels.max() or 1
        self._known: dict[int, Volume] = {}
        self._lock = threading.RLock()
        self.finest = float(self._reduced[0].spacing.min())
        # Thick slices blur whatever crosses them at a slant, and a section is made as blurred.
        mean_side = np.cbrt(self._reduced[0].spacing.prod())
        self.blur = float(np.sqrt(max(mean_side**2 - self.finest**2, 0)))

    def numbers(self, pixels: Array) -> Array:
        """Return the level for each of some pixel sizes in mm."""
        return np.asarray(np.rint(np.log(np.maximum(pixels, self.finest)) / np.log(_STEP)), int)

    def __getitem__(self, number: int) -> Volume:
        with self._lock:
            if number not in self._known:
                self._known[number] = self._smoothed(_STEP**number)
            return self._known[number]

    @cached_property
    def specimen(self) -> tuple[Array, float]:
        """Return the world places (n, 3) of the specimen's voxels, and the mm³ of each."""
        first = self._reduced[0]
        volume = self._smoothed(
            2 * float((first.spacing * first.voxels.shape).max()) / _SPECIMEN_SIDE
        )
        rim = np.ones(volume.voxels.shape, bool)
        rim[1:-1, 1:-1, 1:-1] = False
        counts, edges = np.histogram(volume.voxels[rim], 32)
        signal = np.abs(volume.voxels - edges[counts.argmax() :][:2].mean())
        level = float(signal.mean())
        # An isodata threshold, a little below halfway. Medians keep bright bone from raising it.
        for _ in range(8):
            level = (np.median(signal[signal >= level]) + np.median(signal[signal <= level])) / 2.4
        solid = ndimage.binary_fill_holes(signal >= level)
        return volume.to_world(np.argwhere(solid)), float(abs(np.linalg.det(volume.affine)))

    @property
    def radius(self) -> float:
        """That of a ball of the specimen's volume, in mm."""
        places, voxel = self.specimen
        return float((len(places) * voxel * 3 / (4 * np.pi)) ** (1 / 3))

    def _smoothed(self, pixel: float) -> Volume:
        while (factors := np.minimum(_factors(self._reduced[-1], pixel / 2), 2)).max() > 1:
            self._reduced.append(_block_means(self._reduced[-1], factors))
        fine = [
            v
            for v in self._reduced
            if (v.spacing <= np.maximum(pixel / 1.9, self._reduced[0].spacing)).all()
        ]
        volume = fine[-1]
        sigmas = np.sqrt(np.maximum((_BLUR * pixel / volume.spacing) ** 2 - 0.2, 0))
        return Volume(_gaussian(volume.voxels, sigmas), volume.affine)


_KNOWN: "WeakKeyDictionary[Volume, ScanPyramid]" = WeakKeyDictionary()


def pyramid_of(volume: Volume) -> ScanPyramid:
    if volume not in _KNOWN:
        _KNOWN[volume] = ScanPyramid(volume)
    return _KNOWN[volume]


def cut(level: Volume, poses: Array, basis: Array, steps: Array | None = None) -> Array:
    """Return [2, pose, pixel]: each pose's cut, and that cut after a small step (3,) in mm.

    `poses` are (n, terms, 3) in mm, and `basis` [term, pixel] is float32.
    """
    to_voxels = level.inverse[:3, :3].T
    in_voxels = np.ascontiguousarray(poses @ to_voxels)
    in_voxels[:, 0] += level.inverse[:3, 3]  # Only the first term is a place; the others are steps.
    steps = np.zeros((len(poses), 3)) if steps is None else steps @ to_voxels
    cuts = np.empty((2, len(poses), basis.shape[1]), np.float32)
    _kernels.cut(level.voxels, in_voxels, basis, steps, cuts)
    return cuts


def _gaussian(voxels: Array, sigmas: Array) -> Array:
    """Smooth across the slabs and then each slab, several times as fast as scipy's filter."""
    across, down, along = map(_weights, sigmas)
    smooth = numerics.convolve(voxels.reshape(len(voxels), -1), np.ones(1), across)
    for slab in (smooth := smooth.reshape(voxels.shape)):
        slab[:] = numerics.convolve(slab, along, down)
    return smooth


def _weights(sigma: float) -> Array:
    """Return scipy's kernel, as its response to one bright voxel."""
    radius = round(2.5 * sigma)
    return np.asarray(
        ndimage.gaussian_filter(np.pad([1.0], radius), sigma, mode="constant", radius=radius)
    )


def _factors(volume: Volume, pixel: float) -> Array:
    wanted = np.floor(pixel / volume.spacing + 1e-6).astype(int)
    return np.asarray(np.maximum(np.minimum(wanted, np.array(volume.voxels.shape) // 4), 1))


def _block_means(volume: Volume, factors: Array) -> Volume:
    """Average a slab at a time, in the order of memory. The few voxels past the last block go."""
    flipped = volume.voxels.flags.f_contiguous
    voxels, (a, b, c) = (volume.voxels.T, factors[::-1]) if flipped else (volume.voxels, factors)
    shape = np.array(voxels.shape) // (a, b, c)
    means = np.zeros(shape, np.float32)
    for n, mean in enumerate(means):
        slab = voxels[n * a : (n + 1) * a, : shape[1] * b, : shape[2] * c].sum(
            axis=0, dtype=np.float32
        )
        rows = sum(slab[j::b] for j in range(b))
        mean[:] = sum(rows[:, k::c] for k in range(c))  # type: ignore[index]
        np.nan_to_num(mean, copy=False, posinf=0, neginf=0)
    blocks = np.diag([*factors, 1.0])
    blocks[:3, 3] = (factors - 1) / 2
    means *= np.float32(1 / (a * b * c))
    return Volume(means, (volume.affine @ blocks)[:, [2, 1, 0, 3] if flipped else slice(None)])
