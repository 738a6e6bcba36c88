"""Opens an MRI or CT, and other volumes in its world, and cuts images out of them."""

import math
import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import attrs
import numpy as np

from histowarp.inputs.dicom_series import is_dicom
from histowarp.inputs.images import naming
from histowarp.inputs.itk_space import NIFTI_ENDINGS
from histowarp.inputs.volume_files import NRRD_ENDINGS, VolumeFile, read_volume
from histowarp.values.arrays import Array
from histowarp.values.errors import InputError
from histowarp.values.grid import Grid, Window
from histowarp.values.length import parse_length
from histowarp.values.paths import FilePath
from histowarp.values.source import Channel, ImageInfo, ImageSource, usable_type
from histowarp.values.volume import Plane, Volume

VolumeLike: TypeAlias = FilePath | Volume

_COARSEST_MM = 8.0
"""No scanner's finest side is so coarse, while an atlas that counts µm has 10 or more."""
_WIDEST_MM = 1000.0
"""A whole body is longer than this along one axis only."""


def is_volume(given: object) -> bool:
    """Say whether this is a volume, or a file of one with more than one plane."""
    name = str(given).lower() if isinstance(given, str | PathLike) else ""
    if isinstance(given, Volume) or name.endswith(NRRD_ENDINGS):
        return True
    if not name.endswith(NIFTI_ENDINGS):
        return bool(name) and Path(str(given)).exists() and is_dicom(Path(str(given)))
    import nibabel

    with naming(Path(str(given))):
        image: Any = nibabel.load(str(given))
    return len(image.shape) > 2 and min(image.shape[:3]) > 1


def read_scan(given: VolumeLike, series: int | None = None) -> VolumeFile:
    if isinstance(given, Volume):
        name, file = "the scan", VolumeFile((given,))
    else:
        name, file = str(given), read_volume(Path(given), is_scan=True, series=series)
    (stored,) = file.layers
    if not np.fmin.reduce(stored.voxels, None) < np.fmax.reduce(stored.voxels, None):
        raise InputError(f"{name} is blank: no voxel differs from the others")
    return file


def scan_correction(given: VolumeLike, file: VolumeFile, voxel_size: str | None) -> Array:
    """Return the 4 x 4 matrix from ITK's world for a scan's file to true millimetres."""
    (stored,) = file.layers
    if voxel_size is not None:
        axes, correction = stored.affine[:3, :3], np.eye(4)
        scales = _parse_voxel_size(voxel_size) / stored.spacing
        correction[:3, :3] = axes * scales @ np.linalg.inv(axes)
        return correction
    volume = mapped(stored, file.to_millimetres)
    if not isinstance(given, Volume) and (doubt := file.doubt or _size_doubt(volume)):
        raise InputError(f"{given}: {doubt}. Give --scan-voxel-size, as in 25um or 0.5x0.5x3mm")
    return file.to_millimetres


def open_volume(given: VolumeLike, voxel_size: str | None = None) -> Volume:
    """Return a scan in millimetres."""
    file = read_scan(given)
    return mapped(file.layers[0], scan_correction(given, file, voxel_size))


def open_in_scan_world(given: VolumeLike, correction: Array, pixel: float) -> VolumeFile:
    """Open a volume in the world of a scan, which was opened with this `correction`.

    What was drawn on the scan shares its header's faults, and gets the same correction. If its
    voxels would then be about 1,000 times off the scan's `pixel`, in mm, it counts in its own unit.
    """
    if isinstance(given, Volume):
        return VolumeFile((given,))
    file = read_volume(Path(given), is_scan=False)

    def factors_of_1000_off(matrix: Array) -> int:
        return abs(round(math.log(mapped(file.layers[0], matrix).spacing.min() / pixel, 1000)))

    matrix = min(correction, file.to_millimetres, key=factors_of_1000_off)
    return VolumeFile(tuple(mapped(layer, matrix) for layer in file.layers), file.names)


