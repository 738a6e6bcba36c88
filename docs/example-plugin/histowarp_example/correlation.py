import numpy as np

from histowarp.plugin import Landmarks, Metric, State, component


@component("correlation")
class Correlation(Metric):
    """Pearson's correlation of the aligned grey values."""

    def measure(self, state: State, landmarks: Landmarks | None) -> dict[str, float]:
        fixed, moving = state.images()
        both = fixed.valid & moving.valid
        if not both.any():
            return {}
        return {"r": float(np.corrcoef(fixed.pixels[both], moving.pixels[both])[0, 1])}
