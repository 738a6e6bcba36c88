"""Brings users' points and masks into an image's world, and refuses those that cannot belong."""

from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from histowarp import numerics
from histowarp.composition.registry import Registry
from histowarp.files.points import Frame, read_points
from histowarp.inputs.images import FilePath, ImageLike, open_image
from histowarp.runs.record import Input
from histowarp.values.arrays import Array, Points, as_points
from histowarp.values.errors import InputError
from histowarp.values.grid import Grid, Window
from histowarp.values.landmarks import Landmarks
from histowarp.values.length import MICROMETRES_PER
from histowarp.values.source import Channel, ImageInfo, ImageSource
from histowarp.values.transform import IDENTITY, Affine

PointsLike: TypeAlias = FilePath | ArrayLike

_MASK_SIDE = 2048
_HINT = "they may belong to another image, pyramid level or unit (see --point-units)"


def is_geojson(given: object) -> bool:
    return isinstance(given, str | PathLike) and Path(given).suffix.lower() in (".geojson", ".json")


def units_to_pixels(units: str, grid: Grid, frame: Frame) -> Affine:
    if units.lower() == "px":
        return IDENTITY
    if units.lower() not in MICROMETRES_PER:
        raise InputError(f"--point-units must be px, um or mm, not {units!r}")
    if not grid.calibrated:
        raise InputError(f"points in {units} need the {frame} image's pixel size, which is unknown")
    return Affine(np.diag([*(MICROMETRES_PER[units.lower()] / np.array(grid.spacing)), 1]))


def check_inside(pixels: Points, grid: Grid, name: str) -> None:
    if not np.isfinite(pixels).all():
        raise InputError(f"{name} holds NaN or infinity")
    beyond = (np.abs(pixels / grid.shape[::-1] - 0.5) - 0.5).max(axis=1, initial=0)
    if len(beyond) and (beyond.max() > 1 or (beyond > 0.1).mean() > 0.25):
        x, y = pixels[beyond.argmax()]
        raise InputError(
            f"the points of {name} lie far outside their image of {grid.shape[1]} x "
            f"{grid.shape[0]} pixels, as ({x:.0f}, {y:.0f}) does: {_HINT}"
        )


def load_points(
    given: PointsLike, record: Input, frame: Frame, units: str, what: str
) -> tuple[Points, tuple[str, ...]]:
    """Return world points and their groups."""
    name = f"the {frame} {what}"
    to_pixels = units_to_pixels(units, record.grid, frame)
    if not isinstance(given, str | PathLike):
        pixels = to_pixels(as_points(given))
        groups = ("",) * len(pixels)
    elif is_geojson(given):
        from histowarp.files.geojson import read_annotations

        name = str(given)
        pixels = read_annotations(Path(given), record.viewer_origin).points
        groups = ("",) * len(pixels)
    else:
        name = str(given)
        file = read_points(Path(given), frame)
        pixels = to_pixels(file.points[file.paired])
        groups = tuple(np.array(file.groups)[file.paired].tolist())
    if len(pixels) == 0:
        raise InputError(f"{name} holds no points")
    check_inside(pixels, record.grid, name)
    if len(pixels) >= 3 and (pixels < 0.08 * np.array(record.grid.shape[::-1])).all():
        raise InputError(f"the points of {name} are huddled at their image's origin: {_HINT}")
    return record.grid.to_world(pixels), groups


def load_point_pairs(
    what: str,
    given: tuple[PointsLike | None, PointsLike | None],
    records: tuple[Input, Input],
    units: str,
) -> Landmarks | None:
    if given[0] is None and given[1] is None:
        return None
    if given[0] is None or given[1] is None:
        raise InputError(f"--fixed-{what} and --moving-{what} are paired: give both")
    fixed, groups = load_points(given[0], records[0], "fixed", units, what)
    moving, others = load_points(given[1], records[1], "moving", units, what)
    if len(fixed) != len(moving):
        names = [f" ({g})" if isinstance(g, str | PathLike) else "" for g in given]
        raise InputError(
            f"there are {len(fixed)} fixed {what}{names[0]} but {len(moving)} moving {what}"
            f"{names[1]}; they are paired by row, so the counts must be equal"
        )
    return Landmarks(fixed, moving, groups if any(groups) else others)