def mapped(volume: Volume, matrix: Array) -> Volume:
    return attrs.evolve(volume, affine=matrix @ volume.affine)


def _size_doubt(volume: Volume) -> str:
    """Catch a header that counts µm and does not say so."""
    extent = volume.spacing * volume.voxels.shape
    if volume.spacing.min() < _COARSEST_MM and np.median(extent) <= _WIDEST_MM:
        return ""
    voxel, whole = (
        " x ".join(f"{n:.4g}" for n in sides) for sides in (volume.spacing, extent / 1e3)
    )
    return f"if its voxels are {voxel} mm it measures {whole} m, so they may count another unit"


def _parse_voxel_size(text: str) -> Array:
    """Return three sides in mm. A side without a unit has the last one's."""
    sides = [side.strip() for side in re.split("[x×]", str(text).lower())]
    unit = sides[-1].lstrip("0123456789.,e+- ")
    try:
        sizes = [parse_length(side + unit * side[-1:].isdigit()) for side in sides]
    except InputError as error:
        raise InputError(f"--scan-voxel-size: {error}") from error
    if len(sizes) not in (1, 3) or min(sizes) <= 0:
        raise InputError(f"--scan-voxel-size is one side or three, as in 0.5x0.5x3mm, not {text!r}")
    return np.resize(np.divide(sizes, 1000), 3)


class PlaneImage(ImageSource):
    """A volume on an image of this `shape`, whose pixels the `plane` maps to the volume's world.

    Its values are interpolated linearly, and are NaN outside the volume. Its labels are 0 there.
    """

    def __init__(
        self, volume: Volume, plane: Plane, shape: tuple[int, int], outside: float = np.nan
    ) -> None:
        self._volume, self._plane, self._outside = volume, plane, outside
        size = np.linalg.norm(plane.matrix[:, :2], axis=0) * 1000
        self.info = ImageInfo(
            levels=(Grid(shape),),
            dtype=np.dtype(np.float32),
            channels=(Channel(),),
            pixel_size=(float(size[0]), float(size[1])),
            pixel_size_source="the scan",
        )

    def read(self, level: int, window: Window) -> Array:
        slope, intercept = self._volume.rescale
        values = self._sampled(window, 1, np.dtype(np.float32), np.nan) * slope + intercept
        return np.asarray(np.where(np.isfinite(values), values, self._outside), np.float32)

    def read_labels(self, window: Window) -> Array:
        labels = self._sampled(window, 0, usable_type(self._volume.voxels.dtype), 0)
        slope, intercept = self._volume.rescale
        return (
            labels
            if (slope, intercept) == (1, 0)
            else np.asarray(np.rint(labels * slope + intercept), np.int32)
        )

    def _sampled(self, window: Window, order: int, dtype: np.dtype[Any], outside: float) -> Array:
        from scipy import ndimage

        grid, voxels = self.info.levels[0].crop(window), self._volume.voxels
        indices = self._volume.to_voxels(self._plane(grid.points()))
        inside = ((indices >= -0.5) & (indices <= np.subtract(voxels.shape, 0.5))).all(axis=1)
        values = np.full(grid.size, outside, dtype)
        if order == 0:
            nearest = np.clip(np.rint(indices[inside]).astype(int), 0, np.subtract(voxels.shape, 1))
            values[inside] = voxels[tuple(nearest.T)]
        else:
            values[inside] = ndimage.map_coordinates(
                voxels, indices[inside].T, dtype, order, "nearest"
            )
        return values.reshape(*grid.shape, 1)


class PlaneLayers(ImageSource):
    """Images of one plane, as the channels of one image."""

    def __init__(self, images: Sequence[PlaneImage], names: Sequence[str]) -> None:
        self._images = images
        self.info = attrs.evolve(images[0].info, channels=tuple(map(Channel, names)))

    def read(self, level: int, window: Window) -> Array:
        return np.dstack([image.read(level, window) for image in self._images])

    def read_labels(self, window: Window) -> Array:
        return np.dstack([image.read_labels(window) for image in self._images])
