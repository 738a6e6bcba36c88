"""Reads a displacement field as ITK does, from MetaImage, NIfTI or NRRD."""

import math
import zlib
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from histowarp.inputs.images import naming
from histowarp.inputs.itk_space import NIFTI_ENDINGS, nifti_to_lps
from histowarp.values.arrays import Array
from histowarp.values.errors import InputError
from histowarp.values.transform import Affine

FIELD_ENDINGS = ".mha", ".mhd", ".nrrd", *NIFTI_ENDINGS

_MOST_NODES = 8192**2
_META_TYPES = {"MET_FLOAT": "f4", "MET_DOUBLE": "f8"}
_MOST_HEADER_LINES = 1000
_RAS_VECTORS = 1006
"""NIfTI's intent `displacement vector`. ITK takes the vectors of any other intent as they are."""
_NRRD_SIGNS = {"right-anterior-superior": (-1, -1), "left-anterior-superior": (1, -1)}


@attrs.frozen(eq=False)
class ItkField:
    """Node [row, column] lies at `nodes`(column, row) in ITK's space, and moves by its vector."""

    nodes: Affine
    vectors: Array


def read_field(path: Path) -> ItkField:
    name = path.name.lower()
    read = _nifti if name.endswith(NIFTI_ENDINGS) else _nrrd if name.endswith(".nrrd") else _meta
    with naming(path):
        field = read(path)
        if field.nodes.scale == 0:
            raise InputError("its slice does not lie in the plane of x and y")
        if not np.isfinite(field.vectors).all():
            raise InputError("some of its vectors are NaN or infinite")
    return field


def field_files(path: Path) -> list[Path]:
    """Return the file, and the one that holds its vectors if it is only a header."""
    if path.suffix.lower() != ".mhd" or not path.is_file():
        return [path]
    return [path, *filter(Path.is_file, [_meta_data(path, _meta_header(path)[0])])]


def _check_size(sides: list[int], length: int) -> None:
    if length not in (2, 3):
        raise InputError("it is no displacement field, which holds a vector in each pixel")
    if len(sides) < 2 or math.prod(sides[2:]) != 1:
        raise InputError(
            f"it has {' x '.join(map(str, sides))} nodes, and a section's field is 2-D"
        )
    if math.prod(sides) > _MOST_NODES:
        raise InputError(f"it is past the limit of {_MOST_NODES:,} nodes: write it more coarsely")


def _meta_header(path: Path) -> tuple[dict[str, str], int]:
    """Return the header's values, and its length in bytes."""
    header = {}
    with path.open("rb") as file:
        for _ in range(_MOST_HEADER_LINES):
            key, _, value = file.readline(4096).decode(errors="replace").partition("=")
            header[key.strip()] = value.strip()
            if "ElementDataFile" in header:
                break
        return header, file.tell()


def _meta_data(path: Path, header: dict[str, str]) -> Path:
    name = header.get("ElementDataFile", "LOCAL")
    return path if name.upper() == "LOCAL" else path.parent / name


def _meta(path: Path) -> ItkField:
    header, start = _meta_header(path)
    if not {"DimSize", "ElementDataFile"} <= header.keys():
        raise InputError("it has no MetaImage header")

    def numbers(default: Array, *keys: str) -> Array:
        given = [header[key].split() for key in keys if key in header]
        return np.array(given[0], float).reshape(default.shape) if given else default

    def says(*keys: str) -> bool:
        return any(header.get(key, "").lower() == "true" for key in keys)

    sides = [int(side) for side in header["DimSize"].split()]
    _check_size(sides, length := int(header.get("ElementNumberOfChannels", 1)))
    if header.get("ElementType") not in _META_TYPES:
        raise InputError(f"its vectors are {header.get('ElementType')}, and must be floats")
    order = ">" if says("BinaryDataByteOrderMSB", "ElementByteOrderMSB") else "<"
    dtype, shape = (
        np.dtype(order + _META_TYPES[header["ElementType"]]),
        (sides[1], sides[0], length),
    )
    source = _meta_data(path, header)
    start = start if source == path else 0
    if says("CompressedData"):
        size = math.prod(shape) * dtype.itemsize
        values = np.frombuffer(
            zlib.decompressobj().decompress(source.read_bytes()[start:], size), dtype
        )
    else:
        values = np.fromfile(source, dtype, math.prod(shape), offset=start)
    axes = numbers(np.eye(len(sides)), "TransformMatrix", "Rotation", "Orientation").T
    axes = axes * numbers(np.ones(len(sides)), "ElementSpacing")
    origin = numbers(np.zeros(len(sides)), "Offset", "Origin", "Position")
    return ItkField(Affine.about(axes[:2, :2], (0, 0), origin[:2]), values.reshape(shape)[..., :2])


def _nifti(path: Path) -> ItkField:
    import nibabel

    image: Any = nibabel.load(path)
    *sides, length = image.shape if len(image.shape) == 5 else (*image.shape, 1)
    _check_size(sides, length)
    vectors = np.asarray(image.dataobj)[:, :, 0, 0, :2].swapaxes(0, 1)
    sign = -1 if image.header["intent_code"] == _RAS_VECTORS else 1
    return ItkField(Affine(nifti_to_lps(image.header)[:2, [0, 1, 3]]), sign * vectors)


def _nrrd(path: Path) -> ItkField:
    import nrrd

    header = nrrd.read_header(str(path))
    length, *sides = header["sizes"].tolist()
    directions = np.array(header.get("space directions", [[0.0]]), float)
    _check_size(sides, length if np.isnan(directions[0]).all() else 1)
    vectors = nrrd.read(str(path))[0].reshape(length, *sides[:2]).T[..., :2]
    signs = np.array(_NRRD_SIGNS.get(header.get("space"), (1, 1)))
    origin = header.get("space origin", np.zeros(2))[:2]
    return ItkField(Affine.about((directions[1:3, :2] * signs).T, (0, 0), origin * signs), vectors)
