"""Gives the user's guide points the last word.

Dense solvers follow the images, and may drift from the guides. This stage bends their result back
through each guide, unless the images show that guide's true partner close by.
"""

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, Depth, Doubt, Note, Points, Solver, State, component

_ROUGH = 0.7
"""Guides are rough if the typical one misses the images' match by this share of the uncertainty.
Exact ones would mostly lie well within it."""


@component("hold-guides")
class HoldGuides(Solver):
    """Bends the result through the guide points, unless the images clearly show a better partner.

    If the images do not confirm the guides' pose, all that earlier stages found is dropped, and
    the guides alone place the tissue. Without guides it does nothing.
    """

    def apply(self, state: State) -> State:
        fixed, moving = state.fixed.guides, state.moving.guides
        if fixed is None or moving is None:
            return state
        from histowarp_plugins import _guides
        from histowarp_plugins._standing import standing

        allowed = _guides.tolerance(state)
        kept = _guides.agreeing(fixed, moving, allowed)
        fixed, moving, transform = fixed[kept], moving[kept], state.transform
        gaps = _guides.misses(transform, fixed, moving)
        found = standing(state)
        if np.median(gaps) < allowed and found.believed:
            radii = _uncertainty_at(state, fixed)
            rough = np.median(gaps / radii) > _ROUGH
            refined = (gaps < allowed) & ((gaps > radii) | (rough & (radii < allowed)))
            moving = np.where(refined[:, None], transform(fixed), moving)
            if (gaps >= allowed).any():
                state = state.reporting(_disputed(state, fixed, moving, gaps >= allowed))
        else:
            if fault := _guides.likely_fault(state, beaten=found.beaten):
                state = state.reporting(Note(fault))
            if not _guides.is_collinear(fixed):
                mirrored = numerics.fit_affine(fixed, moving).mirrored
                pose = _guides.similarity(fixed, moving, mirrored=mirrored)
                transform = _guides.fitted(numerics.fit_affine, pose, fixed, moving, allowed)
                findings = tuple(each for each in state.findings if not isinstance(each, Depth))
                state = attrs.evolve(state, findings=findings, confidence=None)
        return attrs.evolve(state, transform=_guides.through(transform, fixed, moving, state.grid))


def _uncertainty_at(state: State, points: Points) -> Array:
    from histowarp_plugins._precision import Precision

    radius = Precision(state).radius
    last = np.flip(radius.grid.shape) - 1
    x, y = np.clip(radius.grid.to_pixels(points).round(), 0, last).astype(int).T
    return np.asarray(radius.on(radius.grid)[y, x, 0])


def _disputed(state: State, fixed: Points, moving: Points, disputed: Array) -> Doubt:
    """Name guides by their numbers in the user's lists, of which a piece holds only some."""
    sides = (side.whole or side for side in (state.fixed, state.moving))
    given = np.hstack([np.asarray(side.guides) for side in sides])
    found = (given[:, None] == np.hstack([fixed, moving])[disputed]).all(axis=2).any(axis=1)
    listed = ", ".join(map(str, np.flatnonzero(found) + 1))
    return Doubt(f"it follows the guides, but the images show another partner for number {listed}")
