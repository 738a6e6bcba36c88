"""Separates brightfield colour into its stains."""

import numpy as np

from histowarp.values.arrays import Array

_STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])
"""Haematoxylin, eosin and DAB in red, green and blue density (Ruifrok and Johnston, 2001)."""
_SEPARATION = np.linalg.inv(_STAINS).astype(np.float32)
_DARKEST = 1 / 255


def stain_densities(pixels: Array, glass: Array) -> Array:
    """Return the optical densities of haematoxylin, eosin and DAB, for (..., 3) RGB pixels.

    `glass` is the colour (3,) without any stain. A colour that is none of the three may give a
    density below zero.
    """
    light = np.maximum(pixels / (np.asarray(glass, np.float32) + np.float32(1e-6)), _DARKEST)
    density = -np.log10(light, dtype=np.float32)
    # Not a matrix product, which would wake BLAS's own threads.
    return np.asarray(sum(density[..., [n]] * _SEPARATION[n] for n in range(3)))
