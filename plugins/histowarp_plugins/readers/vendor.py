"""Vendor slides that need OpenSlide."""

from pathlib import Path

import numpy as np

from histowarp.plugin import (
    RGB,
    Array,
    Grid,
    ImageInfo,
    ImageSource,
    Reader,
    Selection,
    Window,
    component,
)
from histowarp_plugins.readers._common import is_tiff, over_white

_ENDINGS = {".mrxs", ".vms", ".vmu", ".svslide", ".czi"}
_STITCHED_TIFFS = {"philips", "ventana", "trestle", "leica"}
_COARSEST_REAL_SIZE = 80.0
"""OpenSlide reports print resolutions as pixel sizes: 300 dpi is 84.7 µm."""


@component("openslide")
class OpenSlideReader(Reader):
    """MRXS, DICOM, Philips, Ventana and the other formats that tifffile cannot stitch."""

    priority = 1

    def accepts(self, path: Path, head: bytes) -> bool:
        if head[128:132] == b"DICM" or path.suffix.lower() in _ENDINGS:
            return True
        if not is_tiff(head):
            return False
        import openslide

        return openslide.OpenSlide.detect_format(path) in _STITCHED_TIFFS

    def open(self, path: Path, selection: Selection) -> ImageSource:
        selection.index("scene", 1)
        selection.index("plane", 1)
        return _SlideSource(path)


class _SlideSource(ImageSource):
    def __init__(self, path: Path) -> None:
        import openslide

        self._slide = slide = openslide.OpenSlide(path)

        def pair(name: str) -> tuple[float, float]:
            x, y = (float(slide.properties.get(f"openslide.{name}-{axis}", 0)) for axis in "xy")
            return x, y

        levels = zip(slide.level_dimensions, slide.level_downsamples, strict=True)
        size = pair("mpp")
        self.info = ImageInfo(
            levels=tuple(Grid(s[::-1], (f, f), ((f - 1) / 2,) * 2) for s, f in levels),
            dtype=np.dtype(np.uint8),
            channels=RGB,
            lossy=slide.properties.get("dicom.LossyImageCompression", "01") != "00",
            pixel_size=size if min(size) > 0 and max(size) < _COARSEST_REAL_SIZE else None,
            pixel_size_source="OpenSlide",
            viewer_origin=pair("bounds"),
        )

    def read(self, level: int, window: Window) -> Array:
        rows, columns = window
        factor = self._slide.level_downsamples[level]
        corner = round(columns.start * factor), round(rows.start * factor)
        size = columns.stop - columns.start, rows.stop - rows.start
        return over_white(np.array(self._slide.read_region(corner, level, size)))
