"""Turns images by their EXIF or TIFF orientation: for pictures, and for runs of format 1."""

import attrs
import numpy as np

from histowarp.values.arrays import Array
from histowarp.values.grid import Grid, Window
from histowarp.values.source import ImageSource


def turned(source: ImageSource) -> ImageSource:
    orientation = source.info.orientation
    return _Turned(source, orientation) if 2 <= orientation <= 8 else source


def upright(pixels: Array, orientation: int) -> Array:
    """Turn pixels as their EXIF orientation asks."""
    flipped = np.flip(pixels, tuple(np.flatnonzero(_flips(orientation))))
    return flipped.swapaxes(0, 1) if 5 <= orientation <= 8 else flipped


def _flips(orientation: int) -> tuple[bool, bool]:
    """Say whether the stored rows, and the stored columns, are reversed."""
    return orientation in (3, 4, 6, 7), orientation in (2, 3, 7, 8)


class _Turned(ImageSource):
    def __init__(self, source: ImageSource, orientation: int) -> None:
        self._source, self._orientation = source, orientation
        self._flips, self._swap = _flips(orientation), orientation >= 5
        size = source.info.pixel_size
        self.info = attrs.evolve(
            source.info,
            levels=tuple(map(self._turned, source.info.levels)),
            pixel_size=(size[1], size[0]) if size and self._swap else size,
            orientation=1,
        )

    def read(self, level: int, window: Window) -> Array:
        return upright(self._source.read(level, self._stored(level, window)), self._orientation)

    def read_labels(self, window: Window) -> Array:
        return upright(self._source.read_labels(self._stored(0, window)), self._orientation)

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
