"""Brings users' masks into an image's world."""

from os import PathLike
from pathlib import Path

import numpy as np

from histowarp import numerics
from histowarp.composition.registry import Registry
from histowarp.inputs.images import ImageLike, grid_within, image_files, open_image
from histowarp.inputs.marks import holds_annotations, read_annotations
from histowarp.inputs.points import check_inside
from histowarp.inputs.record import ImageRecord
from histowarp.values.arrays import Array
from histowarp.values.errors import InputError
from histowarp.values.grid import Grid, Window
from histowarp.values.source import Channel, ImageInfo, ImageSource

_MASK_SIDE = 2048


def load_mask(
    given: ImageLike | None,
    record: ImageRecord,
    registry: Registry,
    option: str,
    *,
    may_be_empty: bool,
) -> "numerics.Scan | None":
    """Read polygons, or an image whose non-zero pixels mark the region."""
    if given is None:
        return None
    name = f"{option} {given}" if isinstance(given, str | PathLike) else option
    grid = record.grid.reduced(max(max(record.grid.shape) / _MASK_SIDE, 1))
    if holds_annotations(given, registry):
        from histowarp.numerics.shapes import rasterize

        annotations = read_annotations(Path(str(given)), record, registry)
        check_inside(annotations.points, record.grid, name)
        in_pixels = Grid(record.grid.shape).reduced(grid.spacing[0] / record.grid.spacing[0])
        inside = np.zeros(grid.shape, bool)
        for region in annotations.regions().values():
            inside |= rasterize(region, in_pixels)
    else:
        source = open_image(given, registry=registry)
        inside = _marked(source, grid_within(source, record.grid, name), grid)
    if not (inside.any() or may_be_empty):
        raise InputError(f"{name} marks no tissue")
    if inside.all() and may_be_empty:
        raise InputError(f"{name} excludes the whole image")
    return numerics.Scan.of(inside, grid)


def mask_files(given: ImageLike | None, registry: Registry) -> list[Path]:
    """Return every file that a mask consists of."""
    if not isinstance(given, str | PathLike):
        return []
    path = Path(given)
    return [path] if holds_annotations(path, registry) else image_files(path, registry)


def _marked(source: ImageSource, own: Grid, grid: Grid) -> Array:
    """Return the pixels that are not zero or, in a palette image that shows black, not black."""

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
