"""Mutual information, from the joint histogram of the two grey images.

It assumes no relation between their values, so it suits different stains and modalities.
"""

import numpy as np

from histowarp.plugin import Array, Landmarks, Metric, State, component, option


@component("mutual-information")
class MutualInformation(Metric):
    """What one image's grey value tells of the other's, over the fixed image's tissue, in `bits`.

    `normalised` is (H(fixed) + H(moving)) / H(both), from 1 to 2. Tissue that the moving image
    does not reach counts against its background, so every transform is scored on the same pixels.
    """

    best_when_high = ("bits", "normalised")

    bins: int = option(32, "Grey levels of each image in the histogram.", minimum=2, maximum=256)

    def measure(self, state: State, landmarks: Landmarks | None) -> dict[str, float]:
        fixed, moving = state.images()
        tissue = fixed.valid & state.fixed.tissue_on(state.grid)
        joint, *_ = np.histogram2d(
            fixed.pixels[tissue], moving.pixels[tissue], self.bins, [(0, 1), (0, 1)]
        )
        if (together := _entropy(joint)) == 0:
            return {}
        apart = _entropy(joint.sum(axis=0)) + _entropy(joint.sum(axis=1))
        return {"bits": apart - together, "normalised": apart / together}


def _entropy(counts: Array) -> float:
    shares = counts[counts > 0] / counts.sum()
    return float(-(shares * np.log2(shares)).sum())
