"""Separates brightfield colour into its stains, by colour deconvolution.

Stains absorb independently, so a pixel's optical density is a sum of each stain's colour times its
amount (Ruifrok and Johnston, 2001). Colours vary between labs and scanners. As in Macenko et al.
(2009), each is measured in the pixels where that stain is purest. A colour is a unit vector of the
optical densities of red, green and blue.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from histowarp.values.arrays import Array

STANDARD = {
    "haematoxylin": (0.65, 0.70, 0.29),
    "eosin": (0.07, 0.99, 0.11),
    "DAB": (0.27, 0.57, 0.78),
}
"""Ruifrok and Johnston's colours."""

_DARKEST = 1 / 255
_FAINTEST = 0.15
"""Below this optical density, a pixel's colour is mostly noise."""
_DENSEST = 1.5
"""Above this optical density, a scanner no longer measures light in proportion."""
_FEWEST_PIXELS = 50
_RICHEST_PERCENT = 25
_PUREST_PERCENT = 5
_RAREST_PERCENT = 1
"""A stain in a smaller share of the tissue is not noticed."""
_PINK = 0.18
"""Eosin's green exceeds its red and blue by more than this, and the other stains' by less."""
_TRIPLE_DEGREES = {"haematoxylin": 16, "DAB": 10}
"""Beside eosin there is DAB only if it and haematoxylin both show this near their standard colours.

Dense eosin and blood can look brownish too.
"""
_TOLERATED_DEGREES = {"haematoxylin": 20, "eosin": 90, "DAB": 14}
"""Further from its standard colour, even a stain's purest pixels are mostly another stain."""
_DISTINCT_DEGREES = 8
"""Colours that are closer than this are one stain and its noise."""


class Stain(NamedTuple):
    """One that is not `measured` is nowhere pure in its slide, and has its standard colour."""

    name: str
    colour: Array
    measured: bool


def optical_densities(pixels: Array, glass: Array) -> Array:
    light = np.maximum(pixels / (np.asarray(glass, np.float32) + np.float32(1e-6)), _DARKEST)
    return np.asarray(-np.log10(light, dtype=np.float32))


def stain_densities(pixels: Array, glass: Array, colours: ArrayLike | None = None) -> Array:
    """Return the optical density of each stain, for (..., 3) RGB pixels.

    `glass` is the colour (3,) without any stain. `colours` (n, 3) are the optical densities of up
    to three stains, by default the standard haematoxylin, eosin and DAB. A colour that is no
    mixture of them may give a density below zero.
    """
    stains = np.asarray(list(STANDARD.values()) if colours is None else colours, float)
    separation = np.linalg.pinv(stains).astype(np.float32)
    density = optical_densities(pixels, glass)
    # Not a matrix product, which would wake BLAS's own threads.
    return np.asarray(sum(density[..., [n]] * separation[n] for n in range(3)))


def unit(colours: ArrayLike) -> Array:
    vectors = np.asarray(colours, float)
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


def estimate_stains(densities: Array) -> list[Stain]:
    """Find which stains (n, 3) optical densities of tissue hold, and measure their colours.

    A slide without eosin is taken for an immunostain. It keeps DAB even if none shows in the
    sample, since a few positive cells are easily missed.
    """
    usable = (np.linalg.norm(densities, axis=1) > _FAINTEST) & (densities.max(axis=1) < _DENSEST)
    if np.count_nonzero(usable) < _FEWEST_PIXELS:
        return [_standard("haematoxylin"), _standard("DAB")]
    hues = unit(densities[usable])
    names = _stains_in(hues)
    amounts = densities[usable] @ np.linalg.pinv(unit([STANDARD[name] for name in names]))
    shares = amounts / amounts.sum(axis=1, keepdims=True).clip(1e-6)
    # Pale pixels at the edges of cells have stray colours, so only those rich in a stain count.
    # Eosin, though, is purest in pale stroma.
    rich = amounts >= np.percentile(amounts, 100 - _RICHEST_PERCENT, axis=0)
    rich |= np.array(names) == "eosin"
    colours = [_purest(hues[own], share[own]) for own, share in zip(rich.T, shares.T, strict=True)]
    if len(names) == 2 and _degrees(*colours) < _DISTINCT_DEGREES:
        only = unit(np.median(hues, axis=0))
        nearest = min(names, key=lambda name: _degrees(only, STANDARD[name]))
        nearest = "eosin" if "eosin" in names and _pinkness(only) > _PINK else nearest
        return [Stain(name, only, True) if name == nearest else _standard(name) for name in names]
    return [
        Stain(name, colour, True)
        if _degrees(colour, STANDARD[name]) < _TOLERATED_DEGREES[name]
        else _standard(name)
        for name, colour in zip(names, colours, strict=True)
    ]


def _stains_in(hues: Array) -> list[str]:
    if np.percentile(_pinkness(hues), 100 - _RAREST_PERCENT) < _PINK:
        return ["haematoxylin", "DAB"]
    likeness = hues @ unit([STANDARD[name] for name in _TRIPLE_DEGREES]).T
    nearest = np.percentile(likeness, 100 - _RAREST_PERCENT, axis=0)
    with_dab = (nearest > np.cos(np.radians(list(_TRIPLE_DEGREES.values())))).all()
    return ["haematoxylin", "eosin", "DAB"] if with_dab else ["haematoxylin", "eosin"]


def _pinkness(hues: Array) -> Array:
    red, green, blue = hues.T
    return np.asarray(green - np.maximum(red, blue))


def _purest(hues: Array, purity: Array) -> Array:
    chosen = hues[purity >= np.percentile(purity, 100 - _PUREST_PERCENT)]
    return unit(np.median(chosen, axis=0).clip(0))


def _standard(name: str) -> Stain:
    return Stain(name, unit(STANDARD[name]), False)


def _degrees(one: ArrayLike, other: ArrayLike) -> float:
    return float(np.degrees(np.arccos(np.clip(unit(one) @ unit(other), -1, 1))))
