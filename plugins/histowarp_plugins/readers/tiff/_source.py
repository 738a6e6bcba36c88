"""Chooses a TIFF's scene and plane, and shows its samples as a viewer does."""

import math
import weakref
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from histowarp.plugin import RGB, Array, ImageInfo, ImageSource, InputError, Selection, Window
from histowarp_plugins.readers._common import (
    brightest,
    level_grids,
    oriented,
    over_white,
    zero_where_transparent,
)
from histowarp_plugins.readers.tiff._metadata import channels_of, pixel_size_of
from histowarp_plugins.readers.tiff._pages import PageReader

_NOT_TISSUE = {"label", "macro", "thumbnail", "overview", "map", "label image", "macro image"}
_LOSSY = {"JPEG", "OJPEG", "JPEG_LOSSY", "APERIO_JP2000_YCBC", "APERIO_JP2000_RGB"}
_COLOUR = {PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.PALETTE, PHOTOMETRIC.SEPARATED}


def open_tiff(path: Path, selection: Selection) -> ImageSource:
    file = tifffile.TiffFile(path)
    try:
        source = _TiffSource(file, selection)
    except BaseException:
        file.close()
        raise
    weakref.finalize(source, file.close)
    return oriented(source, int(source.first.tags.valueof("Orientation", 1)))


def _scenes(file: Any) -> list[Any]:
    named = [s for s in file.series if (s.name or "").casefold() not in _NOT_TISSUE]
    full = [s for s in named if not s.keyframe.is_reduced] or named or list(file.series)
    if not full:
        raise InputError("it holds no image; it may be truncated")
    # In a file without names, a smaller copy of the picture is a preview, not a scene.
    largest = max(full, key=lambda s: s.keyframe.imagewidth).keyframe

    def is_preview(page: Any) -> bool:
        ratio = page.imagewidth / largest.imagewidth
        return bool(ratio < 0.8 and abs(page.imagelength - ratio * largest.imagelength) < 2)

    return [s for s in full if s.kind == "ome" or not is_preview(s.keyframe)]


def _plane_pages(series: Any, selection: Selection) -> list[Any]:
    """Return the chosen plane's pages, one for each channel that has a page to itself."""
    leading = {a: n for a, n in zip(series.axes, series.shape, strict=True) if a not in "YXS"}
    if series.keyframe.samplesperpixel > 1 and "S" not in series.axes:
        leading.pop("C" if "C" in leading else next(reversed(leading)), None)
    numbers = np.arange(math.prod(leading.values())).reshape(tuple(leading.values()))
    by_plane = np.moveaxis(numbers, list(leading).index("C"), -1) if "C" in leading else numbers
    by_plane = by_plane.reshape(-1, leading.get("C", 1))
    chosen = by_plane[selection.index("plane", len(by_plane))]
    pages = [series.pages[n] if n < len(series.pages) else None for n in chosen.tolist()]
    if any(page is None for page in pages):
        raise InputError("a plane that it declares is missing: it is truncated, or one of a set")
    return pages


class _TiffSource(ImageSource):
    def __init__(self, file: Any, selection: Selection) -> None:
        scenes = _scenes(file)
        sizes = ", ".join(f"{s.keyframe.imagewidth} x {s.keyframe.imagelength}" for s in scenes[:8])
        series = scenes[selection.index("scene", len(scenes), f" ({sizes})")]
        self.first = first = series.keyframe
        pages = [_plane_pages(level, selection) for level in series.levels]
        self._coloured = len(pages[0]) == 1 and first.photometric in _COLOUR
        extras = tuple(first.extrasamples)
        self._alpha = extras[0] if len(extras) == 1 else EXTRASAMPLE.UNSPECIFIED
        count = len(pages[0]) * (first.samplesperpixel - bool(self._alpha))
        palette = first.photometric == PHOTOMETRIC.PALETTE and self._coloured
        dtype = np.dtype(np.uint8 if palette or first.dtype == bool else first.dtype)
        size, size_source = pixel_size_of(file, series)
        self.info = ImageInfo(
            levels=level_grids(
                [(s.keyframe.imagelength, s.keyframe.imagewidth) for s in series.levels]
            ),
            dtype=np.dtype(np.float32) if dtype == np.float16 else dtype.newbyteorder("="),
            channels=RGB if self._coloured else channels_of(file, series, pages[0], count),
            lossy=getattr(first.compression, "name", "") in _LOSSY,
            pixel_size=size,
            pixel_size_source=size_source,
        )
        self._reader = PageReader(pages)

    def read_labels(self, window: Window) -> Array:
        kind = self.first.photometric
        transparent = self._alpha != EXTRASAMPLE.UNSPECIFIED
        if kind not in (PHOTOMETRIC.PALETTE, PHOTOMETRIC.MINISWHITE) and not transparent:
            return self.read(0, window)
        pixels = self._reader.read(0, window)
        pixels = pixels * np.uint8(255) if pixels.dtype == bool else pixels
        return zero_where_transparent(pixels) if transparent else pixels

    def read(self, level: int, window: Window) -> Array:
        pixels = self._reader.read(level, window)
        kind = self.first.photometric
        if pixels.dtype == bool:
            pixels = pixels * np.uint8(255)
        if self._coloured and kind == PHOTOMETRIC.PALETTE:
            colours = self.first.colormap.T
            pixels = (colours >> 8 if colours.max() > 255 else colours)[pixels[..., 0]]
        elif self._coloured and kind == PHOTOMETRIC.SEPARATED:
            paper = brightest(pixels) - pixels[..., :4].astype(np.float32)
            pixels = np.rint(paper[..., :3] * paper[..., 3:] / brightest(pixels))
        elif kind == PHOTOMETRIC.YCBCR and not self.info.lossy:
            luma, blue, red = np.moveaxis(pixels - np.array([0, 128, 128], "f4"), -1, 0)
            mixed = luma + 1.402 * red, luma - 0.344 * blue - 0.714 * red, luma + 1.772 * blue
            pixels = np.rint(np.stack(mixed, -1)).clip(0, 255)
        elif kind == PHOTOMETRIC.MINISWHITE and pixels.dtype.kind == "u":
            pixels = ~pixels
        elif self._alpha and pixels.shape[2] == len(self.info.channels) + 1:
            pixels = over_white(pixels, premultiplied=self._alpha == EXTRASAMPLE.ASSOCALPHA)
        return pixels[..., : len(self.info.channels)].astype(self.info.dtype, copy=False)
