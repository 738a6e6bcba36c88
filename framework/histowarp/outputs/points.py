"""Carries files of points and annotations into the other image's frame."""

from pathlib import Path

from histowarp.files.output import new_file
from histowarp.files.points import Frame, read_points
from histowarp.inputs.images import FilePath
from histowarp.inputs.points import check_inside, is_geojson, units_to_pixels
from histowarp.pairs.result import Result, as_result, other_frame
from histowarp.values.errors import InputError


def carry_points(
    run: Result | FilePath,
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
    result = as_result(run)
    given, target = Path(points), Path(output)
    if is_geojson(given) != is_geojson(target):
        raise InputError(f"{target} keeps the format of {given}: give it the same ending")
    with new_file(target, overwrite=overwrite, inputs=[given, *result.own_files]) as path:
        carry = _annotations if is_geojson(given) else _table
        text, count = carry(result, given, to, point_units)
        path.write_text(text, "utf-8")
    return count


def _table(result: Result, path: Path, to: Frame, units: str) -> tuple[str, int]:
    origin = other_frame(to)
    file = read_points(path, origin)
    grid = getattr(result, origin).grid
    pixels = units_to_pixels(units, grid, origin)(file.points)
    check_inside(pixels, grid, str(path))
    carried = result.to_fixed(pixels) if to == "fixed" else result.to_moving(pixels)
    in_units = units_to_pixels(units, getattr(result, to).grid, to).inverse()
    return file.render(in_units(carried)), len(pixels)


def _annotations(result: Result, path: Path, to: Frame, units: str) -> tuple[str, int]:
    from histowarp.files.geojson import read_annotations

    if units.lower() != "px":
        raise InputError("GeoJSON is always in pixels, as QuPath writes it: drop --point-units")
    record = getattr(result, other_frame(to))
    annotations = read_annotations(path, record.viewer_origin)
    check_inside(annotations.points, record.grid, str(path))
    forward = result.pixel_transform
    if to == "fixed":
        carried = annotations.mapped(result.to_fixed, forward.inverse().detail)
    else:
        carried = annotations.mapped(result.to_moving, forward.detail)
    return carried.render(getattr(result, to).viewer_origin), len(carried.shapes)
