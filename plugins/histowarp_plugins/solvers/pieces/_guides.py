"""Sorts the user's guide points by the piece that they lie on."""

from itertools import combinations, islice

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Affine, Array, Points, State
from histowarp_plugins._guides import tolerance
from histowarp_plugins.solvers.pieces._labelling import NOBODY, Labelling
from histowarp_plugins.solvers.pieces._placement import Canvases, Placement, place

_FLIPS = Affine(np.eye(3)), Affine(np.diag([-1, 1, 1]))
_REACH = 12
"""Guides hold the tissue within this many of a canvas's pixels."""
_MOST_TRIED = 400
_NEAREST = 5
"""A guide is tried with pairs of its nearest few, which are the likeliest to share its piece."""


def guided_placements(state: State, canvases: Canvases) -> list[Placement]:
    """Return a placement for each group of guides that agree. It holds the tissue among them."""
    fixed, moving = state.fixed.guides, state.moving.guides
    if fixed is None or moving is None:
        return []
    misses = np.hypot(*(state.transform.inverse()(moving) - fixed).T)
    found = _groups(fixed, moving, tolerance(state)) if misses.max() > tolerance(state) else []
    found = found or [(numerics.fit_affine(fixed, state.transform(fixed)), np.arange(len(fixed)))]
    placements = []
    for pose, numbers in found:
        # A rough guide skews the pose, and the tissue that it then misses would be torn off.
        placement = place(pose, canvases)
        gaps = np.hypot(*(placement.fit.bent(fixed[numbers]) - moving[numbers]).T) / pose.scale
        if np.median(gaps) > tolerance(state):
            placement = place(pose, canvases, refits=0)
        placement = attrs.evolve(placement, guided=True, guides=tuple(numbers.tolist()))
        for side, guides in enumerate((fixed[numbers], moving[numbers])):
            canvas, seeds = canvases[side], np.full(canvases[side].grid.shape, NOBODY)
            among = np.linspace(guides, guides.mean(axis=0, keepdims=True), 8).reshape(-1, 2)
            places = canvas.places(among)
            seeds.ravel()[places[places >= 0]] = 0
            placement = placement.holding(side, canvas.nearest(seeds)[1] < _REACH)
        placements.append(placement)
    return placements


def strayed_guides(labelling: Labelling) -> int:
    """Count, in both images, the guides that lie on another placement than they agreed on."""
    count = 0
    for canvas, labels in zip(labelling.canvases, labelling.labels, strict=True):
        for number, placement in enumerate(labelling.placements):
            if placement.guides and canvas.side.guides is not None:
                places = canvas.places(canvas.side.guides[list(placement.guides)])
                count += int((labels.ravel()[places[places >= 0]] != number).sum())
    return count


def _groups(fixed: Points, moving: Points, tolerance: float) -> list[tuple[Affine, Array]]:
    """Return poses with the numbers of the three or more guides that each meets, most first.

    `tolerance` is in the fixed world.
    """
    found, left = [], np.arange(len(fixed))
    while len(left) >= 3:
        own, other = fixed[left], moving[left]
        nearest = (np.argsort(np.hypot(*(own - point).T))[1 : 1 + _NEAREST] for point in own)
        triples = (
            [first, *pair] for first, near in enumerate(nearest) for pair in combinations(near, 2)
        )
        poses = [
            _fitted(own[t], other[t], flip) for t in islice(triples, _MOST_TRIED) for flip in _FLIPS
        ]
        misses = [
            np.hypot(*(pose(own) - other).T) / (pose.scale + 1e-12) / tolerance for pose in poses
        ]
        best = int(np.argmin([np.minimum(each, 1).sum() for each in misses]))
        if (met := misses[best] < 1).sum() < 3:
            break
        found.append((_fitted(own[met], other[met], _FLIPS[poses[best].mirrored]), left[met]))
        left = left[~met]
    return found


def _fitted(own: Points, other: Points, flip: Affine) -> Affine:
    return flip.then(numerics.fit_similarity(flip(own), other))
