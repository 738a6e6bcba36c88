"""How alike two aligned images are, pixel by pixel, in a matcher's eyes."""

from contextlib import AbstractContextManager

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, Image, Matcher

_BLUR = 1.4
"""The sigma, in pixels, that gives the next coarser octave."""
_LARGE = 100_000
"""An image of fewer pixels is not worth waking a thread."""


def products(matcher: Matcher, first: Image, second: Image) -> Array:
    """Return the product of the two images' descriptors at each pixel."""
    return np.asarray(np.einsum("cyx,cyx->yx", matcher.describe(first), matcher.describe(second)))


def likeness(matcher: Matcher, first: Image, second: Image) -> Array:
    """Return the mean of the sharp and the blurred images' products, for a wider peak."""

    def octave(blurred: bool) -> Array:
        return products(matcher, *(i.derive(_blurred) if blurred else i for i in (first, second)))

    with _threads_for(first):
        sharp, blurred = numerics.parallel_map(octave, (False, True))
    return np.asarray((sharp + blurred) / 2)


def correlation(matcher: Matcher, first: Image, second: Image, step: int, sigma: float) -> Array:
    """Return the descriptors' local correlation on `grid.reduced(step)`, over `sigma` of those."""

    def local_mean(pair: tuple[Image, Image]) -> Array:
        return numerics.gaussian(numerics.block_mean(products(matcher, *pair), step), sigma)

    pairs = (first, first), (second, second), (first, second)
    with _threads_for(first):
        own, other, both = numerics.parallel_map(local_mean, pairs)
    return np.asarray(both / (np.sqrt(own * other) + 0.02))


def _threads_for(image: Image) -> AbstractContextManager[None]:
    return numerics.thread_limit(numerics.thread_count() if image.grid.size > _LARGE else 1)


def _blurred(image: Image) -> Image:
    pixels = numerics.gaussian(image.pixels, _BLUR)
    return attrs.evolve(image, pixels=pixels, valid=numerics.erode(image.valid, 2))
