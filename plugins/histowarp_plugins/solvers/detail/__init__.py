"""Goes on to finer levels for as long as the images share detail."""

import math

import numpy as np

from histowarp.plugin import Depth, Length, Solver, State, component, option, parse_length
from histowarp_plugins._geometry import coarser_pixel, in_fixed_units

_LONGEST_STEP, _LEAST_STEP = 2.3, 1.7
"""A level is at most the first factor finer than the last. Less than the second is not tried."""


@component("detail")
class Detail(Solver):
    """Matches patches at finer and finer levels, down to cells where the images share them.

    A few probes test each level first. A level is kept only if its fit predicts the patches that
    were held out of it, and those choose its stiffness.
    """

    pixel_size: Length = option("2um", "The finest pixel size, if an image's own is known.")
    megapixels: float = option(256.0, "No level may have more than this.", minimum=0, maximum=2000)

    def apply(self, state: State) -> State:
        reached = state.finding(Depth)
        start = reached.pixel if reached else max(state.grid.pixel, coarser_pixel(state))
        depth, uncertainty = start, reached.uncertainty if reached else None
        finest, why = self._finest(state)
        count = (
            math.ceil(math.log(start / finest, _LONGEST_STEP))
            if start > _LEAST_STEP * finest
            else 0
        )
        for pixel in np.geomspace(start, finest, count + 1)[1:].tolist():
            from histowarp_plugins._probes import share_detail
            from histowarp_plugins.solvers.detail._level import solved

            grid = state.grid.with_spacing((pixel, pixel))
            if not share_detail(state, pixel):
                why = "the images share no finer detail"
                break
            if grid.size > self.megapixels * 1e6:
                why = "a finer level is past the limit that `detail.megapixels` sets"
                break
            correction, uncertainty = solved(state, grid, uncertainty)
            depth = pixel
            if correction is not None:
                state = state.refined(correction)
        return state.reporting(Depth(depth, why, uncertainty))

    def _finest(self, state: State) -> tuple[float, str]:
        finest = coarser_pixel(state)
        if state.fixed.grid.calibrated or state.moving.grid.calibrated:
            wanted = in_fixed_units(state, parse_length(self.pixel_size))
            if wanted > finest:
                return wanted, "that is as fine as `detail.pixel_size` asks"
        return finest, "the coarser image holds little more"
