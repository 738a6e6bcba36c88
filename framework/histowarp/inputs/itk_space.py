"""The physical space that ITK gives a user's file, in which elastix, Slicer and ITK-SNAP count.

It is not the image's true size. ITK takes a picture's spacing from its print resolution, and
ignores the calibrations of ImageJ, OME and Aperio. Its x and y point left and back (LPS).
"""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from histowarp.inputs.images import naming
from histowarp.values.arrays import Array

ItkSpace: TypeAlias = tuple[tuple[float, ...], ...]
"""Two rows of three, from a pixel's (x, y, 1). It is empty for a file that ITK does not open."""

NIFTI_ENDINGS = ".nii", ".nii.gz"
RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""It is its own inverse."""

_PNG, _JPEG = b"\x89PNG\r\n\x1a\n", b"\xff\xd8"
_TIFFS = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
_INCH, _CENTIMETRE = 25.4, 10.0
_NIFTI_MILLIMETRES = {"micron": 1e-3, "meter": 1e3}
_SCANNER = 1
_MOST_SKEW = 1e-4
"""ITK takes a NIfTI's sform only if the cosines between its axes are below this."""


def itk_space_of(path: Path) -> ItkSpace:
    """Return the space of a TIFF, JPEG, PNG, DICOM or NIfTI picture, from its header."""
    if not path.is_file():
        return ()
    with naming(path), path.open("rb") as file:
        head = file.read(132)
        if path.name.lower().endswith(NIFTI_ENDINGS):
            matrix = _nifti(path)
        elif head[128:] == b"DICM":  # ITK does not read a whole slide's pixel spacing.
            matrix = _scaling(1, 1)
        elif head.startswith(_TIFFS):
            matrix = _tiff(path)
        elif head.startswith(_JPEG):
            matrix = _scaling(*_jpeg_spacing(file))
        elif head.startswith(_PNG):
            matrix = _scaling(*_png_spacing(file))
        else:
            return ()
    usable = np.isfinite(matrix).all() and np.linalg.matrix_rank(matrix[:, :2]) == 2
    return tuple(map(tuple, matrix.tolist())) if usable else ()


def nifti_to_lps(header: Any) -> Array:
    """Return the 4 x 4 matrix that ITK gives a NIfTI, from voxels to millimetres.

    Unlike nibabel, it prefers the qform to an sform that is skewed or is not the scanner's.
    """
    (qform, qform_code), (sform, sform_code) = header.get_qform(True), header.get_sform(True)
    spacing = np.where(header["pixdim"][1:4] > 0, header["pixdim"][1:4], 1).astype(float)
    matrix = RAS_TO_LPS @ qform if qform_code else np.diag([*spacing, 1])
    if sform_code:
        lengths = np.linalg.norm(sform[:3, :3], axis=0)
        axes = sform[:3, :3] / np.where(lengths > 0, lengths, 1)
        is_square = np.allclose(axes.T @ axes, np.eye(3), 0, _MOST_SKEW)
        if is_square and (sform_code == _SCANNER or not qform_code):
            matrix = RAS_TO_LPS @ sform @ np.diag([*spacing / lengths, 1])
        elif not qform_code:  # ITK refuses it, and Slicer takes it as it is.
            matrix = RAS_TO_LPS @ sform
    return np.asarray(np.diag([*[nifti_unit(header)] * 3, 1]) @ matrix)


def nifti_unit(header: Any) -> float:
    """Return the millimetres in a NIfTI's unit. One that it does not name is mm to ITK."""
    return _NIFTI_MILLIMETRES.get(header.get_xyzt_units()[0], 1.0)


def _scaling(x: float, y: float) -> Array:
    return np.array([[x, 0, 0], [0, y, 0]], float)


def _nifti(path: Path) -> Array:
    """ITK keeps the x and y of a picture's axes, and scales them back to their lengths."""
    import nibabel

    image: Any = nibabel.load(path)
    if min(image.shape[:2]) == 1:  # A picture across other axes is a volume to ITK.
        return np.zeros((2, 3))
    matrix = nifti_to_lps(image.header)
    spacing, lengths = (np.linalg.norm(matrix[:rows, :2], axis=0) for rows in (3, 2))
    axes = matrix[:2, :2] / np.where(lengths > 0, lengths, 1)
    return np.column_stack([axes * spacing, matrix[:2, 3]])


def _tiff(path: Path) -> Array:
    import tifffile

    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        unit = {2: _INCH, 3: _CENTIMETRE}.get(page.tags.valueof("ResolutionUnit"))
        fractions = [page.tags.valueof(f"{axis}Resolution", (0, 1))[:2] for axis in "XY"]
        orientation = page.tags.valueof("Orientation", 1)
        last = np.array([page.imagewidth, page.imagelength]) - 1
    known = unit and np.all(fractions)
    spacing = [unit * length / pixels if unit and known else 1 for pixels, length in fractions]
    # ITK mirrors the pixels as the orientation says, but never swaps their axes.
    mirrored = np.array([orientation in (2, 3, 6, 7), orientation in (3, 4, 7, 8)])
    return np.column_stack(
        [np.diag(np.where(mirrored, -1, 1) * spacing), mirrored * last * spacing]
    )


def _jpeg_spacing(file: BinaryIO) -> tuple[float, float]:
    for segment in _application_segments(file):
        if segment.startswith(b"JFIF\0") and len(segment) >= 12:
            code, x, y = struct.unpack_from(">BHH", segment, 7)
            if x and y and (unit := {1: _INCH, 2: _CENTIMETRE}.get(code)):
                return unit / x, unit / y
    return 1.0, 1.0


def _application_segments(file: BinaryIO) -> Iterator[bytes]:
    file.seek(len(_JPEG))
    while len(head := file.read(4)) == 4 and head[0] == 0xFF and head[1] >= 0xE0:
        yield file.read(max(int.from_bytes(head[2:]) - 2, 0))


def _png_spacing(file: BinaryIO) -> tuple[float, float]:
    """ITK ignores a PNG's dpi. It reads the numbers of the chunk sCAL, whatever their unit."""
    file.seek(len(_PNG))
    while len(head := file.read(8)) == 8 and head[4:] != b"IDAT":
        length = int.from_bytes(head[:4])
        if head[4:] == b"sCAL":
            x, y = file.read(min(length, 256))[1:].split(b"\0")[:2]
            return float(x), float(y)
        file.seek(length + 4, 1)  # A checksum follows.
    return 1.0, 1.0
