"""Grey values as features."""

import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, FeatureExtractor, Image, component, option

_OFFSETS = -1, 0, 1


@component("intensity")
class Intensity(FeatureExtractor):
    """The grey values around each pixel, evened in mean and contrast. Needs equal polarity."""

    spacing: int = option(2, "Pixels between the 3 x 3 samples.", minimum=1, maximum=16)
    window: float = option(
        6.0, "Sigma of the local mean and contrast, in pixels.", minimum=1, maximum=100
    )

    @property
    def distance(self) -> float:
        return 1.5

    @property
    def reach(self) -> int:
        return self.spacing + round(self.window)

    def extract(self, image: Image) -> Array:
        detail = numerics.gaussian(image.pixels, self.spacing / 2) - numerics.gaussian(
            image.pixels, self.window
        )
        contrast = np.sqrt(numerics.gaussian(detail * detail, self.window)) + 0.01
        values = np.pad(
            (127.5 + 45 * detail / contrast).clip(0, 255).astype(np.uint8), self.spacing, "edge"
        )
        rows, columns = image.grid.shape
        starts = [(1 + offset) * self.spacing for offset in _OFFSETS]
        return np.dstack([values[y : y + rows, x : x + columns] for y in starts for x in starts])
