"""Gives the user's guide points the last word."""

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Depth, Doubt, Points, Solver, State, component

_ROUGH = 0.7
"""Guides are rough if the typical one misses the images' match by this share of its radius."""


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
        from histowarp_plugins._guides import agreeing, is_flat, misses, through, tolerance
        from histowarp_plugins._precision import Precision
        from histowarp_plugins._standing import standing

        allowed = tolerance(state)
        kept = agreeing(fixed, moving, allowed)
        fixed, moving, transform = fixed[kept], moving[kept], state.transform
        gaps = misses(transform, fixed, moving)
        if np.median(gaps) < allowed and standing(state).believed:
            radius = Precision(state).radius
            x, y = (
                np.clip(radius.grid.to_pixels(fixed).round(), 0, np.flip(radius.grid.shape) - 1)
                .astype(int)
                .T
            )
            radii = radius.on(radius.grid)[y, x, 0]
            # Exact guides would mostly lie well within the radius. If they do not, all are rough.
            rough = np.median(gaps / radii) > _ROUGH
            refined = (gaps < allowed) & ((gaps > radii) | (rough & (radii < allowed)))
            moving = np.where(refined[:, None], transform(fixed), moving)
            if (gaps >= allowed).any():
                state = state.reporting(_disputed(state, fixed[gaps >= allowed]))
        elif not is_flat(fixed):
            transform = numerics.fit_affine(fixed, moving)
            findings = tuple(each for each in state.findings if not isinstance(each, Depth))
            state = attrs.evolve(state, findings=findings, confidence=None)
        return attrs.evolve(state, transform=through(transform, fixed, moving, state.grid))


def _disputed(state: State, guides: Points) -> Doubt:
    every = np.asarray((state.fixed.whole or state.fixed).guides)
    numbers = np.flatnonzero((every[:, None] == guides).all(axis=2).any(axis=1)) + 1
    listed = ", ".join(map(str, numbers))
    return Doubt(f"it follows the guides, but the images show another partner for number {listed}")
