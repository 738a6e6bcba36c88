"""The modality-independent neighbourhood descriptor of Heinrich et al. (2012)."""

import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, FeatureExtractor, Image, component, option

_DIRECTIONS = (1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1)


@component("mind")
class Mind(FeatureExtractor):
    """How alike each pixel's patch is to its eight neighbours'. It ignores polarity and stain."""

    spacing: int = option(2, "Pixels to each neighbour.", minimum=1, maximum=16)
    patch: float = option(1.5, "Sigma of a patch, in pixels.", minimum=0.3, maximum=16)

    @property
    def distance(self) -> float:
        return 2.1

    @property
    def reach(self) -> int:
        return self.spacing + round(2 * self.patch)

    def extract(self, image: Image) -> Array:
        (rows, columns), step = image.grid.shape, self.spacing
        padded = np.pad(image.pixels, step, "edge")
        shifted = [
            padded[step * (1 + y) :, step * (1 + x) :][:rows, :columns] for x, y in _DIRECTIONS
        ]
        gaps = np.stack(
            [numerics.gaussian((view - image.pixels) ** 2, self.patch) for view in shifted]
        )
        # The floor keeps the noise of empty glass from counting as structure.
        variance = gaps.mean(axis=0) + 0.05 * gaps.mean() + 1e-9
        return np.ascontiguousarray(np.moveaxis(np.exp((gaps.min(axis=0) - gaps) / variance), 0, 2))
