"""Aligns a stack by optimising the graph of its links, so that no error is handed down a chain."""

from collections.abc import Mapping, Sequence

import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, Grid, component, option
from histowarp.plugin.volumes import Alignment, Link, StackAligner, StackImage

_LEAST_AREA = 0.3
"""A bend shrinks no place below this share of its area."""


@component("pose-graph")
class PoseGraph(StackAligner):
    """Solves all the rigid poses at once, and leaves out the links that the others outvote.

    It names the sections that seem to be listed out of order.
    """

    smooth: bool = option(True, "Even out each section's own distortion by its neighbours.")

    def align(self, images: Mapping[int, StackImage], links: Sequence[Link]) -> Alignment:
        from histowarp_plugins.stacks._order import order_doubts
        from histowarp_plugins.stacks._poses import solve_poses
        from histowarp_plugins.stacks._sizes import with_true_sizes

        poses, used = solve_poses(with_true_sizes(links, images))
        return Alignment(poses, used, order_doubts(images, used))

    def bend(self, grid: Grid, offsets: Array, distances: Array) -> Array:
        """Move each point onto the straight line through it and its matches in the neighbours.

        A line, unlike a mean, does not pull the ends of a tapering specimen towards its middle.
        """
        if not self.smooth:
            return super().bend(grid, offsets, distances)
        z = np.r_[0.0, distances] / np.abs(distances).max()
        weights = np.linalg.pinv(np.column_stack([np.ones(len(z)), z]))[0, 1:]
        smooth = numerics.gaussian(np.tensordot(weights, offsets, 1) / grid.pixel, 1.0)
        return numerics.unfold(smooth, _LEAST_AREA) * grid.pixel
