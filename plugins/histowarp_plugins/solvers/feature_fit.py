"""The paper's linear registration, Eq. 1.

An optimizer moves a parametric transform until the descriptors of sampled pixels are nearest,
coarse to fine. Descriptors, unlike grey values, stay comparable between a photograph and a stain.
"""

from collections.abc import Callable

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
    Transform,
    component,
    option,
)

_SAMPLES = 6000
_LEAST_BUDGET = 40
"""Calls for each group of parameters, however many groups share the budget."""


@component("feature-fit")
class FeatureFit(Solver):
    """Minimises the Euclidean distance between descriptors over a family of transforms.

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

    def _correction(self, state: State, grid: Grid, reach: float) -> Transform:
        from histowarp_plugins.solvers._feature_distance import mean_distance

        fixed, moving = state.images(grid)
        features = self.features.for_pair(fixed, moving)
        first, second = numerics.parallel_map(features.describe, (fixed, moving))
        usable, other = (numerics.erode(i.valid, self.features.reach // 2) for i in (fixed, moving))
        step = int(np.sqrt(grid.size / _SAMPLES)) + 1
        samples = np.argwhere(usable[::step, ::step]) * step
        to_unit = Affine.about(np.eye(2) * 2 / max(grid.extent), grid.centre, (0, 0))
        points = grid.to_world.then(to_unit)(samples[:, ::-1])
        back = to_unit.inverse().then(grid.to_pixels)

        def cost(parameters: Array) -> float:
            places = self.transform.build(parameters).then(back)(points)
            return mean_distance(first, second, other, samples, places)

        best, groups = np.zeros(self.transform.size), self.transform.parameter_groups
        budget = max(self.evaluations // len(groups), min(self.evaluations, _LEAST_BUDGET))
        for group in groups:
            best = self._improved(cost, best, list(group), reach, budget)
        return _in_world(self.transform.build(best), to_unit, grid)

    def _improved(
        self,
        cost: Callable[[Array], float],
        parameters: Array,
        group: list[int],
        reach: float,
        budget: int,
    ) -> Array:
        def with_group(values: Array) -> Array:
            changed = parameters.copy()
            changed[group] = values
            return changed

        bounds = np.tile([-reach, reach], (len(group), 1))
        found = self.optimizer.search(
            lambda v: cost(with_group(v)), parameters[group], bounds, budget
        )
        return (
            with_group(found) if cost(with_group(found)) < cost(parameters) - 1e-6 else parameters
        )


def _in_world(transform: Transform, to_unit: Affine, grid: Grid) -> Transform:
    chain = to_unit.then(transform).then(to_unit.inverse())
    if isinstance(chain, Affine):
        return chain
    nodes = grid.around(grid.corners, chain.detail, chain.detail)
    return numerics.Field.sample(chain, nodes)
