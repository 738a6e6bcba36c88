"""TV-L1 optical flow, from scikit-image."""

import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, DenseSolver, Flow, Image, component, option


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
            self._evened(i.pixels, fixed.valid & moving.valid) for i in (fixed, moving)
        )
        down, across = optical_flow_tvl1(
            first, second, attachment=self.attachment, num_warp=self.warps
        )
        return Flow(np.dstack([across, down]))

    def _evened(self, pixels: Array, valid: Array) -> Array:
        def local_mean(values: Array) -> Array:
            return np.asarray(numerics.gaussian(values * valid, self.window) / support)

        support = numerics.gaussian(valid, self.window) + 1e-6
        detail = (pixels - local_mean(pixels)) * valid
        return np.asarray(0.15 * detail / (np.sqrt(local_mean(detail * detail)) + 0.02))
