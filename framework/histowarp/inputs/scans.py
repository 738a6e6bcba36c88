"""The scan that sections are located in, with the mask of its organ."""

from pathlib import Path

import attrs
import numpy as np

from histowarp.inputs.dicom_series import is_dicom
from histowarp.inputs.volume_files import volume_files
from histowarp.inputs.volumes import (
    PlaneImage,
    VolumeLike,
    mapped,
    open_in_scan_world,
    read_scan,
    scan_correction,
)
from histowarp.values.arrays import Array
from histowarp.values.errors import InputError
from histowarp.values.volume import Plane, Volume

_MASK_MARGIN = 0.15
"""The search sees so much of the organ's length around its mask."""
_MOST_ANISOTROPY = 2
"""Thick slices are divided until they are at most so many pixels thick, to hold the outline."""
_BELOW_THE_ORGAN = 0.5
"""All around the mask is made darker than the organ, by this share of the organ's range."""


@attrs.frozen(kw_only=True, eq=False)
class OpenScan:
    """The `volume` in millimetres, and the 4 x 4 `correction` to there from its file's world.

    `mask` holds the distance from the organ's surface in mm, positive inside, on a grid of its own.
    Unlike 0 and 1, that interpolates to a smooth surface between thick slices. `slice_numbers`
    are those of a DICOM series. `mm_assumed` says that neither the file nor the user named a unit.
    """

    volume: Volume
    correction: Array
    given: Path | None = None
    slice_numbers: tuple[int, ...] = ()
    mm_assumed: bool = False
    mask: Volume | None = None
    given_mask: Path | None = None

    @classmethod
    def of(
        cls,
        scan: VolumeLike,
        *,
        voxel_size: str | None = None,
        series: int | None = None,
        mask: VolumeLike | None = None,
        correction: Array | None = None,
    ) -> "OpenScan":
        """A `correction` is the one with which the scan was opened before."""
        file = read_scan(scan, series)
        if correction is None:
            correction = scan_correction(scan, file, voxel_size)
        volume = mapped(file.layers[0], correction)
        return cls(
            volume=volume,
            correction=correction,
            given=_path(scan),
            slice_numbers=file.slice_numbers,
            mm_assumed=file.names_no_unit and voxel_size is None,
            mask=None if mask is None else _open_mask(mask, volume, correction),
            given_mask=_path(mask),
        )

    @property
    def path(self) -> Path | None:
        """For runs to record. A DICOM series has none, since its names may hold a patient's."""
        return _unless_dicom(self.given)

    @property
    def mask_path(self) -> Path | None:
        return _unless_dicom(self.given_mask)

    @property
    def name(self) -> str:
        return self.path.name if self.path else "the DICOM series" if self.given else "the scan"

    @property
    def files(self) -> list[Path]:
        return [file for at in (self.given, self.given_mask) if at for file in volume_files(at)]

    def cut(self, plane: Plane, shape: tuple[int, int]) -> tuple[Array, Array | None]:
        """Return its image on a plane, with NaN outside it, and the mask there as booleans."""
        window = slice(0, shape[0]), slice(0, shape[1])
        pixels = PlaneImage(self.volume, plane, shape).read(0, window)[..., 0]
        if self.mask is None:
            return pixels, None
        inside = PlaneImage(self.mask, plane, shape, outside=-1).read(0, window)[..., 0] > 0
        return pixels, inside if inside.any() else None

    def nearest_slice(self, place: Array, normal: Array) -> int:
        """Count from 1 along the voxels' axis that the plane lies across, or as a series does."""
        axis = int(np.abs(normal @ self.volume.affine[:3, :3] / self.volume.spacing).argmax())
        axis = 2 if self.slice_numbers else axis
        last = self.volume.voxels.shape[axis] - 1
        index = int(np.clip(np.rint(self.volume.to_voxels(place)[axis]), 0, last))
        return self.slice_numbers[index] if self.slice_numbers else index + 1

    def organ(self) -> Volume:
        """Return the part around the mask, in which only the organ shows."""
        from scipy import ndimage

        if self.mask is None:
            return self.volume
        places = self.mask.corners
        margin = _MASK_MARGIN * np.ptp(places, axis=0).max()
        part = cropped(self.volume, places.min(axis=0) - margin, places.max(axis=0) + margin)
        factors = np.ceil(part.spacing / part.spacing.min() / _MOST_ANISOTROPY - 1e-3).astype(int)
        finer = np.diag([*1 / factors, 1])
        shape = (np.array(part.voxels.shape) - 1) * factors + 1

        def resampled(volume: Volume, outside: float) -> Array:
            matrix = volume.inverse @ part.affine @ finer
            return np.asarray(
                ndimage.affine_transform(
                    volume.voxels, matrix, 0, shape, np.float32, 1, "grid-constant", outside
                )
            )

        shares = (0.5 + resampled(self.mask, -margin) / part.spacing.min() / 2).clip(0, 1)
        if not (shares >= 0.5).any():
            raise InputError("--scan-mask does not reach the scan: it must lie in the scan's world")
        return Volume(outlined(resampled(part, 0), shares), part.affine @ finer)


def outlined(values: Array, shares: Array) -> Array:
    """Blank all but the organ, which has these shares of each value, so that its edge shows."""
    low, high = np.nanpercentile(values[shares >= 0.5], [1, 99])
    blank = low - _BELOW_THE_ORGAN * ((high - low) or 1)
    return np.asarray(blank + shares * np.nan_to_num(values - blank), np.float32)


def cropped(volume: Volume, low: Array, high: Array) -> Volume:
    """Return the voxels around a box of the world, and at least two each way."""
    ends = volume.to_voxels(np.where(np.indices((2, 2, 2)).reshape(3, -1).T, high, low))
    shape = np.array(volume.voxels.shape)
    first = np.clip(np.floor(ends.min(axis=0)).astype(int), 0, shape - 2)
    last = np.clip(np.ceil(ends.max(axis=0)).astype(int) + 1, first + 2, shape)
    return _part(volume, tuple(map(slice, first, last)))


def _part(volume: Volume, window: tuple[slice, ...]) -> Volume:
    affine = volume.affine.copy()
    affine[:3, 3] = volume.to_world(np.array([side.start for side in window]))
    return attrs.evolve(volume, voxels=volume.voxels[window], affine=affine)


def _open_mask(given: VolumeLike, scan: Volume, correction: Array) -> Volume:
    """Every label counts. Returns the signed distance, on a box around them."""
    from scipy import ndimage

    layers = open_in_scan_world(given, correction, float(scan.spacing.min())).layers
    slope, intercept = layers[0].rescale
    inside = np.any([layer.voxels * slope + intercept > 0 for layer in layers], axis=0)
    if not inside.any():
        raise InputError("--scan-mask marks nothing")
    (window,) = ndimage.find_objects(inside.astype(np.uint8))
    part = _part(Volume(inside, layers[0].affine), window)
    rim = np.ceil(part.spacing.max() / part.spacing).astype(int) + 1
    inside = np.pad(part.voxels, rim[:, None])
    inwards, outwards = (
        ndimage.distance_transform_edt(side, part.spacing) for side in (inside, ~inside)
    )
    affine = part.affine.copy()
    affine[:3, 3] = part.to_world(-rim)
    return Volume((inwards - outwards).astype(np.float32), affine)


def _path(given: VolumeLike | None) -> Path | None:
    return None if given is None or isinstance(given, Volume) else Path(given).resolve()


def _unless_dicom(path: Path | None) -> Path | None:
    return None if path is None or path.is_dir() or is_dicom(path) else path
