"""An image source placed in the world."""

import math
import threading
from collections.abc import Callable, Sequence
from functools import partial

import attrs
import numpy as np
from numpy.typing import ArrayLike

from histowarp.numerics.piece_resampler import resampler_for
from histowarp.numerics.resampler import Resampler, read_reduced
from histowarp.numerics.rounding import shrunk
from histowarp.numerics.threads import parallel_ranges
from histowarp.values.arrays import Array
from histowarp.values.grid import Grid, Window
from histowarp.values.source import ArraySource, Channel, ImageSource
from histowarp.values.transform import IDENTITY, Transform

_OVERVIEW_VALUES = 16_000_000
_BAND = 2**18
"""Channels are mixed in bands of so many pixels, which threads share and the cache holds."""
_FLAT, _BRIGHT = 0.12, 0.55
"""Glass has under the first share of tissue's texture, and brightfield over the second of white."""


@attrs.frozen(eq=False)
class Scan:
    """An image placed in a world: a lazy `source`, and the `grid` of its full-resolution pixels."""

    source: ImageSource
    grid: Grid

    @classmethod
    def of(cls, pixels: Array, grid: Grid) -> "Scan":
        """Place an array in the world. A boolean mask becomes shares from 0 to 1."""
        return cls(ArraySource(pixels.astype(np.float32) if pixels.dtype == bool else pixels), grid)

    def resampler(
        self,
        target: Grid,
        transform: Transform = IDENTITY,
        *,
        fill: ArrayLike = 0,
        labels: bool = False,
    ) -> Resampler:
        """Return what reads this scan on the `target` grid, a window at a time.

        `transform` maps the target's world to this scan's, and `fill` stands outside the scan.
        With `labels`, values are never blended.
        """
        to_source = transform.then(self.grid.to_pixels)
        return resampler_for(self.source, target, to_source, fill, labels)

    def on(
        self,
        target: Grid,
        transform: Transform = IDENTITY,
        *,
        fill: ArrayLike = 0,
        labels: bool = False,
    ) -> Array:
        """Return the whole target grid as (rows, columns, channels). See `resampler`."""
        return self.resampler(target, transform, fill=fill, labels=labels)(whole(target))[0]

    def covers(self, target: Grid, transform: Transform = IDENTITY) -> Array:
        """Return a mask's value on the target grid, as booleans."""
        return self.on(target, transform)[..., 0] >= 0.5

    def with_overview(self) -> "Scan":
        """Return this scan with its coarse levels kept in memory after their first use."""
        return Scan(_Overview(self.source), self.grid)

    def mapped(self, to_grey: Callable[[Array], Array]) -> "Scan":
        """Return one float32 channel, made lazily from each block of (rows, columns, channels)."""
        return Scan(_Overview(_Mapped(self.source, to_grey)), self.grid)

    def mixed(self, weights: Sequence[float]) -> "Scan":
        """Return the weighted sum of the channels, with NaN where a value is missing."""
        return self.mapped(partial(_weighted_sum, np.array(weights, np.float32)))

    def background(self) -> Array:
        """Return each channel's value on glass or wax: the commonest near the image's edge.

        Where tissue fills the frame, it is that of the clearest places: bright in brightfield.
        """
        pixels = self.on(self.grid.with_shape((48, 48)))
        rim = np.ones((48, 48), bool)
        rim[5:-5, 5:-5] = False
        grey = pixels.mean(axis=2)
        if _is_flat(grey, rim):
            return np.array([_mode(values) for values in pixels[rim].T], pixels.dtype)
        pixels = np.nan_to_num(self.on(self.grid.with_shape((192, 192))), nan=np.nanmedian(grey))
        bright = np.nanmedian(grey) > _BRIGHT * (
            255 if 1 < np.nanmax(grey) <= 255 else np.nanmax(grey)
        )
        return np.asarray(np.percentile(pixels, 99 if bright else 1, axis=(0, 1)), pixels.dtype)


def whole(grid: Grid) -> Window:
    return slice(0, grid.shape[0]), slice(0, grid.shape[1])


def _is_flat(grey: Array, rim: Array) -> bool:
    """Say whether enough of an overview's rim has no more texture than glass has."""
    steps = np.abs(np.diff(grey, axis=0, append=grey[-1:])) + np.abs(
        np.diff(grey, axis=1, append=grey[:, -1:])
    )
    if not (known := np.isfinite(steps))[rim].any():
        return True
    return bool(np.percentile(steps[rim & known], 20) <= _FLAT * np.percentile(steps[known], 90))


def _mode(values: Array) -> float:
    """The middle of the narrowest range that holds a third of the values."""
    ordered = np.sort(values[np.isfinite(values)]).astype(float)
    if (third := len(ordered) // 3) == 0:
        return 0.0
    return float(ordered[np.argmin(ordered[third:] - ordered[:-third]) + third // 2])


def _weighted_sum(weights: Array, pixels: Array) -> Array:
    first, *others = np.flatnonzero(weights)
    total = np.multiply(pixels[..., first], weights[first], dtype=np.float32)
    for channel in others:
        total += pixels[..., channel] * weights[channel]
    return np.asarray(total)


class _Mapped(ImageSource):
    def __init__(self, source: ImageSource, to_grey: Callable[[Array], Array]) -> None:
        self._source, self._to_grey = source, to_grey
        self.info = attrs.evolve(source.info, dtype=np.dtype(np.float32), channels=(Channel(),))

    def read(self, level: int, window: Window) -> Array:
        pixels = self._source.read(level, window)
        grey = np.empty((*pixels.shape[:2], 1), np.float32)
        height = _BAND // max(pixels.shape[1], 1) + 1

        def fill(start: int, stop: int) -> None:
            for top in range(start, stop, height):
                rows = slice(top, min(top + height, stop))
                grey[rows] = np.reshape(self._to_grey(pixels[rows]), grey[rows].shape)

        parallel_ranges(fill, len(grey), height)
        return grey


class _Overview(ImageSource):
    """The source's fine levels, then a pyramid in memory that starts at a few megapixels."""

    def __init__(self, source: ImageSource) -> None:
        levels = source.info.levels
        budget = _OVERVIEW_VALUES / max(len(source.info.channels), 3)
        reduction = math.sqrt(levels[0].size / budget)
        # A stored level that is a little too coarse is far cheaper than the one before it.
        self._level = max(i for i, at in enumerate(levels) if i == 0 or at.pixel <= 2 * reduction)
        self._factor = max(math.ceil(reduction / levels[self._level].pixel), 1)
        kept = [levels[self._level].reduced(self._factor)]
        self._lazy = self._level + (self._factor > 1)
        while max(kept[-1].shape) > 32:
            kept.append(kept[-1].reduced(2))
        self.info = attrs.evolve(source.info, levels=(*levels[: self._lazy], *kept))
        self._source = source
        self._lock = threading.Lock()
        self._pyramid: list[Array] = []

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def read(self, level: int, window: Window) -> Array:
        if level < self._lazy:
            return self._source.read(level, window)
        with self._lock:
            if not self._pyramid:
                factor = (self._factor, self._factor)
                first = self.info.levels[self._lazy]
                self._pyramid.append(read_reduced(self._source, self._level, factor, whole(first)))
            while len(self._pyramid) <= level - self._lazy:
                self._pyramid.append(shrunk(self._pyramid[-1], 2, rgb=self.info.rgb))
        return self._pyramid[level - self._lazy][window]

    def read_labels(self, window: Window) -> Array:
        return self._source.read_labels(window)
