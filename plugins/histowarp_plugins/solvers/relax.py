"""Takes out the bends that the images give no reason for."""

from functools import partial

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Affine, Array, Grid, Image, Solver, State, Transform, component, option
from histowarp_plugins._geometry import coarser_pixel, matcher_of

_NODE_STEP = 4
_LADDER = 1, 10, 100, 3000
"""The stiffnesses that are tried, as multiples of the least."""
_BLOCK = 6
"""The side of a held-out block, in pairs of nodes. It is wider than a dense solver can see."""
_LEAST_CORRELATION = 0.05
_FAINT = 0.15
"""A match is faint if the tissue's mean correlation is below this."""
_AFFINE_SHARE = 0.5
"""The overall shape may use this share of `most_stretch`."""


@component("relax")
class Relax(Solver):
    """Refits the whole deformation as a membrane, as stiff as held-out tissue asks.

    A flow can bend any two images until they seem to match. So blocks of it are left out in turn
    and predicted from the rest, and the stiffness is kept under which those blocks match best.
    """

    stiffness: float = option(
        0.07, "The least that is tried. More keeps less of the bends.", minimum=0, maximum=10_000
    )
    most_stretch: float | None = option(
        None,
        "Smooth until no tissue is stretched or squeezed by more than this factor.",
        minimum=1.01,
    )

    def apply(self, state: State) -> State:
        from histowarp_plugins._likeness import correlation, likeness
        from histowarp_plugins._membrane import (
            best_stiffness,
            clearly_better,
            inner_nodes,
            membrane,
        )

        matcher, nodes, half = (
            matcher_of(state),
            state.grid.reduced(_NODE_STEP),
            state.grid.reduced(2),
        )
        fixed, moving = state.images(half)
        # A match's variance goes as (1 - r²) / r², where r is the correlation around it.
        r = np.maximum(correlation(matcher, fixed, moving, 2, 1.1), _LEAST_CORRELATION)
        weights = 2 * r * r / (1.1 - r * r)
        # An enlarged image has fewer pixels of its own to speak for each node.
        weights *= min(state.grid.pixel / coarser_pixel(state), 1) ** 2
        if state.confidence:
            weights *= state.confidence.on(nodes)[..., 0]
        points = nodes.points()
        places = state.transform(points)
        linear = numerics.fit_affine(points, places, weights.ravel() + 1e-6)
        if self.most_stretch:
            linear = _less_elongated(linear, nodes, self.most_stretch**_AFFINE_SHARE)
        vectors = (linear.inverse()(places) - points).reshape(*nodes.shape, 2).astype(np.float32)

        def match(view: Image, transform: Transform, held_out: Array) -> Array:
            alike = likeness(matcher, view, state.moving.image(view.grid, transform))
            block = round(2 * nodes.pixel / view.grid.pixel)
            return np.asarray(numerics.block_mean(alike, block)[held_out])

        def score(view: Image, predicted: Array, held_out: Array) -> Array:
            bends = numerics.Field.from_vectors(nodes.reduced(2), predicted)
            return match(view, bends.then(linear), held_out)

        # Blocks are large, so nodes are pooled in fours, on which a membrane is a quarter as stiff.
        sums = numerics.block_mean(np.dstack([vectors * weights[..., None], weights]), 2)
        pooled = sums[..., :2] / (sums[..., 2:] + 1e-9), sums[..., 2]
        ladder = [self.stiffness * step / 4 for step in _LADDER]
        stiffness, best = best_stiffness(membrane, *pooled, ladder, _BLOCK, partial(score, fixed))

        def is_beaten_by(rival: Affine) -> bool:
            inner = inner_nodes(pooled[1].shape, _BLOCK)
            if clearly_better(match(fixed, rival, inner), best):
                return True
            if np.average(r, weights=state.fixed.tissue_on(nodes) + 1e-9) > _FAINT:
                return False
            # Two modalities may share fine fibres, while their coarse shapes pull the flow away.
            fine = state.fixed.image(state.grid)
            _, own = best_stiffness(membrane, *pooled, [stiffness], _BLOCK, partial(score, fine))
            return clearly_better(match(fine, rival, inner), own, errors=1.0)

        # A flow that follows noise skews even its own affine, so the one before it is a rival.
        if isinstance(before := state.transform.parts[-1], Affine) and is_beaten_by(before):
            if self.most_stretch:
                before = _less_elongated(before, nodes, self.most_stretch)
            return attrs.evolve(state, transform=before).noting(flow_dropped=1)
        stiffness *= 4
        vectors = membrane(vectors / nodes.pixel, weights, stiffness)
        if self.most_stretch:
            vectors = _limited(vectors, linear.linear / linear.scale, self.most_stretch)
        field = numerics.Field.from_vectors(nodes, numerics.unfold(vectors) * nodes.pixel)
        return attrs.evolve(state, transform=field.then(linear)).noting(stiffness=stiffness)


def _less_elongated(linear: Affine, nodes: Grid, most: float) -> Affine:
    left, sizes, right = np.linalg.svd(linear.linear)
    sizes = np.clip(sizes, linear.scale / most, linear.scale * most)
    return Affine.about(left * sizes @ right, nodes.centre, linear([nodes.centre])[0])


def _limited(vectors: Array, linear: Array, most: float) -> Array:
    from histowarp_plugins._membrane import stretches

    for attempt in range(200):
        if not (over := stretches(vectors, linear) > most).any():
            break
        sigma = 1 + attempt / 2
        blend = np.minimum(numerics.gaussian(over, sigma) * 6 * sigma, 1)[..., None]
        vectors = vectors + blend * (numerics.gaussian(vectors, sigma) - vectors)
    return vectors
