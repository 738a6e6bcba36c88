"""Starts from the user's guide points."""

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import (
    GuidedPose,
    InputError,
    Solver,
    State,
    TransformModel,
    component,
    option,
)
from histowarp_plugins._geometry import same_units, shape_keeping


@component("landmarks")
class GuidedStart(Solver):
    """Replaces the transform by a fit to the guide points. Without any, it does nothing."""

    transform: TransformModel = option("affine", "The family that is fitted, mirrored if need be.")

    def apply(self, state: State) -> State:
        fixed, moving = state.fixed.guides, state.moving.guides
        if fixed is None or moving is None:
            return state
        from histowarp_plugins._guides import is_flat

        for side, points in (("fixed", fixed), ("moving", moving)):
            if is_flat(points):
                raise InputError(
                    f"the {side} guide points cannot tell a section from its mirror image: "
                    "give at least three that are not on one line"
                )
        start = shape_keeping(
            numerics.fit_affine(fixed, moving), fixed.mean(axis=0), same_units(state)
        )
        fit = self.transform.checked_fit(
            fixed, start.inverse()(moving), np.ones(len(fixed)), state.fixed.grid
        )
        guided = attrs.evolve(state, transform=fit.then(start)).reporting(GuidedPose())
        return guided.noting(guide_points=len(fixed), mirrored=start.mirrored)
