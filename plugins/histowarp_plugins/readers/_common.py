"""What the readers share: the geometry of levels, colour conversion and orientation."""

import attrs
import numpy as np

from histowarp.plugin import Array, Grid, ImageSource, Window

MAX_DECODED_BYTES = 4 * 2**30
"""The most that may have to be decoded in one piece."""
NOT_TISSUE = {
    *("label", "macro", "thumbnail", "overview", "map"),
    *("label image", "macro image", "macro mask image"),
}
"""The names that scanners and Bio-Formats give to a slide's other pictures."""


def is_tiff(head: bytes) -> bool:
    return head[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def brightest(pixels: Array) -> float:
    return 1.0 if pixels.dtype.kind == "f" else float(np.iinfo(pixels.dtype).max)


def over_white(pixels: Array, *, premultiplied: bool = False) -> Array:
    """Drop the last channel, which is alpha, and show white glass through it."""
    colours = pixels[..., :-1]
    white = brightest(pixels)
    if (pixels[..., -1] == white).all():
        return colours
    opacity = pixels[..., -1:] / np.float32(white)
    shown = (colours if premultiplied else colours * opacity) + white * (1 - opacity)
    return (shown if white == 1 else np.rint(shown)).clip(0, white).astype(pixels.dtype)


def oriented(source: ImageSource, orientation: int) -> ImageSource:
    """Apply an EXIF or TIFF orientation, as viewers do."""
    return _Oriented(source, orientation) if 2 <= orientation <= 8 else source


class _Oriented(ImageSource):
    def __init__(self, source: ImageSource, orientation: int) -> None:
        self._source, self._swap = source, orientation >= 5
        self._flips = orientation in (3, 4, 6, 7), orientation in (2, 3, 7, 8)
        size = source.info.pixel_size
        self.info = attrs.evolve(
            source.info,
            levels=tuple(map(self._turned, source.info.levels)),
            pixel_size=(size[1], size[0]) if size and self._swap else size,
        )

    def read(self, level: int, window: Window) -> Array:
        return self._shown(self._source.read(level, self._stored(level, window)))

    def read_labels(self, window: Window) -> Array:
        return self._shown(self._source.read_labels(self._stored(0, window)))

    def _turned(self, level: Grid) -> Grid:
        last = level.to_world([np.array(level.shape[::-1]) - 1])[0]
        mirrored = np.array(self._source.info.shape[::-1]) - 1 - last
        origin = np.where(self._flips[::-1], mirrored, level.origin)
        order = -1 if self._swap else 1
        return Grid(level.shape[::order], level.spacing[::order], origin[::order])

    def _stored(self, level: int, window: Window) -> Window:
        sides = window[::-1] if self._swap else window
        shape = self._source.info.levels[level].shape
        rows, columns = (
            slice(length - side.stop, length - side.start) if flip else side
            for side, length, flip in zip(sides, shape, self._flips, strict=True)
        )
        return rows, columns

    def _shown(self, pixels: Array) -> Array:
        flipped = np.flip(pixels, tuple(axis for axis in (0, 1) if self._flips[axis]))
        return flipped.swapaxes(0, 1) if self._swap else flipped


def zero_where_transparent(pixels: Array) -> Array:
    """Drop the last channel, which is alpha, as labels and masks need it dropped."""
    return np.asarray(pixels[..., :-1] * (pixels[..., -1:] >= brightest(pixels) / 4))
