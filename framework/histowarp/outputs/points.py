"""Carries files of points and annotations into the other image's frame."""

from pathlib import Path
from typing import Any

import attrs

from histowarp.composition.choosing import writer_for
from histowarp.files.output import new_file
from histowarp.inputs.marks import format_of, read_annotations, read_points
from histowarp.inputs.points import check_inside, units_to_pixels
from histowarp.interfaces.component import blaming
from histowarp.interfaces.mark_formats import AnnotationFormat, MarkFormat, PointFormat
from histowarp.runs.opened import OpenRun, RunLike, open_run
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
    writer: Any = None,
    overwrite: bool = False,
) -> int:
    """Write a copy of a file of points or annotations, with its coordinates in the frame `to`.

    Returns the number of points or shapes. Every other column and property is kept. A point file
    keeps its format. Annotations take that of the output's ending, or of `writer`.
    """
    run = open_run(run)
    given, target = Path(points), Path(output)
    reader = format_of(given, run.registry)
    with new_file(target, overwrite=overwrite, inputs=[given, *run.own_files]) as path:
        if isinstance(reader, PointFormat):
            _check_kept_format(run, given, target, writer)
            return _carry_table(run, reader, given, path, to, point_units)
        if point_units.lower() != "px":
            raise InputError("annotations are always in pixels: drop --point-units")
        chosen = writer_for(AnnotationFormat, target, run.registry, writer)
        return _carry_shapes(run, reader, chosen, given, path, to)


def carry_annotations(run: OpenRun, annotations: Annotations, to: Frame) -> Annotations:
    from histowarp.numerics.shapes import carried

    if to == "fixed":
        return carried(annotations, run.to_fixed, run.pixel_transform.inverse().detail)
    return carried(annotations, run.to_moving, run.pixel_transform.detail)


def _check_kept_format(run: OpenRun, given: Path, target: Path, writer: Any) -> None:
    endings = tuple(end for cls in run.registry.all_of(AnnotationFormat) for end in cls.endings)
    if writer or (target.name.lower().endswith(endings) and target.suffix != given.suffix):
        raise InputError(f"{target} keeps the format of {given}: give it the same ending")


def _carry_table(
    run: OpenRun, reader: PointFormat, given: Path, path: Path, to: Frame, units: str
) -> int:
    origin = other_frame(to)
    file = read_points(given, origin, run.registry)
    grid = getattr(run, origin).grid
    pixels = units_to_pixels(units, grid, origin)(file.points)
    known = placed(pixels)
    check_inside(pixels[known], grid, str(given))
    pixels[known] = (run.to_fixed if to == "fixed" else run.to_moving)(pixels[known])
    in_units = units_to_pixels(units, getattr(run, to).grid, to).inverse()
    with blaming(reader, passing=(OSError,)):
        reader.write(path, attrs.evolve(file, points=in_units(pixels)), {})
    return int(placed(pixels).sum())


def _carry_shapes(
    run: OpenRun, reader: MarkFormat, writer: AnnotationFormat, given: Path, path: Path, to: Frame
) -> int:
    record = getattr(run, other_frame(to))
    annotations = read_annotations(given, record.viewer_origin, run.registry)
    check_inside(annotations.points, record.grid, str(given))
    if type(writer) is not type(reader):
        annotations = attrs.evolve(annotations, original=None)
    with blaming(writer, passing=(OSError,)):
        writer.write(path, carry_annotations(run, annotations, to), getattr(run, to).viewer_origin)
    return len(annotations.shapes)
