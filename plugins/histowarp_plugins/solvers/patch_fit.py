"""A robust fit to matched patches."""

from functools import partial

import numpy as np

from histowarp import numerics
from histowarp.plugin import Solver, State, TransformModel, component, option
from histowarp_plugins._geometry import matcher_of

_LEAST_SUPPORT = 0.35
"""A fit that meets a smaller share of the patches has followed chance, and is dropped."""


@component("patch-fit")
class PatchFit(Solver):
    """Matches patches by their edges' directions, and fits a transform, ignoring outliers."""

    transform: TransformModel = option("affine", "The family that is fitted.")
    size: int = option(224, "Pixels along the longer side, at the end.", minimum=32, maximum=2048)
    levels: int = option(2, "Sizes to go through, each twice the last.", minimum=1, maximum=5)
    radius: int = option(6, "How far a patch is looked for, in pixels.", minimum=1, maximum=24)

    def apply(self, state: State) -> State:
        from histowarp_plugins._patches import match_patches

        for level in reversed(range(self.levels)):
            grid = state.grid.fitted(max(self.size >> level, 32))
            source, target, weights = match_patches(
                matcher_of(state), *state.images(grid), self.radius
            ).pairs()
            if len(source) >= 6:
                fit = partial(self.transform.checked_fit, domain=grid)
                correction = numerics.fit_robustly(fit, source, target, weights, 2 * grid.pixel)
                met = np.hypot(*(correction(source) - target).T) < 2 * grid.pixel
                if met @ weights > _LEAST_SUPPORT * weights.sum():
                    state = state.refined(correction)
        return state
