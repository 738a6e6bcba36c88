"""The transform that a user gives to start from: a matrix, or ITK's transform or field."""

import math
from functools import reduce
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from histowarp import numerics
from histowarp.files.tables.finding import find_table
from histowarp.files.text import unpacked_head
from histowarp.inputs.images import naming
from histowarp.inputs.itk_fields import FIELD_ENDINGS, ItkField, field_files, read_field
from histowarp.inputs.itk_transforms import TEXT_HEAD, Spline, read_transform
from histowarp.inputs.record import ImageRecord
from histowarp.values.arrays import Array, Points, box_of
from histowarp.values.errors import InputError
from histowarp.values.grid import Grid
from histowarp.values.paths import FilePath
from histowarp.values.transform import IDENTITY, Affine, Transform

_SAMPLES_A_KNOT = 16
_MOST_SAMPLES = 2048
_ROWS_AT_ONCE = 64
_SHORTFALL, _EXCESS = 0.05, 0.25
"""A field's edge may lie so far inside the image's, or outside it, as shares of the image."""


def load_start(given: FilePath | ArrayLike, fixed: ImageRecord, moving: ImageRecord) -> Transform:
    """Return the transform from the fixed world to the moving world."""
    if not isinstance(given, str | PathLike):
        return _from_matrix(np.asarray(given, float), "start", fixed, moving)
    path, name = Path(given), f"--start {given}"
    if path.name.lower().endswith(FIELD_ENDINGS):
        return _from_field(read_field(path), name, fixed, moving)
    with naming(path):
        head = unpacked_head(path)
    if path.suffix.lower() == ".mat" or TEXT_HEAD in head:
        return _from_parts(read_transform(path), name, fixed, moving)
    _refuse_known_kinds(head, name)
    return _from_matrix(_read_matrix(path), name, fixed, moving)


def start_files(given: FilePath | ArrayLike | None) -> list[Path]:
    return field_files(Path(given)) if isinstance(given, str | PathLike) else []


def _refuse_known_kinds(head: bytes, name: str) -> None:
    if head.startswith(b"\x89HDF"):
        raise InputError(f"{name} is HDF5, which is not read: write it as .tfm, or as a field")
    if b"(Transform " in head or b"(TransformParameters " in head or b"(BSpline" in head:
        raise InputError(
            f"{name} holds elastix's parameters: give the field that "
            "`transformix -def all -tp FILE -out FOLDER` writes from them"
        )


def _from_matrix(matrix: Array, name: str, fixed: ImageRecord, moving: ImageRecord) -> Affine:
    if matrix.shape not in ((2, 3), (3, 3)) or not np.isfinite(matrix).all():
        raise InputError(f"{name} must hold two or three rows of three numbers")
    if len(matrix) == 3 and not np.allclose(matrix[2], (0, 0, 1)):
        raise InputError(f"{name} must end in the row 0, 0, 1: it may be transposed")
    back = _not_flat(Affine(matrix), name).inverse()
    in_pixels = fixed.to_points.then(back).then(moving.to_points.inverse())
    return fixed.grid.to_pixels.then(in_pixels).then(moving.grid.to_world)


def _not_flat(affine: Affine, name: str) -> Affine:
    if affine.scale == 0 or np.linalg.cond(affine.linear) > 1e6:
        raise InputError(f"{name} flattens the image")
    return affine


def _from_parts(
    parts: list[Affine | Spline], name: str, fixed: ImageRecord, moving: ImageRecord
) -> Transform:
    affines = [part for part in parts if isinstance(part, Affine)]
    whole = _not_flat(reduce(lambda done, part: done.then(part), affines, IDENTITY), name)
    to_itk, from_itk = fixed.world_to_itk, moving.world_to_itk.inverse()
    if len(affines) == len(parts):
        return to_itk.then(whole).then(from_itk)
    # A run stores affines and fields, so a spline is sampled from the first pixel to the last.
    knots = max(max(part.coefficients.shape) for part in parts if isinstance(part, Spline))
    sides = np.array(fixed.grid.shape[::-1])
    counts = np.minimum(sides, min(_SAMPLES_A_KNOT * knots, _MOST_SAMPLES))
    nodes = Affine.about(np.diag((sides - 1) / (counts - 1)), (0, 0), (0, 0))
    nodes = nodes.then(fixed.grid.to_world).then(to_itk)
    points = nodes(Grid(counts[::-1]).points())
    vectors = reduce(lambda moved, part: part(moved), parts, points) - points
    field = ItkField(nodes, vectors.reshape(counts[1], counts[0], 2))
    return _as_transform(field, name, to_itk, from_itk, moving.grid)


