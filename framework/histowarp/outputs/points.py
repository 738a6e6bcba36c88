"""Carries files of points and annotations into the other image's frame."""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from histowarp import numerics
from histowarp.composition.choosing import writer_for
from histowarp.files.output import new_file
from histowarp.inputs.marks import format_of, read_annotations, read_points
from histowarp.inputs.points import check_inside, units_to_pixels
from histowarp.interfaces.component import blaming
from histowarp.interfaces.mark_formats import AnnotationFormat, PointFormat
from histowarp.runs.opened import NoPlaceWarning, OpenRun, RunLike, open_run
from histowarp.values.arrays import placed
from histowarp.values.errors import InputError
from histowarp.values.frames import Frame, other_frame
from histowarp.values.marks import Annotations
from histowarp.values.paths import FilePath


def carry_points(
    run: RunLike,
    points: FilePath,
    output: FilePath,
    *,
    to: Frame = "fixed",
    point_units: str = "px",
    uncertainty: bool = False,
    writer: Any = None,
    overwrite: bool = False,
) -> int:
    """Write a copy of a file of points or annotations, with its coordinates in the frame `to`.

    Returns the number of points or shapes. Every other column and property is kept. A point file
    keeps its format. Annotations take that of the output's ending, or of `writer`.
    `uncertainty` adds a column of radii, in `point_units`.

    A row without a place keeps empty coordinates. Shapes without one go, unchanged, to a second
    file whose name ends in `-unplaced`.
    """
    run = open_run(run)
    given, target = Path(points), Path(output)
    reader = format_of(given, run.registry)
    new = partial(new_file, overwrite=overwrite, inputs=[given, *run.own_files])
    with new(target) as path:
        if isinstance(reader, PointFormat):
            _check_kept_format(run, given, target, writer)
            return _carry_table(run, reader, given, path, to, point_units, uncertainty)
        if point_units.lower() != "px":
            raise InputError("annotations are always in pixels: drop --point-units")
        if uncertainty:
            raise InputError("--uncertainty adds a column to a table of points, not to annotations")
        chosen = writer_for(AnnotationFormat, target, run.registry, writer)
        record = getattr(run, other_frame(to))
        moved, left = _carry_shapes(run, given, to, keep_original=type(chosen) is type(reader))
        with blaming(chosen, passing=(OSError,)):
            chosen.write(path, moved, getattr(run, to).viewer_origin)
            if lost := _count(left):
                with new(second := _unplaced_name(target, chosen)) as other:
                    chosen.write(other, left, record.viewer_origin)
                message = f"{lost} shapes lie on tissue that has no place in the other image"
                warnings.warn(f"{message}; they are, unchanged, in {second}", NoPlaceWarning, 2)
        return _count(moved)


def carry_annotations(
    run: OpenRun, annotations: Annotations, to: Frame
) -> tuple[Annotations, Annotations]:
    """Return the shapes in the frame `to`, and those without a place as they were."""
    from histowarp.numerics.shapes import carried

    forward = run.pixel_transform
    return carried(annotations, forward.inverse() if to == "fixed" else forward)


def _count(annotations: Annotations) -> int:
    return sum(shape is not None for shape in annotations.shapes)


def _unplaced_name(target: Path, writer: AnnotationFormat) -> Path:
    length = max(len(ending) for ending in writer.endings if target.name.lower().endswith(ending))
    return target.with_name(f"{target.name[:-length]}-unplaced{target.name[-length:]}")


def _check_kept_format(run: OpenRun, given: Path, target: Path, writer: Any) -> None:
    endings = tuple(end for cls in run.registry.all_of(AnnotationFormat) for end in cls.endings)
    if writer or (target.name.lower().endswith(endings) and target.suffix != given.suffix):
        raise InputError(f"{target} keeps the format of {given}: give it the same ending")


def _carry_table(
    run: OpenRun,
    reader: PointFormat,
    given: Path,
    path: Path,
    to: Frame,
    units: str,
    uncertainty: bool,
) -> int:
    origin = other_frame(to)
    file = read_points(given, origin, run.registry)
    grid = getattr(run, origin).grid
    pixels = units_to_pixels(units, grid, origin)(file.points)
    known = placed(pixels)
    check_inside(pixels[known], grid, str(given))
    radii = run.uncertainty(pixels, to) if uncertainty else None
    pixels[known] = (run.to_fixed if to == "fixed" else run.to_moving)(pixels[known])
    in_units = units_to_pixels(units, getattr(run, to).grid, to).inverse()
    more = {} if radii is None else {"uncertainty": np.round(radii * in_units.scale, 6)}
    with blaming(reader, passing=(OSError,)):
        reader.write(path, attrs.evolve(file, points=in_units(pixels)), more)
    return int(placed(pixels).sum())


def _carry_shapes(
    run: OpenRun, given: Path, to: Frame, *, keep_original: bool
) -> tuple[Annotations, Annotations]:
    record = getattr(run, other_frame(to))
    annotations = read_annotations(given, record.viewer_origin, run.registry)
    check_inside(annotations.points, record.grid, str(given))
    if to == "fixed" and numerics.area_ratios(run.transform, run.grid.fitted(512)).min() <= 0:
        run.to_fixed(annotations.points)  # For its warning of the vertices that lie in a fold.
    if not keep_original:
        annotations = attrs.evolve(annotations, original=None)
    return carry_annotations(run, annotations, to)
