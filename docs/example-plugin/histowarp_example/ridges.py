import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, Image, Matcher, component, option


@component("ridges")
class Ridges(Matcher):
    """The direction of thin lines, such as fibres and vessel walls, whether dark or bright."""

    width: float = option(0.7, "The lines' width, as a sigma in pixels.", minimum=0.3, maximum=4)

    def extract(self, image: Image) -> Array:
        if min(image.grid.shape) < 2:
            return np.zeros((2, *image.grid.shape))
        down, across = np.gradient(numerics.gaussian(image.pixels, self.width))
        (yy, xy), xx = np.gradient(down), np.gradient(across, axis=1)
        # The square of the Hessian has the same axes, and no sign.
        trace, strength = xx + yy, xx * xx + 2 * xy * xy + yy * yy
        inside = numerics.erode(image.valid, 2)
        usual = (strength * inside).sum() / max(inside.sum(), 1)
        return (
            np.array([(xx - yy) * trace, 2 * xy * trace]) * inside / (strength + usual / 3 + 1e-9)
        )
