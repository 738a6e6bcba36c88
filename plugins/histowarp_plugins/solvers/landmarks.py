"""Starts from the user's guide points, by a least-squares fit to those that agree.

A wrong guide would skew the start of every later stage, so it is left out here. Whether the result
follows it in the end is for `hold-guides` to decide.
"""

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import (
    GuidedPose,
    InputError,
    Points,
    Solver,
    State,
    Transform,
    TransformModel,
    component,
    option,
)
from histowarp_plugins._geometry import same_units


@component("landmarks")
class GuidedStart(Solver):
    """Replaces the transform by a fit to the guide points. Without any, it does nothing."""

    transform: TransformModel = option("affine", "The family that is fitted, mirrored if need be.")

    def apply(self, state: State) -> State:
        fixed, moving = state.fixed.guides, state.moving.guides
        if fixed is None or moving is None:
            return state
        from histowarp_plugins import _guides
        from histowarp_plugins._standing import standing

        for frame, points in (("fixed", fixed), ("moving", moving)):
            if _guides.is_collinear(points):
                raise InputError(
                    f"the {frame} guide points cannot tell a section from its mirror image: "
                    "give three different places that are not on one line, or give masks"
                )
        count, allowed = len(fixed), _guides.tolerance(state)
        for choose in (_guides.agreeing, _guides.majority):
            kept = choose(fixed, moving, allowed)
            fixed, moving = fixed[kept], moving[kept]

        def fit(source: Points, target: Points) -> Transform:
            return self.transform.checked_fit(
                source, target, np.ones(len(source)), state.fixed.grid
            )

        def started(mirrored: bool) -> State:
            pose = _guides.similarity(fixed, moving, mirrored=mirrored, rigid=same_units(state))
            transform = _guides.fitted(fit, pose, fixed, moving, allowed)
            guided = attrs.evolve(state, transform=transform).reporting(GuidedPose())
            return guided.noting(guide_points=count, mirrored=mirrored)

        mirrored = numerics.fit_affine(fixed, moving).mirrored
        start = started(mirrored)
        # Both sides of a line meet such guides about as well, so the images choose.
        if _guides.is_thin(fixed, allowed) and not standing(start).believed:
            other = started(not mirrored)
            return other if standing(other).believed else start
        return start
