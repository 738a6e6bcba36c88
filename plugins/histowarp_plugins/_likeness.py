"""How alike two aligned images are, pixel by pixel, in a matcher's eyes."""

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, Image, Matcher

_BLUR = 1.4
"""The sigma, in pixels, that gives the next coarser octave."""


def products(matcher: Matcher, first: Image, second: Image) -> Array:
    """Return the product of the two images' descriptors at each pixel."""
    return np.asarray(np.einsum("cyx,cyx->yx", matcher.describe(first), matcher.describe(second)))


def likeness(matcher: Matcher, first: Image, second: Image) -> Array:
    """Return the mean of the sharp and the blurred images' products, for a wider peak."""
    blurred = first.derive(_blurred), second.derive(_blurred)
    return np.asarray((products(matcher, first, second) + products(matcher, *blurred)) / 2)


def correlation(matcher: Matcher, first: Image, second: Image, step: int, sigma: float) -> Array:
    """Return the descriptors' local correlation on `grid.reduced(step)`, over `sigma` of those."""
    pairs = (first, second), (first, first), (second, second)
    sums = np.dstack([products(matcher, *pair) for pair in pairs])
    both, own, other = numerics.gaussian(numerics.block_mean(sums, step), sigma).transpose(2, 0, 1)
    return np.asarray(both / (np.sqrt(own * other) + 0.02))


def _blurred(image: Image) -> Image:
    pixels = numerics.gaussian(image.pixels, _BLUR)
    return attrs.evolve(image, pixels=pixels, valid=numerics.erode(image.valid, 2))
