"""TV-L1 optical flow, from scikit-image.

It assumes that brightness is constant, so both images first get a local contrast normalisation.
Total variation lets the flow jump, as it does at a small tear.
"""

import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, DenseSolver, Flow, Image, component, option

_CONTRAST = 0.15
"""The local standard deviation that both images are given, in grey values from 0 to 1."""
_NOISE = 0.02
"""Fainter detail than this is not amplified in full."""


@component("tv-l1")
class TvL1(DenseSolver):
    """Matches grey values after evening out their local mean and contrast. Needs equal polarity."""

    attachment: float = option(
        10.0,
        "The weight of the images against smoothness. More is looser.",
        minimum=0.001,
        tune=(1, 100),
    )
    warps: int = option(5, "Warps on each level.", minimum=1, maximum=100)
    window: float = option(
        12.0, "Sigma of the local mean and contrast, in pixels.", minimum=1, maximum=200
    )

    def solve(self, fixed: Image, moving: Image) -> Flow:
        from skimage.registration import optical_flow_tvl1

        # Where either image is unknown, both are flat, so that smoothness alone decides.
        first, second = (
            self._normalised(i.pixels, fixed.valid & moving.valid) for i in (fixed, moving)
        )
        down, across = optical_flow_tvl1(
            first, second, attachment=self.attachment, num_warp=self.warps
        )
        return Flow(np.dstack([across, down]))

    def _normalised(self, pixels: Array, valid: Array) -> Array:
        def local_mean(values: Array) -> Array:
            return np.asarray(numerics.gaussian(values * valid, self.window) / support)

        support = numerics.gaussian(valid, self.window) + 1e-6
        detail = (pixels - local_mean(pixels)) * valid
        return np.asarray(_CONTRAST * detail / (np.sqrt(local_mean(detail * detail)) + _NOISE))
