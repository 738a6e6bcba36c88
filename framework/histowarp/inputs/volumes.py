"""Opens an MRI or CT, and cuts images out of it."""

import math
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from histowarp.inputs.images import naming
from histowarp.values.arrays import Array
from histowarp.values.errors import InputError
from histowarp.values.grid import Grid, Window
from histowarp.values.paths import FilePath
from histowarp.values.source import Channel, ImageInfo, ImageSource, usable_type
from histowarp.values.volume import Plane, Volume

VolumeLike: TypeAlias = FilePath | Volume

MAX_VOXELS = 1024**3
_NIFTI, _NRRD = (".nii", ".nii.gz"), (".nrrd", ".nhdr")
_MILLIMETRES = {
    "micron": 1e-3,
    "microns": 1e-3,
    "um": 1e-3,
    "µm": 1e-3,
    "cm": 10,
    "meter": 1e3,
    "m": 1e3,
}
_NRRD_SIGNS = {
    **dict.fromkeys(("left-posterior-superior", "lps"), (-1, -1, 1)),
    **dict.fromkeys(("left-anterior-superior", "las"), (-1, 1, 1)),
}


def is_volume(given: object) -> bool:
    """Say whether this is a volume, or a file of one with more than one plane."""
    name = str(given).lower() if isinstance(given, str | PathLike) else ""
    if not name.endswith(_NIFTI):
        return name.endswith(_NRRD) or isinstance(given, Volume)
    import nibabel

    with naming(Path(str(given))):
        image: Any = nibabel.load(str(given))
    return len(image.shape) > 2 and min(image.shape[:3]) > 1


def open_volume(given: VolumeLike) -> Volume:
    if isinstance(given, Volume):
        return given
    path = Path(given)
    with naming(path):
        path.stat()
        if not path.name.lower().endswith(_NIFTI + _NRRD):
            raise InputError("a scan is NIfTI or NRRD: convert DICOM with dcm2niix or Slicer")
        volume = _nifti(path) if path.name.lower().endswith(_NIFTI) else _nrrd(path)
        if volume.voxels.dtype.kind not in "uif":
            raise InputError("it holds colours or complex numbers: save one value for each voxel")
        if not np.isfinite(volume.affine).all() or np.linalg.cond(volume.affine[:3, :3]) > 1e4:
            raise InputError("its header gives its voxels no size or no orientation")
    return volume


def _check(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return the three sizes, before the voxels are read."""
    size = " x ".join(map(str, shape))
    if math.prod(shape[3:]) > 1:
        raise InputError(f"it is {len(shape)}-D ({size}): save one time point, echo or channel")
    if len(shape) < 3 or min(shape[:3]) < 2:
        raise InputError(f"it is one plane ({size}): give it to `register`")
    if math.prod(shape) > MAX_VOXELS:
        raise InputError(f"{size} is past the limit of 1024³ voxels: crop it, or make it coarser")
    return shape[:3]


def _nifti(path: Path) -> Volume:
    import nibabel

    image: Any = nibabel.load(path, mmap=False)
    shape, stored = _check(image.shape), image.dataobj
    affine = (
        np.diag([*[_MILLIMETRES.get(image.header.get_xyzt_units()[0], 1)] * 3, 1]) @ image.affine
    )
    return Volume(
        stored.get_unscaled().reshape(shape, order="A"),
        affine,
        (float(stored.slope), float(stored.inter)),
    )


def _nrrd(path: Path) -> Volume:
    import nrrd

    header: Any = nrrd.read_header(str(path))
    shape = _check(tuple(header["sizes"].tolist()))
    affine = np.eye(4)
    if "space directions" in header:
        affine[:3, :3] = np.array(header["space directions"][:3], float).T
    elif "spacings" in header:
        affine[:3, :3] = np.diag(header["spacings"][:3])
    affine[:3, 3] = header.get("space origin", 0)
    scale = _MILLIMETRES.get(header.get("space units", ["mm"])[0], 1)
    signs = _NRRD_SIGNS.get(header.get("space", "").lower(), (1, 1, 1))
    voxels = nrrd.read(str(path))[0].reshape(shape, order="A")
    return Volume(voxels, np.diag([*np.multiply(signs, scale), 1]) @ affine)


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
