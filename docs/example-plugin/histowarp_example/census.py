import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, FeatureExtractor, Image, component, option


@component("census")
class Census(FeatureExtractor):
    """Whether each of 16 pixels on a ring is brighter than the one in the middle."""

    radius: int = option(4, "The ring's radius, in pixels.", minimum=2, maximum=16)

    @property
    def distance(self) -> float:
        return 7.0  # Nearly half of the answers differ between unrelated places.

    @property
    def reach(self) -> int:
        return self.radius + 2

    def extract(self, image: Image) -> Array:
        smooth = numerics.gaussian(image.pixels, 1.0)
        ring = np.round(self.radius * np.exp(2j * np.pi * np.arange(16) / 16))
        around = [np.roll(smooth, (int(step.imag), int(step.real)), (0, 1)) for step in ring]
        return np.dstack([other > smooth + 0.005 for other in around]).astype(np.float32)
