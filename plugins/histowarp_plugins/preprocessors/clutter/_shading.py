"""Evens out shading that repeats along the rows and columns of a stitched scan.

It is a retrospective flat-field correction, separable by axis. The median slope of the log image
across many lines cancels the tissue, and a peak in its autocorrelation shows that it repeats with
the camera's field. The image is divided by the slopes' integral.
"""

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, Grid, Side, Window
from histowarp.plugin.formats import ImageSource

_OVERVIEW, _LINES = 512, 48
"""So many lines are sampled along each axis, from an overview of so many pixels."""
_SHORTEST_FIELD = 10
"""In the overview's pixels."""
_FEWEST_FIELDS = 3
_REPEATS = 0.55
"""The slopes must correlate this much with themselves one field on, along both axes."""
_LEAST_DEPTH = 0.015
"""Shading by a smaller share of the brightness is left alone."""


def evened(side: Side) -> Side | None:
    grey = side.appearance.grey
    pixels = grey.on(side.grid.with_shape(side.grid.fitted(_OVERVIEW).shape))[..., 0]
    gains = []
    for lines in (pixels, pixels.T):
        if (found := _gains(lines[:: len(lines) // _LINES + 1])) is None:
            return None
        gains.append(found)
    source = _Evened(grey.source, *gains)
    return attrs.evolve(
        side, appearance=attrs.evolve(side.appearance, grey=numerics.Scan(source, grey.grid))
    )


def _gains(lines: Array) -> Array | None:
    """Return what to multiply each place along the lines by, if their slopes repeat."""
    length = lines.shape[1]
    usable = np.isfinite(lines).all(axis=1) & (np.nan_to_num(lines).min(axis=1) > 0)
    if usable.sum() < len(lines) / 2 or length < 2 * _SHORTEST_FIELD * _FEWEST_FIELDS:
        return None
    # Tissue is in a minority of the lines or slopes either way, so the median is the shading's.
    slopes = np.median(np.diff(np.log(lines[usable]), axis=1), axis=0)
    slopes -= slopes.mean()
    autocorrelation = np.correlate(slopes, slopes, "full")[len(slopes) - 1 :]
    lags = np.arange(_SHORTEST_FIELD, length // _FEWEST_FIELDS + 1)
    repeats = autocorrelation[lags] / (autocorrelation[0] + 1e-12) / (1 - lags / length)
    if repeats.max() < _REPEATS or autocorrelation[1 : lags[repeats.argmax()]].min() > 0:
        return None
    profile = np.append(0, np.cumsum(slopes))[None]
    profile = (profile - numerics.gaussian(profile, (float(lags[repeats.argmax()]), 0.0)))[0]
    return np.exp(-profile).astype(np.float32) if np.ptp(profile) > _LEAST_DEPTH else None


class _Evened(ImageSource):
    def __init__(self, source: ImageSource, across: Array, down: Array) -> None:
        self._source, self._across, self._down = source, across, down
        self.info = source.info

    def read(self, level: int, window: Window) -> Array:
        grid: Grid = self.info.levels[level].crop(window)

        def along(axis: int, gains: Array) -> Array:
            places = grid.origin[axis] + grid.spacing[axis] * np.arange(grid.shape[1 - axis])
            nodes = (np.arange(len(gains)) + 0.5) * self.info.shape[1 - axis] / len(gains) - 0.5
            return np.asarray(np.interp(places, nodes, gains), np.float32)

        gains = along(1, self._down)[:, None] * along(0, self._across)
        return np.asarray(self._source.read(level, window) * gains[..., None])
