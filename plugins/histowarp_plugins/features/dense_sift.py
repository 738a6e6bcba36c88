"""Dense SIFT, as SIFTFlow defines it."""

import math

from histowarp.plugin import Array, FeatureExtractor, Image, component, option

# Measured between unrelated places on tissue, for all 128 values.
_DISTANCE = 7.5


@component("dense-sift")
class DenseSift(FeatureExtractor):
    """Histograms of 8 gradient directions in 4 x 4 cells around each pixel, of unit length."""

    cell_size: int = option(4, "Side of a cell, in pixels.", minimum=1, maximum=32)
    cells: int = option(4, "Cells along each side; 2 gives 32 values.", minimum=1, maximum=8)
    channels: int | None = option(None, "Keep only the first so many values.", minimum=1)
    signed: bool = option(True, "Tell dark-to-bright from bright-to-dark; needs equal polarity.")
    floor: float = option(
        0.01, "Added to the length before dividing; more mutes faint texture.", minimum=1e-6
    )

    checkered: bool = option(
        False, "Keep every other cell, as on a chessboard: half the values, and half the time."
    )

    @property
    def _values(self) -> int:
        """The length of the descriptor that is normalised, before `channels` cuts it short."""
        return 8 * (math.ceil(self.cells**2 / 2) if self.checkered else self.cells**2)

    @property
    def length(self) -> int:
        return min(self.channels or self._values, self._values)

    @property
    def distance(self) -> float:
        return _DISTANCE * self.length / math.sqrt(128 * self._values)

    @property
    def reach(self) -> int:
        return self.cell_size * (self.cells + 1) // 2

    def extract(self, image: Image) -> Array:
        from histowarp_plugins.features._sift import cell_centres, dense_sift

        cells = cell_centres(self.cell_size, self.cells, self.checkered)
        return dense_sift(image, self.cell_size, cells, self.length, self.signed, self.floor)
