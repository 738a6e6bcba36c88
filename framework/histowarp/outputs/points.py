"""Carries files of points and annotations into the other image's frame."""

from pathlib import Path

from histowarp.files.output import new_file
from histowarp.files.points import read_points
from histowarp.inputs.points import check_inside, is_geojson, units_to_pixels
from histowarp.runs.opened import OpenRun, RunLike, open_run
from histowarp.values.errors import InputError
from histowarp.values.frames import Frame, other_frame
from histowarp.values.paths import FilePath


def carry_points(
    run: RunLike,
    points: FilePath,
    output: FilePath,
    *,
    to: Frame = "fixed",
    point_units: str = "px",
    overwrite: bool = False,
) -> int:
    """Write a copy of a point file or of GeoJSON with its coordinates in the frame `to`.

    Returns the number of points or shapes. Every other column and property is kept.
    """
    run = open_run(run)
    given, target = Path(points), Path(output)
    if is_geojson(given) != is_geojson(target):
        raise InputError(f"{target} keeps the format of {given}: give it the same ending")
    with new_file(target, overwrite=overwrite, inputs=[given, *run.own_files]) as path:
        carry = _annotations if is_geojson(given) else _table
        text, count = carry(run, given, to, point_units)
        path.write_text(text, "utf-8")
    return count


def _table(run: OpenRun, path: Path, to: Frame, units: str) -> tuple[str, int]:
    origin = other_frame(to)
    file = read_points(path, origin)
    grid = getattr(run, origin).grid
    pixels = units_to_pixels(units, grid, origin)(file.points)
    check_inside(pixels, grid, str(path))
    carried = run.to_fixed(pixels) if to == "fixed" else run.to_moving(pixels)
    in_units = units_to_pixels(units, getattr(run, to).grid, to).inverse()
    return file.render(in_units(carried)), len(pixels)


def _annotations(run: OpenRun, path: Path, to: Frame, units: str) -> tuple[str, int]:
    from histowarp.files.geojson import read_annotations

    if units.lower() != "px":
        raise InputError("GeoJSON is always in pixels, as QuPath writes it: drop --point-units")
    record = getattr(run, other_frame(to))
    annotations = read_annotations(path, record.viewer_origin)
    check_inside(annotations.points, record.grid, str(path))
    forward = run.pixel_transform
    if to == "fixed":
        carried = annotations.mapped(run.to_fixed, forward.inverse().detail)
    else:
        carried = annotations.mapped(run.to_moving, forward.detail)
    return carried.render(getattr(run, to).viewer_origin), len(carried.shapes)
