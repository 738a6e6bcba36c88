"""Reads NIfTI, NRRD and DICOM volumes into the world that ITK gives them.

Slicer and ITK-SNAP draw contours in that world, so a contour lies where it was drawn. As in NIfTI,
x points to the right and y to the front: ITK's own two are reversed.
"""

import math
import re
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from histowarp.inputs.dicom_series import choose_series, is_dicom
from histowarp.inputs.images import naming
from histowarp.inputs.itk_space import NIFTI_ENDINGS, RAS_TO_LPS, nifti_to_lps, nifti_unit
from histowarp.values.arrays import Array
from histowarp.values.errors import InputError
from histowarp.values.length import MICROMETRES_PER
from histowarp.values.volume import Volume

MAX_VOXELS = 1024**3
NRRD_ENDINGS = ".nrrd", ".nhdr"
_MICRO_SIGN = re.compile(rb"\xc2?\xb5|\xce\xbc")
_NO_UNIT = "", "???"
_SIGNS_TO_RAS = {
    **dict.fromkeys(("right-anterior-superior", "ras"), (1, 1, 1)),
    **dict.fromkeys(("left-anterior-superior", "las"), (-1, 1, 1)),
}
_LPS = -1, -1, 1


@attrs.frozen(eq=False)
class VolumeFile:
    """A file's `layers` in ITK's world, and their `names`. Only a segmentation has several.

    ITK ignores a NRRD's units, so the 4 x 4 `to_millimetres` maps its world to the one that the
    header means. Where the header states no size that can be used, `doubt` says why. One that
    `names_no_unit` counts mm, as ITK writes and reads it. Only a DICOM series has `slice_numbers`.
    """

    layers: tuple[Volume, ...]
    names: tuple[str, ...] = ("",)
    to_millimetres: Array = attrs.Factory(lambda: np.eye(4))
    doubt: str = ""
    names_no_unit: bool = False
    slice_numbers: tuple[int, ...] = ()


def read_volume(path: Path, *, is_scan: bool, series: int | None = None) -> VolumeFile:
    """A scan has one layer, and several planes along each axis."""
    with naming(path):
        path.stat()
        if not path.name.lower().endswith(NIFTI_ENDINGS + NRRD_ENDINGS):
            file = _dicom(path, is_scan, series)
        elif series is not None:
            raise InputError("--scan-series is for a folder of DICOM files")
        else:
            file = (_nifti if path.name.lower().endswith(NIFTI_ENDINGS) else _nrrd)(path, is_scan)
        volume = file.layers[0]
        if volume.voxels.dtype.kind not in "uif":
            raise InputError("it holds colours or complex numbers: save one value for each voxel")
        if not np.isfinite(volume.affine).all() or np.linalg.cond(volume.affine[:3, :3]) > 1e4:
            raise InputError("its header gives its voxels no size or no orientation")
    return file


def volume_files(path: Path) -> list[Path]:
    """Return a volume's file and, if that is only a header, the file of its voxels."""
    if not path.name.lower().endswith(NRRD_ENDINGS):
        return [path]
    with suppress(InputError), naming(path):
        header = _nrrd_header(path)
        return [path, *(path.parent / header[k] for k in ("data file", "datafile") if k in header)]
    return [path]


def to_former_world(path: Path) -> Array:
    """Return the 4 x 4 matrix from a scan's world to the one in which release 0.2.0 located.

    That was nibabel's for a NIfTI. A NRRD without a `space` was taken as RAS.
    """
    import nibabel
    import nrrd

    with naming(path):
        if path.name.lower().endswith(NIFTI_ENDINGS):
            image: Any = nibabel.load(path)
            former = np.diag([*[nifti_unit(image.header)] * 3, 1]) @ image.affine
            return np.asarray(former @ np.linalg.inv(RAS_TO_LPS @ nifti_to_lps(image.header)))
        header = nrrd.read_header(str(path))
        unit = header.get("space units", ["mm"])[0]
        scale = {"micron": 1e-3, "microns": 1e-3, "um": 1e-3, "cm": 10, "meter": 1e3, "m": 1e3}
        space = header.get("space", "").lower()
        is_lps = space in ("left-posterior-superior", "lps")
        signs = _LPS if is_lps else _SIGNS_TO_RAS.get(space, (1, 1, 1))
        bare = {key: value for key, value in header.items() if key != "axis mins"}
        former = np.diag([*np.multiply(signs, scale.get(unit, 1)), 1]) @ _nrrd_matrix(bare, 0)
        return np.asarray(former @ np.linalg.inv(_nrrd_affine(header, 0)))


