"""Fills single missing pixels from their neighbours, for matching and for pictures only."""

import numpy as np

from histowarp import numerics
from histowarp.values.arrays import Array
from histowarp.values.grid import Window
from histowarp.values.source import ImageSource


class GapFilled(ImageSource):
    """Fills NaN by normalised convolution, or a few would blank every overview's averages."""

    def __init__(self, source: ImageSource) -> None:
        self._source = source
        self.info = source.info

    def read(self, level: int, window: Window) -> Array:
        pixels = self._source.read(level, window)
        if (known := np.isfinite(pixels)).all():
            return pixels
        sums, support = (
            numerics.gaussian(part, 0.8) for part in (np.where(known, pixels, 0), known)
        )
        filled = np.divide(sums, support, out=np.full_like(sums, np.nan), where=support > 0.2)
        return np.where(known, pixels, filled).astype(pixels.dtype)
