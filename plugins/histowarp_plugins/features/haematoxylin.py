"""Features of the nuclear stain alone."""

from collections.abc import Callable

import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, Colours, FeatureExtractor, Image, component, option

_BRIGHTEST_PERCENTILE = 99.5


@component("haematoxylin")
class Haematoxylin(FeatureExtractor):
    """Describes the haematoxylin density, which H&E and immunostains share, and no other stain.

    An image that is not brightfield colour, such as DAPI, is described by its own signal.
    """

    features: FeatureExtractor = option(
        {"use": "dense-sift", "cell_size": 3, "floor": 0.1}, "What describes the density."
    )

    @property
    def distance(self) -> float:
        return self.features.distance

    @property
    def reach(self) -> int:
        return self.features.reach

    def extract(self, image: Image) -> Array:
        return self.features.describe(image.derive(_nuclei))

    def fit_pair(self, fixed: Image, moving: Image) -> Callable[[Image], Array]:
        features = self.features.for_pair(fixed.derive(_nuclei), moving.derive(_nuclei))
        return lambda image: features.describe(image.derive(_nuclei))


def _nuclei(image: Image) -> Image:
    signal = _nuclear_signal(image.colours())
    top = np.percentile(signal[::2, ::2], _BRIGHTEST_PERCENTILE) + 1e-6
    shown = np.clip(signal / top, 0, 1).astype(np.float32)
    return Image(shown, image.valid, image.grid, frame=image.frame)


def _nuclear_signal(colours: Colours) -> Array:
    pixels, background = colours.pixels, colours.background
    if pixels.mean() > background.mean():
        return np.asarray((pixels - background).mean(axis=2))
    if not colours.info.rgb:
        return np.asarray((background - pixels).mean(axis=2))
    return numerics.stain_densities(pixels, background)[..., 0]
