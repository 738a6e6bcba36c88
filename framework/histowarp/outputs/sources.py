"""Lazy images that are made from others. `warp`, `merge` and `Result.warped` all read these."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from histowarp import numerics
from histowarp.interfaces.formats import Layout
from histowarp.numerics.resampler import LONGEST_STEP
from histowarp.outputs.canvas import Canvas
from histowarp.values.arrays import Array
from histowarp.values.grid import Grid, Window
from histowarp.values.source import Channel, ImageInfo, ImageSource
from histowarp.values.transform import Transform

_GLASS = 0.5
"""Glass is brighter than this share of white, in every colour."""
_STAINED = 90
"""Stained tissue is mostly brighter than this, of 255."""
_DENSE = 60
"""Packed nuclei are brighter than this, of 255."""
_CLEAR = 200
"""The gaps between packed nuclei are brighter than this, of 255."""
_PART = 512


def glass_of(scan: "numerics.Scan") -> Array | None:
    """Return the colour of the glass in a brightfield image, and None for any other."""
    info = scan.source.info
    if not (info.rgb or (info.dtype == np.uint8 and info.channels == (Channel(),))):
        return None
    scan = scan.with_overview()
    background, sample = scan.background(), scan.on(scan.grid.with_shape((48, 48)))
    white = 255 if info.dtype == np.uint8 else np.nanmax(sample)
    lightest = background.mean() >= np.nanmedian(sample.mean(axis=2)) - 0.05 * white
    if lightest and background.min() > _GLASS * white:
        return background
    # A field that stained tissue fills shows no glass, but is far brighter than fluorescence.
    dark, median, clearest = np.percentile(sample.mean(axis=2), [10, 50, 99])
    dense = dark > _DENSE and median > _STAINED and clearest > _CLEAR
    filled = info.rgb and info.dtype == np.uint8 and (dark > _STAINED or dense)
    return np.full(3, 255, np.uint8) if filled else None


def fill_of(scan: "numerics.Scan") -> Array:
    """Return what stands where an image has no data: glass, or else no signal."""
    info, glass = scan.source.info, glass_of(scan)
    return np.zeros(len(info.channels), info.dtype) if glass is None else glass


class Warped(ImageSource):
    """A scan on a canvas, interpolated once. `transform` maps the canvas's world to the scan's."""

    def __init__(
        self, scan: "numerics.Scan", transform: Transform, canvas: Canvas, *, labels: bool = False
    ) -> None:
        self.scan, self.canvas, self.labels = scan, canvas, labels
        self.transform = transform
        self._resamplers: dict[int, numerics.Resampler] = {}
        self._overview: numerics.Scan | None = None
        info = scan.source.info
        dtype, channels = info.dtype, info.channels
        if labels:
            sample = scan.source.read_labels((slice(0, 1), slice(0, 1)))
            dtype = sample.dtype
            channels = channels if sample.shape[2] == len(channels) else (Channel(),)
        self.glass = None if labels else glass_of(scan)
        self.fill = np.zeros(len(channels), dtype) if self.glass is None else self.glass
        self.info = ImageInfo(
            levels=tuple(Layout(grid=Grid(canvas.grid.shape), dtype=dtype, channels=()).levels),
            dtype=dtype,
            channels=channels,
            lossy=info.lossy,
            pixel_size=canvas.stated.spacing if canvas.stated.calibrated else None,
            pixel_size_source="the warp",
            place=canvas.place,
            icc_profile=info.icc_profile,
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_resamplers": {}, "_overview": None}

    def read(self, level: int, window: Window) -> Array:
        return self.read_covered(level, window)[0]

    def read_covered(self, level: int, window: Window) -> tuple[Array, Array]:
        """Return the pixels, and where they are data and not `fill`.

        They are resampled on one lattice, so that a pixel is the same in any window.
        """
        rows, columns = window
        top, left = (side.start - side.start % LONGEST_STEP for side in window)
        outer, resampler = Grid((rows.stop - top, columns.stop - left)), self._resampler(level)

        def part(tile: Window) -> tuple[Array, Array]:
            down, across = (
                slice(at + side.start, at + side.stop)
                for at, side in zip((top, left), tile, strict=True)
            )
            return resampler((down, across))

        tiles = list(outer.tiles(_PART))
        if len(tiles) == 1:
            pixels, covered = part(tiles[0])
        else:
            pixels = np.empty((*outer.shape, len(self.fill)), self.info.dtype)
            covered = np.empty(outer.shape, bool)

            def paste(tile: Window) -> None:
                pixels[tile], covered[tile] = part(tile)

            numerics.parallel_map(paste, tiles)
        asked = slice(rows.start - top, None), slice(columns.start - left, None)
        return pixels[asked], covered[asked]

    def coverage(self) -> "Warped":
        """Return an image that is 255 where this one has data."""
        full = numerics.Scan(_Full(self.scan.source.info), self.scan.grid)
        return Warped(full, self.transform, self.canvas, labels=self.labels)

    def _resampler(self, level: int) -> "numerics.Resampler":
        if level not in self._resamplers:
            if level and self._overview is None:
                self._overview = self.scan.with_overview()
            scan = self._overview if level and self._overview else self.scan
            grid = self.canvas.grid.reduced(2**level) if level else self.canvas.grid
            self._resamplers[level] = scan.resampler(
                grid, self.transform, fill=self.fill, labels=self.labels
            )
        return self._resamplers[level]


class _Full(ImageSource):
    def __init__(self, like: ImageInfo) -> None:
        self.info = attrs.evolve(like, dtype=np.dtype(np.uint8), channels=(Channel("data"),))

    def read(self, level: int, window: Window) -> Array:
        return np.full((*(side.stop - side.start for side in window), 1), 255, np.uint8)


class Merged(ImageSource):
    """Some channels of each of several images on one canvas, in a type that holds them all."""

    def __init__(
        self, parts: Sequence[tuple[ImageSource, list[int]]], channels: tuple[Channel, ...]
    ) -> None:
        self._parts = [(source, chosen) for source, chosen in parts if chosen]
        dtype = np.result_type(*(source.info.dtype for source, _ in self._parts))
        first = parts[0][0].info
        profile = first.icc_profile if channels == first.channels else None
        self.info = attrs.evolve(
            first, dtype=dtype, channels=channels, lossy=False, icc_profile=profile
        )

    def read(self, level: int, window: Window) -> Array:
        def read(source: ImageSource, chosen: list[int]) -> Array:
            own = source.read(level, window)
            return own if chosen == list(range(own.shape[2])) else own.take(chosen, axis=2)

        parts = [read(*part) for part in self._parts]
        if len(parts) == 1:
            return parts[0]
        return np.concatenate(parts, axis=2, dtype=self.info.dtype)
