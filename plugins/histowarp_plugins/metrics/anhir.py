"""The measures of the ANHIR challenge (Borovec et al., IEEE TMI 2020)."""

import numpy as np

from histowarp.plugin import Landmarks, Metric, State, component


@component("anhir")
class Anhir(Metric):
    """ANHIR's rTRE, a landmark's error over the fixed image's diagonal, and its robustness.

    `robustness` is the share of landmarks that end nearer their partners than their pixel
    coordinates were before any registration.
    """

    needs_images = False
    best_when_high = ("robustness",)

    def measure(self, state: State, landmarks: Landmarks | None) -> dict[str, float]:
        if landmarks is None:
            return {}
        fixed, moving = state.fixed.grid, state.moving.grid
        after = np.hypot(*(landmarks.misses(state.transform) / fixed.spacing).T)
        before = np.hypot(
            *(moving.to_pixels(landmarks.moving) - fixed.to_pixels(landmarks.fixed)).T
        )
        relative = after / np.hypot(*fixed.shape)
        return {
            "median_rtre": float(np.median(relative)),
            "mean_rtre": float(relative.mean()),
            "max_rtre": float(relative.max()),
            "robustness": float((after < before - 1e-9).mean()),  # Rounding is no gain.
        }
