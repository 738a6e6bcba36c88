"""SIFTFlow (Liu, Yuen and Torralba 2011), which is Eq. 2 of Shojaii and Martel.

It finds the whole-pixel flow (u, v) of least energy: the L1 distance between matched descriptors,
plus η(|u| + |v|), plus min(α|Δu|, d) + min(α|Δv|, d) between neighbours. Descriptors match across
stains, where grey values do not, and the limit d lets the flow jump at a tear.

`_pyramid` goes from coarse to fine. On each level `_costs` compares the descriptors, and `_beliefs`
minimises the energy with the sweeps of `_chains`.
"""

import numpy as np

from histowarp.plugin import DenseSolver, FeatureExtractor, Flow, Image, component, option
from histowarp_plugins.features.dense_sift import DenseSift


@component("siftflow")
class SiftFlow(DenseSolver):
    """Matches descriptors by belief propagation, coarse to fine. Alone, its flow may fold."""

    features: FeatureExtractor = option(
        {"use": "dense-sift", "cell_size": 3}, "What is compared at each pixel."
    )
    alpha: float = option(
        2.0,
        "The paper's α: the cost of a pixel's difference between neighbours. More is stiffer.",
        minimum=0,
        maximum=1000,
        tune=(0.1, 10),
    )
    eta: float = option(
        0.005,
        "The paper's η: the cost of a pixel of displacement. More moves less.",
        minimum=0,
        maximum=1000,
        tune=(0.0005, 0.1),
    )
    d: float = option(
        40.0,
        "The paper's d: the most that a tear costs per pixel.",
        minimum=0,
        maximum=1000,
        plot=(1, 100),
    )
    coarse_alpha: float = option(
        1.0, "α is multiplied by this on each coarser level.", minimum=0.1, maximum=2
    )
    levels: int = option(4, "Levels of the pyramid, each half the last.", minimum=1, maximum=8)
    top_radius: int = option(10, "Search radius on the coarsest level.", minimum=1, maximum=24)
    radius: int = option(
        2, "Search radius on the finest level; each coarser one adds 1.", minimum=1, maximum=12
    )
    rounds: int = option(3, "Rounds of messages on each level.", minimum=1, maximum=100)
    step: int = option(1, "Solve for every so many pixels; 2 is faster.", minimum=1, maximum=8)
    fine_step: int = option(
        2,
        "A larger step for the two finest levels. The flow is then smoothed and interpolated.",
        minimum=1,
        maximum=8,
    )
    subpixel: bool = option(True, "Refine whole-pixel vectors from the neighbouring costs.")

    @property
    def data_weight(self) -> float:
        """Brings any extractor's distances to those of the paper's descriptor."""
        return DenseSift().distance / self.features.distance

    def solve(self, fixed: Image, moving: Image) -> Flow:
        from histowarp_plugins.solvers.siftflow._pyramid import Settings, coarse_to_fine

        settings = Settings(*(getattr(self, name) for name in Settings._fields))
        return Flow(coarse_to_fine(settings, fixed, moving), step=self.step)

    def energy(self, fixed: Image, moving: Image, flow: Flow) -> float:
        """Return Eq. 2 per node, leaving out of the data term what is not valid."""
        vectors = np.rint(flow.vectors).astype(int)
        rows, columns = np.indices(vectors.shape[:2]) * flow.step
        to_rows = np.clip(rows + vectors[..., 1], 0, fixed.grid.shape[0] - 1)
        to_columns = np.clip(columns + vectors[..., 0], 0, fixed.grid.shape[1] - 1)
        features = self.features.for_pair(fixed, moving)
        first = features.describe(fixed)[rows, columns]
        second = features.describe(moving)[to_rows, to_columns]
        distances = (np.maximum(first, second) - np.minimum(first, second)).sum(axis=2)
        counted = fixed.valid[rows, columns] & moving.valid[to_rows, to_columns]
        total = distances[counted].sum() * self.data_weight / 255 + self.eta * abs(vectors).sum()
        for axis in (0, 1):
            jumps = self.alpha * np.abs(np.diff(vectors, axis=axis))
            total += np.minimum(jumps, self.d).sum() / flow.step
        return float(total / rows.size)
