"""Chooses the grid that solvers work on.

It is sized by the tissue, so that solvers' options in pixels mean the same on any slide.
"""

import attrs
import numpy as np

from histowarp.plugin import Length, Preprocessor, State, component, option, parse_length
from histowarp_plugins._geometry import box_area, coarser_pixel, in_fixed_units, shared_tissue


@component("working-grid")
class WorkingGrid(Preprocessor):
    """Fits the working grid to the tissue, whatever its canvas. Run it after the pose."""

    size: int = option(
        512, "The tissue's box gets about this many pixels squared.", minimum=32, maximum=3500
    )
    pixel_size: Length | None = option(None, "The working pixel size; it replaces `size`.")
    enlarge: float = option(
        1.0,
        "How many times finer than the coarser image `size` may make the grid.",
        minimum=0.01,
        maximum=8,
    )

    def apply(self, state: State) -> State:
        points = shared_tissue(state)
        margin = 0.05 * np.ptp(points, axis=0).max() + 2 * state.fixed.grid.pixel
        corners = state.fixed.grid.corners
        box = np.clip([points.min(0) - margin, points.max(0) + margin], corners[0], corners[2])
        if self.pixel_size is None:
            spacing = max(np.sqrt(box_area(box)) / self.size, coarser_pixel(state) / self.enlarge)
        else:
            spacing = in_fixed_units(state, parse_length(self.pixel_size))
        # Starting on the fixed image's own pixel edges spares it an interpolation at full size.
        box[0] -= (box[0] - corners[0]) % spacing
        return attrs.evolve(state, grid=state.fixed.grid.around(box, spacing))
