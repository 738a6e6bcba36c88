"""Reads ITK's transform files: text, as in .tfm, and the .mat that ANTs writes.

They map points of the fixed image's ITK space to the moving image's.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import attrs
import numpy as np

from histowarp.files.text import read_text
from histowarp.inputs.images import naming
from histowarp.values.arrays import Array, Points
from histowarp.values.errors import InputError
from histowarp.values.transform import IDENTITY, Affine, rotation

TEXT_HEAD = b"#Insight Transform File"

_MAX_BYTES = 64 * 2**20
_WRITE_A_FIELD = "write it as a displacement field"
_MATRICES = "AffineTransform", "MatrixOffsetTransformBase"


@attrs.frozen(eq=False)
class Spline:
    """Displaces points by a B-spline of this `order`, and leaves those outside its grid alone.

    `coefficients` is (2, rows, columns), and `nodes` takes a (column, row) to its place.
    """

    nodes: Affine
    coefficients: Array
    order: int

    def __call__(self, points: Points) -> Points:
        from scipy import ndimage

        places = self.nodes.inverse()(points)
        # A cubic spline needs a node on each side. A field reaches to its pixels' outer edges.
        margin = (1.0 if self.order == 3 else -0.5) - 1e-9
        last = np.array(self.coefficients.shape[:0:-1]) - 1
        inside = ((places >= margin) & (places <= last - margin)).all(axis=1, keepdims=True)
        vectors = [
            ndimage.map_coordinates(
                plane, places.T[::-1], order=self.order, mode="nearest", prefilter=False
            )
            for plane in self.coefficients
        ]
        return np.asarray(points + inside * np.transpose(vectors))


def read_transform(path: Path) -> list[Affine | Spline]:
    """Return the parts in the order in which a point passes them."""
    with naming(path):
        entries = list(_from_matlab(path) if path.suffix.lower() == ".mat" else _from_text(path))
        if entries and entries[0][0].startswith("CompositeTransform"):
            entries = entries[:0:-1]  # ITK applies the last one first.
        elif len(entries) > 1:
            raise InputError(f"it lists {len(entries)} transforms: write one CompositeTransform")
        if not entries:
            raise InputError("it holds no ITK transform")
        return [_part(*entry) for entry in entries]


def _from_text(path: Path) -> Iterator[tuple[str, Array, Array]]:
    for entry in re.split(r"(?m)^Transform:", read_text(path, _MAX_BYTES))[1:]:
        name, *lines = entry.splitlines()
        values = {key.strip(): text for key, _, text in (line.partition(":") for line in lines)}
        free, fixed = (values.get(key, "").split() for key in ("Parameters", "FixedParameters"))
        yield name.strip(), np.array(free, float), np.array(fixed, float)


def _from_matlab(path: Path) -> Iterator[tuple[str, Array, Array]]:
    from scipy.io import loadmat

    arrays = loadmat(str(path))
    for name in arrays if "fixed" in arrays else ():
        if "Transform" in name:
            yield name, arrays[name].ravel().astype(float), arrays["fixed"].ravel().astype(float)


def _part(name: str, free: Array, fixed: Array) -> Affine | Spline:
    kind = name.partition("_")[0]
    if not (np.isfinite(free).all() and np.isfinite(fixed).all()):
        raise InputError("it holds NaN or infinity")
    if kind in _MATRICES and name.endswith("_3_3"):
        return _flattened(free, fixed)
    if not name.endswith("_2_2"):
        raise InputError(f"{name} is not a 2-D transform")
    if kind in ("BSplineTransform", "DisplacementFieldTransform"):
        return _spline(free, fixed, is_field=kind != "BSplineTransform")
    match kind, free.tolist():
        case "IdentityTransform", []:
            return IDENTITY
        case "TranslationTransform", [x, y]:
            return Affine.about(np.eye(2), (0, 0), (x, y))
        case "ScaleTransform", [across, down]:
            linear, x, y = np.diag([across, down]), 0, 0
        case "Euler2DTransform" | "Rigid2DTransform", [angle, x, y]:
            linear = rotation(angle)
        case "Similarity2DTransform", [scale, angle, x, y]:
            linear = scale * rotation(angle)
        case _, [a, b, c, d, x, y] if kind in _MATRICES:
            linear = np.array([[a, b], [c, d]])
        case _:
            raise InputError(f"its {kind} of {len(free)} numbers is not known: {_WRITE_A_FIELD}")
    centre = fixed if len(fixed) else np.zeros(2)
    return Affine.about(linear, centre, np.add(centre, (x, y)))


def _flattened(free: Array, fixed: Array) -> Affine:
    """Slicer writes a 3-D affine for 2-D images too, which lie at z = 0."""
    linear, centre = free[:9].reshape(3, 3), fixed if len(fixed) else np.zeros(3)
    if np.abs(linear[2, :2]).max() > 1e-6:
        raise InputError("its 3-D affine tilts the image out of its plane")
    return Affine.about(linear[:2, :2], (0, 0), (centre + free[9:] - linear @ centre)[:2])


def _spline(free: Array, fixed: Array, *, is_field: bool) -> Spline:
    (columns, rows), origin, spacing = fixed[:2].astype(int), fixed[2:4], fixed[4:6]
    nodes = Affine.about(fixed[6:].reshape(2, 2) * spacing, (0, 0), origin)
    if nodes.scale == 0:
        raise InputError("its grid has no extent")
    if is_field:
        return Spline(nodes, np.moveaxis(free.reshape(rows, columns, 2), 2, 0), 1)
    return Spline(nodes, free.reshape(2, rows, columns), 3)
