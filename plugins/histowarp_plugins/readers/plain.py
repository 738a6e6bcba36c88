"""PNG and JPEG, through Pillow."""

import threading
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from histowarp.plugin import Array, Grid, InputError, Window, component
from histowarp.plugin.formats import RGB, Channel, ImageInfo, ImageSource, Place, Reader, Selection
from histowarp_plugins._places import PLACE_KEY
from histowarp_plugins.readers._common import (
    MAX_DECODED_BYTES,
    over_white,
    zero_where_transparent,
)

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

_PNG, _JPEG = b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff"
_ORIENTATION = 274
_LIMIT_LOCK = threading.Lock()
_BAND = 16 * 2**20
"""A larger image stays in Pillow's memory, and is converted so many pixels at a time."""


@component("plain")
class PlainReader(Reader):
    """PNG and JPEG. A large JPEG is decoded at reduced size where that is enough."""

    def accepts(self, path: Path, head: bytes) -> bool:
        return head.startswith((_PNG, _JPEG))

    def open(self, path: Path, selection: Selection) -> ImageSource:
        selection.index("scene", 1)
        selection.index("plane", 1)
        return _PlainSource(path)


class _PlainSource(ImageSource):
    def __init__(self, path: Path) -> None:
        from PIL import Image

        self._path = path
        self._lock = threading.Lock()
        self._decoded: dict[int | None, Array | _InBands] = {}
        with path.open("rb") as file:
            head = file.read(26)
        self._png = head.startswith(_PNG)
        with self._header() as image:
            full = Grid((image.height, image.width))
            # The base class's method reads the header only; the PNG class's decodes the image.
            orientation = int(Image.Image.getexif(image).get(_ORIENTATION, 1))
            place = Place.from_text(image.info.get(PLACE_KEY), full.shape)
            self._palette = image.mode == "P"
        self._deep = self._png and head[24] == 16
        grey = head[25] in (0, 4) if self._png else image.mode == "L"
        if full.size * _bytes_per_pixel(image, self._deep) > MAX_DECODED_BYTES:
            raise InputError(
                f"{image.width} x {image.height} pixels is past the limit for PNG and JPEG, which "
                f"decode whole ({MAX_DECODED_BYTES >> 30} GB): convert it to a tiled TIFF"
            )
        self.info = ImageInfo(
            levels=tuple(map(full.reduced, (1,) if self._png else (1, 2, 4, 8))),
            dtype=np.dtype(np.uint16 if self._deep else np.uint8),
            channels=(Channel(),) if grey else RGB,
            lossy=not self._png,
            place=place,
            orientation=orientation,
            icc_profile=image.info.get("icc_profile"),
        )

    def read(self, level: int, window: Window) -> Array:
        pixels = self._cached(level)[window]
        return over_white(pixels) if pixels.shape[2] in (2, 4) else pixels

    def read_labels(self, window: Window) -> Array:
        pixels = self._cached(None if self._palette else 0)[window]
        if self._palette and (shown := self._cached(0)[window]).shape[2] == 4:
            return zero_where_transparent(np.dstack([pixels, shown[..., 3]]))
        if pixels.shape[2] not in (2, 4):
            return pixels
        return zero_where_transparent(
            pixels[..., [-1] * pixels.shape[2]] if self._all_black else pixels
        )

    @cached_property
    def _all_black(self) -> bool:
        """A shape drawn in black on nothing is held by its alpha alone."""
        tiles = self.info.levels[0].tiles(2048)
        return not any(self._cached(0)[tile][..., :-1].any() for tile in tiles)

    def _header(self) -> "ImageFile":
        from PIL import Image, JpegImagePlugin, PngImagePlugin

        kind = PngImagePlugin.PngImageFile if self._png else JpegImagePlugin.JpegImageFile
        # Pillow's limit on pixels is global, and far below a slide's size. Ours is on memory.
        with _LIMIT_LOCK:
            limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
            try:
                return kind(self._path)
            finally:
                Image.MAX_IMAGE_PIXELS = limit

    def _cached(self, level: int | None) -> "Array | _InBands":
        with self._lock:
            if level not in self._decoded:
                self._decoded[level] = self._decode(level)
            return self._decoded[level]

    def _decode(self, level: int | None) -> "Array | _InBands":
        """Level None stands for a palette's indices."""
        if self._deep:  # Pillow would cut 16-bit colour to 8 bits.
            import imagecodecs

            return np.atleast_3d(imagecodecs.png_decode(self._path.read_bytes()))
        with self._header() as image:
            if level is None:
                return np.atleast_3d(np.array(image))
            if level:
                image.draft(None, (max(image.width >> level, 1), max(image.height >> level, 1)))
            mode = ("RGB" if self.info.rgb else "L") + "A" * image.has_transparency_data
            if image.width * image.height > _BAND:
                image.load()
                return _InBands(image, mode)
            pixels = np.atleast_3d(np.array(image if image.mode == mode else image.convert(mode)))
        rows, columns = self.info.levels[level].shape
        if pixels.shape[:2] != (rows, columns):  # Pillow does not reduce a side below one pixel.
            step = -(-max(pixels.shape[:2]) // max(rows, columns))
            return pixels[::step, ::step]
        return pixels


def _bytes_per_pixel(image: "ImageFile", deep: bool) -> int:
    """Return the memory that decoding takes, which the file's own size says nothing of."""
    bands = len(image.getbands())
    plain_grey = bands == 1 and image.mode != "P" and not image.has_transparency_data
    # A progressive JPEG's decoder holds a 16-bit coefficient for every sample.
    coefficients = 2 * bands if image.info.get("progressive") else 0
    return (1 if plain_grey else 4) * (1 + deep) + coefficients


class _InBands:
    """Windows of a decoded image. Converting it whole would take three times its memory."""

    def __init__(self, image: "ImageFile", mode: str) -> None:
        self._image, self._mode = image, mode

    def __getitem__(self, window: Window) -> Array:
        rows, columns = window
        width = columns.stop - columns.start
        pixels = np.empty((rows.stop - rows.start, width, len(self._mode)), np.uint8)
        for top in range(rows.start, rows.stop, step := _BAND // width + 1):
            band = self._image.crop((columns.start, top, columns.stop, min(top + step, rows.stop)))
            shown = band if band.mode == self._mode else band.convert(self._mode)
            pixels[top - rows.start :][:step] = np.atleast_3d(np.asarray(shown))
        return pixels
