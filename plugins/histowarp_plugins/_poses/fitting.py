"""Refines a pose from coarse to fine, and weighs the evidence for it.

Every pose gets the same freedom: an affine and a gentle bend, fitted to matched patches. Each level
is scored before it is fitted, so the evidence is always for a prediction.
"""

from collections.abc import Sequence
from functools import cached_property, partial
from operator import mul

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
_MIRROR_PRICE = 0.07
"""Sections are seldom flipped, so a mirrored pose's evidence counts this share less."""
_MOST_CORRECTION = 0.3
"""A fit that changes the linear part by more than this has followed chance matches."""


@attrs.frozen(eq=False)
class Fit:
    """`bend` and then `pose` map the template's world to the scene's. `scores` are by level.

    `residuals` are the patches that the pose was fitted to, with the misses that it left.
    """

    pose: Affine
    scores: tuple[float, ...] = ()
    residuals: tuple[Patches, Array, Array] | None = None

    @cached_property
    def bend(self) -> Transform:
        if self.residuals is None:
            return IDENTITY
        patches, misses, weights = self.residuals
        vectors = membrane(patches.on_cells(misses), patches.on_cells(weights), _STIFFNESS)
        return numerics.Field.from_vectors(patches.cells, vectors)

    @property
    def bent(self) -> Transform:
        return self.bend.then(self.pose)

    @property
    def evidence(self) -> float:
        return evidence_of(self.scores)

    @property
    def credence(self) -> float:
        """The evidence, less a little if the section would have been flipped."""
        return self.evidence * (1 - _MIRROR_PRICE * self.pose.mirrored)


def evidence_of(scores: Sequence[float]) -> float:
    """Return the weighted mean of the levels' scores."""
    weights = _LEVEL_WEIGHTS[: len(scores)]
    return sum(map(mul, scores, weights)) / (sum(weights) or 1)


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
    a, b, _, c, d, _ = step.coefficients
    if max(map(abs, (a - 1, b, c, d - 1))) > _MOST_CORRECTION:
        return fit
    return Fit(step.then(fit.pose), (), (patches, step.inverse()(target) - source, weights))
