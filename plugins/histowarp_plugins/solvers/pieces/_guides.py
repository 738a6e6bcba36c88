"""Sorts the user's guide points by the piece that they lie on."""

from itertools import combinations, islice

import numpy as np

from histowarp import numerics
from histowarp.plugin import Affine, Array, Points

_FLIPS = Affine(np.eye(3)), Affine(np.diag([-1, 1, 1]))
_MOST_TRIED = 400
_NEAREST = 5
"""A guide is tried with pairs of its nearest few, which are the likeliest to share its piece."""


def groups(fixed: Points, moving: Points, tolerance: float) -> list[tuple[Affine, Array]]:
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
