"""Refines a pose from coarse to fine, and weighs the evidence for it.

Every pose gets the same freedom: an affine and a gentle bend, fitted to matched patches. Each level
is scored before it is fitted, so the evidence is always for a prediction.
"""

from collections.abc import Sequence
from functools import partial

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import IDENTITY, Affine, Array, Image, Matcher, Side, Transform
from histowarp_plugins._membrane import membrane
from histowarp_plugins._patches import Patches, match_patches

# Lengths are in a level's pixels.
RADIUS = 4
"""How far a patch is looked for."""
_IN_PLACE = 2.5
"""A patch that is found within this distance counts as evidence."""
_BY_CHANCE = 0.15
"""About this share of unrelated patches are found in place."""
_LEVEL_WEIGHTS = 0, 0.5, 1, 1, 1
"""The first level only corrects the sweep's coarse steps, and on the second most blobs match."""
_STIFFNESS = 0.12
"""Of the bend, as a patch's weight: about three clear patches outweigh it."""
_MOST_ELONGATION = 1.4
"""Past this, only a turn and a shift are fitted: a thin strip can be squeezed to fit anything."""
_MOST_CORRECTION = 0.3
"""A fit that changes the linear part by more than this has followed chance matches."""


@attrs.frozen(eq=False)
class Fit:
    """`bend` and then `pose` map the template's world to the scene's. `scores` are by level."""

    pose: Affine
    bend: Transform = IDENTITY
    scores: tuple[float, ...] = ()

    @property
    def bent(self) -> Transform:
        return self.bend.then(self.pose)

    @property
    def evidence(self) -> float:
        weights = _LEVEL_WEIGHTS[: len(self.scores)]
        return float(np.dot(self.scores, weights) / max(sum(weights), 1))


def deepened(fit: Fit, matcher: Matcher, levels: Sequence[Image], scene: Side) -> Fit:
    """Carry a fit on through those of the template's levels that it has not seen."""
    for view in levels[len(fit.scores) :]:
        patches = match_patches(matcher, view, scene.image(view.grid, fit.bent), RADIUS)
        fit = attrs.evolve(refitted(fit, patches), scores=(*fit.scores, _score(patches)))
    return fit


def _score(patches: Patches) -> float:
    """Chance scores zero. The root of the count gives it one spread for any amount of tissue."""
    found = patches.prominence * (patches.within(_IN_PLACE) - _BY_CHANCE)
    return max(float(found @ patches.fixed_texture / np.sqrt(patches.fixed_texture.sum() + 1)), 0)


def refitted(fit: Fit, patches: Patches, trust: Array | float = 1.0) -> Fit:
    """Return the fit that follows patches which were matched under this one."""
    if len(patches.centres) < 4:
        return fit
    source, target, weights = patches.pairs()
    weights = weights * trust
    target, tolerance = fit.bend(target), _IN_PLACE * patches.grid.pixel
    step = numerics.fit_robustly(numerics.fit_affine, source, target, weights, tolerance, 2)
    if step.then(fit.pose).elongation > _MOST_ELONGATION:
        rigid = partial(numerics.fit_similarity, scale=1.0)
        step = numerics.fit_robustly(rigid, source, target, weights, tolerance, 2)
    if np.abs(step.linear - np.eye(2)).max() > _MOST_CORRECTION:
        return fit
    left = patches.on_cells(step.inverse()(target) - source)
    vectors = membrane(left, patches.on_cells(weights), _STIFFNESS)
    return Fit(step.then(fit.pose), numerics.Field.from_vectors(patches.cells, vectors))
