"""Two pictures as two inks on white: the fixed one is green, the moving one magenta, both grey.

Colour should mean that structures do not meet, and nothing else. So the pictures' tones are mapped
onto common ones (histogram matching), one is inverted if their contrasts run against each other,
broad differences in strength and pixel noise are left out of the colour, and what lies away from
the tissue that both hold is drawn pale.
"""

import attrs
import numpy as np

from histowarp import numerics
from histowarp.values.arrays import Array
from histowarp.values.grid import Grid

_QUANTILES = 3, 15, 35, 50, 65, 85, 97
_LEVELS = 766
"""The sum of red, green and blue takes so many values."""
_TYPICAL_INK = 0.5
_STEEPEST = 3.0
"""A tone is stretched by at most this much more than the typical one, or noise would show."""
_BROAD = 0.025
"""Differences wider than this share of the picture are of staining, not of place."""
_OPPOSED = -0.1
"""Below this correlation of their details, one picture is the other's negative."""
_PALE = 0.3
"""The strength of ink far from the shared tissue."""
_NOISE_SHOWN = 0.015
"""The colour is smoothed until pixel noise makes no more than this difference in ink."""


@attrs.frozen(eq=False)
class Overlay:
    """`inks` has a table for each image, from a pixel's brightness to its ink, from 0 to 1.

    With `negative`, the moving image takes that table inside its specimen.
    """

    inks: tuple[Array, Array]
    negative: Array | None = None

    @classmethod
    def fitted(
        cls, pictures: tuple[Array, Array], backgrounds: tuple[Array, Array], shared: Array
    ) -> "Overlay":
        """`backgrounds` are the colours around the specimens, and `shared` is where both lie."""
        shared = shared if shared.sum() > 200 else np.ones_like(shared)
        levels = [_brightness(picture) for picture in pictures]
        first, second = (
            _contrasts(own[shared], int(background.sum()))
            for own, background in zip(levels, backgrounds, strict=True)
        )
        knots = [
            np.percentile(contrasts[own[shared]], _QUANTILES)
            for contrasts, own in zip((first, second), levels, strict=True)
        ]
        common = np.sqrt(knots[0] * knots[1]) if all(map(np.any, knots)) else knots[0] + knots[1]
        fixed, moving = _inks(first, knots[0], common), _inks(second, knots[1], common)
        inner = numerics.erode(shared, round(_BROAD * max(shared.shape)))
        if _correlation(fixed[levels[0]], moving[levels[1]], inner) > _OPPOSED:
            return cls((fixed, moving))
        inverted = np.maximum(knots[1][-1] + knots[1][0] - second, 0)
        own = np.percentile(inverted[levels[1][shared]], _QUANTILES)
        return cls((fixed, moving), _inks(inverted, own, common))

    def __call__(self, pictures: tuple[Array, Array], specimens: tuple[Array, Array]) -> Array:
        """The `specimens` are masks over the pictures' extent, at any size."""
        shape = pictures[0].shape[:2]
        levels = [_brightness(picture) for picture in pictures]
        green, magenta = self.inks[0][levels[0]], self.inks[1][levels[1]]
        if self.negative is not None:
            magenta += _resized(specimens[1], shape) * (self.negative[levels[1]] - magenta)
        shared = specimens[0] & specimens[1]
        sigma = _BROAD * max(shared.shape)
        weight = numerics.gaussian(shared, sigma)
        excess = (green - magenta) / 2
        broad = numerics.gaussian(_resized(excess, shared.shape) * shared, sigma) / (weight + 0.02)
        both = np.clip(np.maximum(green, magenta) * 8, 0, 1)  # Holes in the tissue stay white.
        excess = _denoised(excess) - _resized(broad * shared, shape) * both
        strength = _resized(_PALE + (1 - _PALE) * np.minimum(4 * weight, 1), shape)
        mean = (green + magenta) / 2
        green, magenta = (
            (255 - 245 * strength * np.clip(ink, 0, 1)).astype(np.uint8)
            for ink in (mean + excess, mean - excess)
        )
        return np.dstack([green, magenta, green])


def _resized(values: Array, shape: tuple[int, ...]) -> Array:
    grid = Grid(values.shape)
    scan = numerics.Scan.of(values.astype(np.float32), grid)
    return scan.on(grid.with_shape((shape[0], shape[1])))[..., 0]


def _denoised(excess: Array) -> Array:
    """A Gaussian of width sigma divides white noise by 2 sigma sqrt(pi)."""
    sample = excess[::4]
    steps = np.abs(np.diff(sample, axis=1))[sample[:, 1:] != 0]
    noise = float(np.median(steps)) if steps.size else 0.0
    sigma = noise / _NOISE_SHOWN / (2 * np.sqrt(np.pi))
    return numerics.gaussian(excess, min(sigma, 3.0))


def _correlation(first: Array, second: Array, inside: Array) -> float:
    """Return the correlation of two pictures' details inside a mask, or 0 if they have none."""
    sigma = 2 * _BROAD * max(inside.shape)
    weight = numerics.gaussian(inside, sigma) + 1e-6
    a, b = (
        (numerics.gaussian(ink, 1.0) - numerics.gaussian(ink * inside, sigma) / weight)[inside]
        for ink in (first, second)
    )
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-9))


def _brightness(picture: Array) -> Array:
    return np.asarray(picture[..., 0].astype(np.intp) + picture[..., 1] + picture[..., 2])


def _contrasts(tissue: Array, background: int) -> Array:
    """Return each brightness's contrast with the background, over the tissue's typical contrast.

    Tissue that is both darker and brighter, as in an MRI, counts from the end of its own range.
    """
    towards = 1 if tissue.mean() > background else -1
    contrasts = towards * (np.arange(_LEVELS) - background)
    contrasts = np.maximum(contrasts - min(np.percentile(contrasts[tissue], _QUANTILES[0]), 0), 0)
    own = contrasts[tissue]
    typical = np.average(own, weights=own) if own.any() else _LEVELS
    return np.asarray(contrasts / typical)


def _inks(contrasts: Array, knots: Array, common: Array) -> Array:
    """Match a picture's quantiles, the `knots`, to the `common` ones, and turn them into ink."""
    steps = np.diff(knots, prepend=0) + 1e-6
    tones = np.cumsum(np.minimum(np.diff(common, prepend=0), _STEEPEST * steps))
    matched = np.interp(contrasts, [0, *np.cumsum(steps)], [0, *tones]) + np.maximum(
        contrasts - knots[-1], 0
    )
    return np.asarray(1 - (1 - _TYPICAL_INK) ** (matched**1.5), np.float32)