def _checked(shape: tuple[int, ...], is_scan: bool, layers: int = 1) -> tuple[int, ...]:
    """Return the three sizes, before the voxels are read."""
    size = " x ".join(map(str, shape))
    if math.prod(shape[3:]) > 1:
        raise InputError(f"it is {len(shape)}-D ({size}): save one time point, echo or channel")
    if len(shape) < 3 or (is_scan and min(shape[:3]) < 2):
        raise InputError(f"it is one plane ({size}): give it to `register`")
    if layers * math.prod(shape) > MAX_VOXELS:
        raise InputError(f"{size} is past the limit of 1024³ voxels: crop it, or make it coarser")
    return shape[:3]


def _dicom(path: Path, is_scan: bool, choice: int | None) -> VolumeFile:
    if not (path.is_dir() or is_dicom(path)):
        raise InputError("a volume is a NIfTI or NRRD file, or a folder of DICOM files")
    series = choose_series(path, choice)
    _checked(series.shape, is_scan)
    return VolumeFile((series.volume(),), slice_numbers=series.slice_numbers)


def _nifti(path: Path, is_scan: bool) -> VolumeFile:
    import nibabel

    image: Any = nibabel.load(path, mmap=False)
    shape, stored = _checked(image.shape, is_scan), image.dataobj
    voxels = stored.get_unscaled().reshape(shape, order="A")
    rescale = float(stored.slope), float(stored.inter)
    volume = Volume(voxels, RAS_TO_LPS @ nifti_to_lps(image.header), rescale)
    return VolumeFile((volume,), names_no_unit=image.header.get_xyzt_units()[0] == "unknown")


def _nrrd(path: Path, is_scan: bool) -> VolumeFile:
    import nrrd

    header = _nrrd_header(path)
    sizes = tuple(header["sizes"].tolist())
    # Slicer puts segments that overlap into layers, along a first axis.
    first = int(len(sizes) == 4 and "Segment0_ID" in header)
    if first and is_scan:
        raise InputError("it holds Slicer's segments: give the scan that they were drawn on")
    shape = _checked(sizes[first:], is_scan, math.prod(sizes[:first]))
    voxels, affine = nrrd.read(str(path))[0], _nrrd_affine(header, first)
    layers = tuple(
        Volume(layer.reshape(shape, order="A"), affine) for layer in (voxels if first else [voxels])
    )
    names = _segment_names(header, len(layers)) if first else ("",)
    if not {"space directions", "spacings"} & header.keys():
        return VolumeFile(layers, names, doubt="its header states no voxel size")
    key = "space units" if "space directions" in header else "units"
    units = [unit for unit in header.get(key, []) if unit not in _NO_UNIT][-3:]
    names_of_units = (unit.lower().replace("tre", "ter").rstrip("s") for unit in units)
    lengths = [MICROMETRES_PER.get(name, 0) / 1000 for name in names_of_units]
    if not all(lengths):
        unit = units[lengths.index(0)]
        return VolumeFile(layers, names, doubt=f"its header's unit {unit!r} is no known length")
    to_millimetres = np.diag([*np.resize(lengths or [1.0], 3), 1])
    return VolumeFile(layers, names, to_millimetres, names_no_unit=not lengths)


def _nrrd_header(path: Path) -> Any:
    """pynrrd drops what is not ASCII, which would turn µm into m."""
    import nrrd

    with path.open("rb") as file:
        lines = (_MICRO_SIGN.sub(b"u", line) for line in takewhile(bytes.strip, file))
        return nrrd.read_header(lines)


def _nrrd_affine(header: Any, first: int) -> Array:
    """ITK takes every space for LPS, but the two that it knows to be otherwise."""
    signs = _SIGNS_TO_RAS.get(header.get("space", "").lower(), _LPS)
    return np.asarray(np.diag([*signs, 1]) @ _nrrd_matrix(header, first))


def _nrrd_matrix(header: Any, first: int) -> Array:
    """Return the matrix from voxels to the header's own space, whose axes begin at `first`."""
    matrix, axes = np.eye(4), slice(first, first + 3)
    if "space directions" in header:
        matrix[:3, :3] = np.array(header["space directions"][axes], float).T
    elif "spacings" in header:
        matrix[:3, :3] = np.diag(header["spacings"][axes])
    matrix[:3, 3] = header.get("space origin", 0)
    if "axis mins" in header and "space directions" not in header:
        centring = header.get("centerings", header.get("centers", "cell " * (first + 3)))
        words = centring.split() if isinstance(centring, str) else centring
        from_edge = np.array([word != "node" for word in words[axes]])
        matrix[:3, 3] = np.nan_to_num(
            header["axis mins"][axes] + from_edge * matrix.diagonal()[:3] / 2
        )
    return matrix


def _segment_names(header: Any, count: int) -> tuple[str, ...]:
    """Name each layer by its segments. Before Slicer 4.11, each segment had its own layer."""
    names: list[list[str]] = [[] for _ in range(count)]
    for key, name in header.items():
        if found := re.fullmatch(r"Segment(\d+)_Name", key):
            names[int(header.get(f"Segment{found[1]}_Layer", found[1]))].append(name)
    return tuple(" + ".join(layer) for layer in names)
