"""Turns any image into grey values that span the tissue's own range.

It is a percentile stretch, since stains and cameras use very different parts of their range. Where
a few bright structures dwarf the rest, a square root keeps the faint ones visible.
"""

from functools import partial

import attrs
import numpy as np

from histowarp.plugin import Appearance, Array, Note, Preprocessor, Side, State, component, option

_OVERVIEW = 256
_SIGNAL = 0.02
"""Signal lies above the background by this share of the range."""
_SPARSE = 0.16
"""Signal is sparse if its median is below this share of the range."""
_HEADROOM = 0.2
"""The range is widened by this share at each end, since finer levels have more contrast."""


@component("contrast")
class ContrastStretch(Preprocessor):
    """Chooses channels by what they hold, and stretches faint stains and 16-bit data.

    Empty channels are left out. Against a brightfield stain, a nuclear channel is used alone.
    Sparse signal, such as collagen fibres, is shown on a root scale.
    """

    clip: float = option(
        0.05, "Percentage of pixels that may saturate at each end.", minimum=0, maximum=25
    )

    def apply(self, state: State) -> State:
        from histowarp_plugins.preprocessors._channels import chosen_channels

        sides = state.fixed, state.moving
        stretched = []
        for side, (weights, note) in zip(sides, chosen_channels(sides), strict=True):
            if weights:
                side = attrs.evolve(side, appearance=Appearance.of(side.scan.mixed(weights)))
                state = state.reporting(Note(note))
            stretched.append(self._stretched(side))
        return attrs.evolve(state, fixed=stretched[0], moving=stretched[1])

    def _stretched(self, side: Side) -> Side:
        from histowarp_plugins.preprocessors._defects import tissue_range, without_defects

        side, grid = without_defects(side), side.grid.fitted(_OVERVIEW)
        pixels = side.appearance.grey.on(grid, fill=np.nan)[..., 0]
        if side.mask or side.exclude or side.clutter:
            pixels[~side.image(grid).valid] = np.nan
        values = pixels[np.isfinite(pixels)].clip(*tissue_range(pixels))
        if len(values) == 0:
            return side
        darkest, brightest = np.percentile(values, [self.clip, 100 - self.clip]).tolist()
        appearance = side.appearance
        if brightest - darkest < 1e-4 * abs(
            appearance.white - appearance.black
        ):  # A speck on an empty slide.
            return side
        if _is_sparse(values, appearance.background, darkest, brightest):
            scaled = appearance.grey.mapped(partial(_root_scaled, appearance.background, brightest))
            return attrs.evolve(side, appearance=Appearance(scaled, 0.0, 1 + 2 * _HEADROOM, 0.0))
        room = _HEADROOM * (brightest - darkest)
        ends = (darkest - room, brightest + room)[
            :: 1 if appearance.white > appearance.black else -1
        ]
        return attrs.evolve(side, appearance=attrs.evolve(appearance, black=ends[0], white=ends[1]))


def _is_sparse(values: Array, background: float, darkest: float, brightest: float) -> bool:
    span = brightest - darkest
    signal = values[values > background + _SIGNAL * span] - background
    return bool(
        background < darkest + _SIGNAL * span
        and len(signal) > 0
        and np.median(signal) < _SPARSE * span
    )


def _root_scaled(background: float, brightest: float, pixels: Array) -> Array:
    """The root, but straight near zero, where it would blow up the noise."""
    shares = (pixels - np.float32(background)) / np.float32(brightest - background)
    return np.asarray(shares / np.sqrt(np.abs(shares) + np.float32(_SIGNAL)))
