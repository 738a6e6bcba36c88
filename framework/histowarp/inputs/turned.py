"""Images as runs of format 1 saw them: turned by their EXIF or TIFF orientation."""

import attrs
import numpy as np

from histowarp.values.arrays import Array
from histowarp.values.grid import Grid, Window
from histowarp.values.source import ImageSource


def turned(source: ImageSource) -> ImageSource:
    orientation = source.info.orientation
    return _Turned(source, orientation) if 2 <= orientation <= 8 else source


class _Turned(ImageSource):
    def __init__(self, source: ImageSource, orientation: int) -> None:
        self._source, self._swap = source, orientation >= 5
        self._flips = orientation in (3, 4, 6, 7), orientation in (2, 3, 7, 8)
        size = source.info.pixel_size
        self.info = attrs.evolve(
            source.info,
            levels=tuple(map(self._turned, source.info.levels)),
            pixel_size=(size[1], size[0]) if size and self._swap else size,
            orientation=1,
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
