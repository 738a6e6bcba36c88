"""Inverse consistency: whether points that are carried there and back return to their start."""

import numpy as np

from histowarp import numerics
from histowarp.plugin import Landmarks, Metric, State, component


@component("consistency")
class Consistency(Metric):
    """How far points miss their start, in fixed pixels, when carried there and back.

    `lost` is the share that misses by over 0.1 px, which happens only where a field folds.
    """

    def measure(self, state: State, landmarks: Landmarks | None) -> dict[str, float]:
        points = state.grid.with_shape((47, 47)).points()
        gaps = numerics.return_misses(state.transform, points)
        misses = np.hypot(*(gaps / state.fixed.grid.spacing).T)
        return {
            "mean_px": float(misses.mean()),
            "max_px": float(misses.max()),
            "lost": float((misses > 0.1).mean()),
        }
