"""An image's colours on the scale of its grey values."""

import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, Image


def tones(image: Image) -> Array:
    """Return slightly smoothed [channel, row, column]: grey, then two of chroma if it is RGB."""
    planes = [image.pixels]
    if image.rgb:
        red, green, blue = image.colours().pixels.transpose(2, 0, 1)
        brightness = (red + green + blue)[::4, ::4] / 3
        gain = image.pixels[::4, ::4].std() / (brightness.std() + 1e-9)
        planes += [(red - green) * (1.5 * gain), (red + green - 2 * blue) * (0.9 * gain)]
    return np.array([numerics.gaussian(plane, 0.7) for plane in planes])


def lengths(vectors: Array) -> Array:
    """Return the length of [channel, ...] vectors."""
    return np.asarray(np.sqrt(np.einsum("c...,c...->...", vectors, vectors)))


def alike(offsets: Array, tissue: Array) -> Array:
    """Say which of (n, channels) offsets from the ground could be the tissue's, denser or thinner.

    They must point the way of the tissue's own offset, which is to say that they have its hue.
    """
    own, theirs = np.linalg.norm(tissue), np.linalg.norm(offsets, axis=1)
    return np.asarray((offsets @ tissue > _SAME_HUE * own * theirs) & (theirs < _DENSEST * own))


_SAME_HUE = 0.95
"""The cosine between the offsets of two colours of one hue is at least this."""
_DENSEST = 2.0
"""A fragment of a specimen is at most this many times as far from the ground as the rest."""
