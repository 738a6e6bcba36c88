"""The paper's linear registration, Eq. 1."""

import numpy as np

from histowarp import numerics
from histowarp.plugin import (
    Affine,
    Array,
    FeatureExtractor,
    Grid,
    Optimizer,
    ParametricModel,
    Solver,
    State,
    component,
    option,
)

_SAMPLES = 6000


@component("feature-fit")
class FeatureFit(Solver):
    """Minimises the Euclidean distance between descriptors over a family of linear transforms.

    The search is local, so the pose must be roughly right.
    """

    features: FeatureExtractor = option("dense-sift", "What is compared at each pixel.")
    transform: ParametricModel = option("similarity", "The family that is searched.")
    optimizer: Optimizer = option("nelder-mead", "How it is searched.")
    levels: int = option(3, "Sizes to go through, each twice the last.", minimum=1, maximum=6)
    reach: float = option(
        0.2, "The largest correction, as a share of the grid's radius.", minimum=0.001, maximum=0.45
    )
    evaluations: int = option(400, "The optimizer's budget on each level.", minimum=10)

    def apply(self, state: State) -> State:
        reach = self.reach
        for level in reversed(range(self.levels)):
            grid = state.grid.reduced(2**level)
            if level == 0 or max(grid.shape) >= 48:
                state = state.refined(self._correction(state, grid, reach))
                reach = reach / 2
        return state

    def _correction(self, state: State, grid: Grid, reach: float) -> Affine:
        from histowarp_plugins.solvers._feature_distance import mean_distance

        fixed, moving = state.images(grid)
        first, second = numerics.parallel_map(self.features.describe, (fixed, moving))
        usable, other = (numerics.erode(i.valid, self.features.reach // 2) for i in (fixed, moving))
        step = int(np.sqrt(grid.size / _SAMPLES)) + 1
        samples = np.argwhere(usable[::step, ::step]) * step
        to_unit = Affine.about(np.eye(2) * 2 / max(grid.extent), grid.centre, (0, 0))
        into = grid.to_world.then(to_unit)
        back = to_unit.inverse().then(grid.to_pixels)

        def in_pixels(parameters: Array) -> Array:
            return np.asarray(back.matrix @ self.transform.build(parameters).matrix @ into.matrix)

        def cost(parameters: Array) -> float:
            return mean_distance(first, second, other, samples, in_pixels(parameters))

        start = np.zeros(self.transform.size)
        bounds = np.tile([-reach, reach], (len(start), 1))
        best = self.optimizer.search(cost, start, bounds, self.evaluations)
        best = best if cost(best) < cost(start) - 1e-6 else start
        return Affine(grid.to_world.matrix @ in_pixels(best) @ grid.to_pixels.matrix)
