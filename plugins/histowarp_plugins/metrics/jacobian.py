"""The Jacobian determinant: the local change of area, which shows folds and distorted cells."""

import numpy as np

from histowarp import numerics
from histowarp.plugin import Landmarks, Metric, State, component
from histowarp_plugins._geometry import same_units


@component("jacobian")
class Jacobian(Metric):
    """The local change of area over the tissue: 1 is none, and mirroring does not count.

    Without both pixel sizes, it is over its median. `folded` is the share where it is not positive.
    """

    best_when_high = ("min",)

    def measure(self, state: State, landmarks: Landmarks | None) -> dict[str, float]:
        grid = state.grid.fitted(192)
        everywhere = numerics.area_ratios(state.transform, grid, true_size=same_units(state))
        tissue = state.fixed.tissue_on(grid)
        ratios = everywhere[tissue] if tissue.any() else everywhere
        return {
            "min": float(ratios.min()),
            "median": float(np.median(ratios)),
            "max": float(ratios.max()),
            "log_std": float(np.log(np.maximum(ratios, 0.01)).std()),
            "folded": float((everywhere <= 0).mean()),
        }