def same_extent(source: ImageSource, grid: Grid, name: str) -> Grid:
    """Return the grid of an image that shows what `grid` shows, at any size."""
    (rows, columns), (height, width) = source.info.shape, grid.shape
    if (rows, columns) == (height, width):
        return grid
    slack = 0.005 + 1.5 / min(rows, columns, height, width)
    if grid.calibrated and (size := source.info.pixel_size):
        extent = np.multiply(size, (columns, rows))
        if np.abs(np.log(extent / grid.extent)).max() > slack:
            own, wanted = (
                "{:.4g} x {:.4g} mm".format(*np.divide(e, 1000)) for e in (extent, grid.extent)
            )
            raise InputError(
                f"{name} covers {own} by its own pixel size, and its image {wanted}: "
                "it is a crop, or its pixel size is wrong"
            )
        return Grid((rows, columns), size, grid.corners[0] + np.divide(size, 2), grid.unit)
    # Its pixels are shaped like the image's own, or they are square, as `warp` writes them.
    aspects = np.array([width / height, grid.extent[0] / grid.extent[1]])
    if np.abs(np.log(aspects * rows / columns)).min() > slack:
        raise InputError(
            f"{name} has {columns} x {rows} pixels, which is not the shape of its image, "
            f"{width} x {height}, at any size"
        )
    return grid.with_shape((rows, columns))


def load_mask(
    given: ImageLike | None, record: Input, registry: Registry, option: str, *, may_be_empty: bool
) -> "numerics.Scan | None":
    """Read polygons, or an image whose non-zero pixels mark the region."""
    if given is None:
        return None
    name = f"{option} {given}" if isinstance(given, str | PathLike) else option
    grid = record.grid.reduced(max(max(record.grid.shape) / _MASK_SIDE, 1))
    if is_geojson(given):
        from histowarp.files.geojson import rasterize, read_annotations

        annotations = read_annotations(Path(str(given)), record.viewer_origin)
        check_inside(annotations.points, record.grid, name)
        in_pixels = Grid(record.grid.shape).reduced(grid.spacing[0] / record.grid.spacing[0])
        inside = np.zeros(grid.shape, bool)
        for region in annotations.regions().values():
            inside |= rasterize(region, in_pixels)
    else:
        source = open_image(given, registry=registry)
        inside = _marked(source, same_extent(source, record.grid, name), grid)
    if not (inside.any() or may_be_empty):
        raise InputError(f"{name} marks no tissue")
    if inside.all() and may_be_empty:
        raise InputError(f"{name} excludes the whole image")
    return numerics.Scan.of(inside, grid)


def _marked(source: ImageSource, own: Grid, grid: Grid) -> Array:
    """Stored values decide, but where a palette image uses black, that is the outside."""

    def non_zero(as_shown: bool) -> Array:
        return np.asarray(
            numerics.Scan(_NonZero(source, as_shown), own).on(grid, fill=255 * as_shown)[..., 0]
            > 127
        )

    palette = source.read_labels((slice(0, 1), slice(0, 1))).shape[2] < len(source.info.channels)
    return shown if palette and not (shown := non_zero(True)).all() else non_zero(False)


class _NonZero(ImageSource):
    def __init__(self, source: ImageSource, as_shown: bool) -> None:
        self._source, self._as_shown = source, as_shown
        levels = source.info.levels[:1]
        self.info = ImageInfo(levels=levels, dtype=np.dtype(np.uint8), channels=(Channel(),))

    def read(self, level: int, window: Window) -> Array:
        pixels = (
            self._source.read(0, window) if self._as_shown else self._source.read_labels(window)
        )
        noise = 24 if self._source.info.lossy else 0  # JPEG rings around a mask's edge.
        return np.asarray((pixels > noise).any(axis=2, keepdims=True) * np.uint8(255))
