"""Two pictures as two inks on white: the fixed one is green, the moving one magenta, both grey.

Stains differ in strength and in their background's tint. So each picture's tones are first mapped
onto common ones, and a colour is left only where the two show different things.
"""

import attrs
import numpy as np

from histowarp import numerics
from histowarp.values.arrays import Array
from histowarp.values.grid import Grid

_QUANTILES = 3, 15, 35, 50, 65, 85, 97
_LEVELS = 766
"""The sum of red, green and blue takes so many values."""
_TYPICAL_INK, _FAINT = 0.5, 0.25
_PALE = 240
_STEEPEST = 3.0
"""A tone is stretched by at most this much more than the typical one, or noise would show."""


@attrs.frozen(eq=False)
class Overlay:
    """`shades` has a table for each image, from a pixel's brightness to a shade of its ink."""

    shades: tuple[Array, Array]

    @classmethod
    def fitted(
        cls, pictures: tuple[Array, Array], backgrounds: tuple[Array, Array], shared: Array
    ) -> "Overlay":
        """`shared` marks where both pictures have tissue."""
        shared = shared if shared.sum() > 200 else np.ones_like(shared)
        levels = [_brightness(picture)[shared] for picture in pictures]
        gaps = [
            _gaps(own, int(glass.sum())) for own, glass in zip(levels, backgrounds, strict=True)
        ]
        knots = [np.percentile(gap[own], _QUANTILES) for gap, own in zip(gaps, levels, strict=True)]
        common = (
            np.sqrt(knots[0] * knots[1]) if all(own.any() for own in knots) else knots[0] + knots[1]
        )
        fixed, moving = (_shades(gap, own, common) for gap, own in zip(gaps, knots, strict=True))
        return cls((fixed, moving))

    def __call__(self, fixed: Array, moving: Array) -> Array:
        green, magenta = self.shades[0][_brightness(fixed)], self.shades[1][_brightness(moving)]
        cast = _cast(green, magenta)
        green, magenta = (
            np.clip(s, 0, 255).astype(np.uint8) for s in (green - cast, magenta + cast)
        )
        return np.dstack([green, magenta, green])


def _cast(green: Array, magenta: Array) -> Array:
    """Return half of the broad difference in strength, where both images are stained."""
    both = np.clip((_PALE - np.maximum(green, magenta).astype(np.float32)) * (1 / 30), 0, 1)
    grid, small = Grid(both.shape), Grid(both.shape).reduced(max(max(both.shape) // 100, 1))
    sums = (
        numerics.Scan.of(part, grid).on(small) for part in (both * green - both * magenta, both)
    )
    gap, weight = (numerics.gaussian(part, 3.0) for part in sums)
    broad = numerics.Scan.of((gap / (2 * weight + 0.05)).astype(np.float32), small)
    return np.asarray(broad.on(grid)[..., 0] * both)


def _brightness(picture: Array) -> Array:
    return np.asarray(picture[..., 0].astype(np.intp) + picture[..., 1] + picture[..., 2])


def _gaps(tissue: Array, background: int) -> Array:
    """Return each brightness's distance from the background, towards the tissue, 1 if typical."""
    towards = np.sign(tissue.mean() - background)
    gaps = np.maximum(towards * (np.arange(_LEVELS) - background), 0)
    own = gaps[tissue]
    stained = own[own > _FAINT * np.percentile(own, 97)]
    return np.asarray(gaps / np.median(stained) if len(stained) else gaps / _LEVELS)


def _shades(gaps: Array, knots: Array, common: Array) -> Array:
    steps = np.diff(knots, prepend=0) + 1e-6
    tones = np.cumsum(np.minimum(np.diff(common, prepend=0), _STEEPEST * steps))
    matched = np.interp(gaps, [0, *np.cumsum(steps)], [0, *tones]) + np.maximum(gaps - knots[-1], 0)
    ink = 1 - (1 - _TYPICAL_INK) ** (matched**1.5)
    return np.asarray(255 - 245 * ink, np.uint8)
