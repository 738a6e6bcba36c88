"""Finds values that no tissue gave: a saturated speck, hot pixels, and codes for no data.

In 16-bit and float images, a few of them would squeeze all the tissue into one grey. They are told
by their distance from the bulk of the values, between two percentiles.
"""

from functools import partial

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Appearance, Array, Side

_SAMPLE_SIDE, _OVERVIEW = 1024, 256
_BULK = 1, 99
_FAR = 3.0
"""A value is an outlier if it lies this many times the bulk's range outside that range."""
_NO_DATA_SHARE = 0.005
_LEAST_STRUCTURE = 0.25
"""Where there is signal, neighbours in an overview correlate at least this much."""


def has_structure(pixels: Array) -> bool:
    """Say whether (rows, columns) finite values show more than noise and smooth shading."""
    detail = pixels - numerics.gaussian(pixels, 4.0)
    return bool((detail[1:] * detail[:-1]).sum() > _LEAST_STRUCTURE * np.square(detail).sum())


def tissue_range(pixels: Array) -> tuple[float, float]:
    """Return the values that tissue may have. On bare glass, a speck may be all the tissue."""
    known = np.isfinite(pixels)
    if not known.any():
        return -np.inf, np.inf
    sample = pixels[known][:: 1 + known.size // 20_000]
    low, middle, high = np.percentile(sample, [_BULK[0], 50, _BULK[1]]).tolist()
    room = _FAR * (high - low)
    if pixels[known].min() >= low - room and pixels[known].max() <= high + room:
        return -np.inf, np.inf
    bulk = numerics.block_mean(
        np.where(known, pixels, middle).clip(low, high), -(-len(pixels) // _OVERVIEW)
    )
    return (low - room / 3, high + room / 3) if has_structure(bulk) else (-np.inf, np.inf)


def without_defects(side: Side) -> Side:
    """Replace the values before they are averaged, which would spread each over its neighbours."""
    appearance = side.appearance
    if side.scan.source.info.dtype == np.uint8:
        return side
    pixels = appearance.grey.on(side.grid.fitted(_SAMPLE_SIDE), fill=np.nan)[:-1, :-1, 0]
    codes = _no_data_codes(pixels[np.isfinite(pixels)])
    pixels = _cleaned(codes, (-np.inf, np.inf), np.nan, pixels)
    limits, fill = tissue_range(pixels), _value_of_missing_glass(pixels)
    if not codes and np.isinf(limits[0]) and np.isnan(fill):
        return side
    cleaned = Appearance.of(appearance.grey.mapped(partial(_cleaned, codes, limits, fill)))
    return attrs.evolve(side, appearance=cleaned)


def _cleaned(codes: list[float], limits: tuple[float, float], fill: float, pixels: Array) -> Array:
    missing = ~np.isfinite(pixels)
    for code in codes:
        missing |= np.isclose(pixels, code, rtol=1e-5, atol=0)
    return np.where(missing, np.float32(fill), pixels.clip(*limits))


def _no_data_codes(values: Array) -> list[float]:
    """Find an extreme value that covers a large area and lies far from all others, like -9999."""
    codes = []
    for extreme in (float(values.min()), float(values.max())) if len(values) else ():
        same = np.isclose(values, extreme, rtol=1e-5, atol=0)
        if same.mean() > _NO_DATA_SHARE and not same.all():
            low, high = np.percentile(values[~same][::5], _BULK)
            if max(low - extreme, extreme - high) > _FAR * (high - low) > 0:
                codes.append(extreme)
    return codes


def _value_of_missing_glass(pixels: Array) -> float:
    """Return a background value if all around the tissue is NaN, so that its outline counts."""
    missing = np.isnan(pixels)
    rim = np.concatenate([missing[0], missing[-1], missing[:, 0], missing[:, -1]])
    if rim.mean() < 0.75 or missing.all():
        return np.nan
    edge, inner = pixels[numerics.dilate(missing, 1) & ~missing], pixels[~missing]
    return float(np.percentile(inner, 1 if np.median(edge) < np.median(inner) else 99))
