"""Local change of area."""

import numpy as np

from histowarp import numerics
from histowarp.plugin import Landmarks, Metric, State, component


@component("jacobian")
class Jacobian(Metric):
    """The Jacobian over its median, so that mirroring and overall scale do not count.

    `folded` is the share of the working grid where it is not positive.
    """

    best_when_high = ("min",)

    def measure(self, state: State, landmarks: Landmarks | None) -> dict[str, float]:
        ratios = numerics.area_ratios(state.transform, state.grid.fitted(192))
        return {
            "min": float(ratios.min()),
            "max": float(ratios.max()),
            "log_std": float(np.log(np.maximum(ratios, 0.01)).std()),
            "folded": float((ratios <= 0).mean()),
        }
