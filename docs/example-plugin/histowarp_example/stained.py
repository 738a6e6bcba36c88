import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, Image, Segmenter, component


@component("stained")
class Stained(Segmenter):
    """Offers what is most strongly coloured, and then whatever differs from the background."""

    def segment(self, image: Image) -> list[Array]:
        from skimage.filters import threshold_otsu

        signals = [np.abs(image.pixels - image.background)]
        if image.rgb:
            signals.insert(0, np.ptp(image.colours().pixels, axis=2))
        smooth = [numerics.gaussian(signal, 2.0) for signal in signals]
        return [signal > threshold_otsu(signal) for signal in smooth]
