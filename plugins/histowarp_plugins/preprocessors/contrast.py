"""Turns any image into grey values that span the tissue's own range."""

from functools import partial

import attrs
import numpy as np

from histowarp.plugin import Appearance, Array, Note, Preprocessor, Side, State, component, option

_OVERVIEW = 256
_SIGNAL, _SPARSE = 0.02, 0.16
"""Signal is what lies above the first share of the range. Its median is sparse below the second."""
_ROOM = 0.2
"""The overview is smoother than the working image, which must not saturate."""


@component("contrast")
class Contrast(Preprocessor):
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
        look = side.appearance
        if brightest - darkest < 1e-4 * abs(look.white - look.black):  # A speck on an empty slide.
            return side
        if _is_sparse(values, look.background, darkest, brightest):
            lifted = look.grey.mapped(partial(_lifted, look.background, brightest))
            return attrs.evolve(side, appearance=Appearance(lifted, 0.0, 1 + 2 * _ROOM, 0.0))
        room = _ROOM * (brightest - darkest)
        ends = (darkest - room, brightest + room)[:: 1 if look.white > look.black else -1]
        return attrs.evolve(side, appearance=attrs.evolve(look, black=ends[0], white=ends[1]))


def _is_sparse(values: Array, background: float, darkest: float, brightest: float) -> bool:
    span = brightest - darkest
    signal = values[values > background + _SIGNAL * span] - background
    return bool(
        background < darkest + _SIGNAL * span
        and len(signal) > 0
        and np.median(signal) < _SPARSE * span
    )


def _lifted(background: float, brightest: float, pixels: Array) -> Array:
    """The root, but straight near zero, where it would blow up the noise."""
    shares = (pixels - np.float32(background)) / np.float32(brightest - background)
    return np.asarray(shares / np.sqrt(np.abs(shares) + np.float32(_SIGNAL)))