def _from_field(field: ItkField, name: str, fixed: ImageRecord, moving: ImageRecord) -> Transform:
    to_itk, from_itk = fixed.world_to_itk, moving.world_to_itk.inverse()
    grid = Grid(field.vectors.shape[:2])
    is_bare = grid.shape == fixed.grid.shape and np.allclose(field.nodes.matrix, IDENTITY.matrix)
    if is_bare and not np.allclose(fixed.grid.to_world.then(to_itk).matrix, IDENTITY.matrix):
        # A script that worked on arrays gives no spacing, and counts both images in pixels.
        to_itk, from_itk = fixed.grid.to_pixels, moving.grid.to_world
    to_pixels = field.nodes.then(to_itk.inverse()).then(fixed.grid.to_pixels)
    covered, size = box_of(to_pixels(grid.corners)) + 0.5, np.array(fixed.grid.shape[::-1])
    beyond = np.array([-covered[0], covered[1] - size])
    slack = 2 * to_pixels.scale
    if ((beyond < -_SHORTFALL * size - slack) | (beyond > _EXCESS * size + slack)).any():
        (left, top), (right, bottom) = covered.round().astype(int).tolist()
        raise InputError(
            f"{name} does not lie on the fixed image: in the space that ITK gives that file, it "
            f"spans x from {left} to {right} and y from {top} to {bottom}, and the image has "
            f"{size[0]} x {size[1]} pixels. It may be of another image, level or pixel spacing"
        )
    return _as_transform(field, name, to_itk, from_itk, moving.grid)


def _as_transform(
    field: ItkField, name: str, to_itk: Affine, from_itk: Affine, moving: Grid
) -> Transform:
    """Split the field into small bends and an affine, which is exact between its nodes too.

    Only so can a field that turns or mirrors be inverted, and be continued past its edge.
    """
    grid = Grid(field.vectors.shape[:2])

    def targets(nodes: Points, vectors: Array) -> Points:
        return from_itk(field.nodes(nodes) + vectors.reshape(-1, 2))

    step = math.ceil(max(grid.shape) / 64)
    nodes = grid.every(step).points()
    places = targets(nodes, field.vectors[::step, ::step])
    # Nodes that are sent off the moving image, as for a lost piece, hardly count.
    is_shown = ((places >= moving.corners[0]) & (places <= moving.corners[2])).all(axis=1)
    affine = _not_flat(numerics.fit_affine(nodes, places, is_shown + 1e-6), name)
    bends = np.empty((*grid.shape, 2), np.float32)
    for top in range(0, grid.shape[0], _ROWS_AT_ONCE):
        rows = slice(top, min(top + _ROWS_AT_ONCE, grid.shape[0]))
        nodes = grid.crop((rows, slice(0, grid.shape[1]))).points()
        moved = affine.inverse()(targets(nodes, field.vectors[rows])) - nodes
        bends[rows] = moved.reshape(-1, grid.shape[1], 2)
    to_nodes = to_itk.then(field.nodes.inverse())
    return to_nodes.then(numerics.Field.from_vectors(grid, bends)).then(affine)


def _read_matrix(path: Path) -> Array:
    """Rows that do not begin with a number are a title or a header."""

    def begins(cells: list[str]) -> bool:
        return len(cells) == 3 and cells[0].strip()[:1] in tuple("+-−.0123456789")

    if (table := find_table(path, begins, has_header=False)) is None:
        raise InputError(
            f"--start {path} must hold rows of three numbers, with commas between them, or be "
            "ITK's transform (.tfm, .mat) or displacement field (.mha, .nii.gz, .nrrd)"
        )
    return next(table.blocks()).numbers(range(3))
