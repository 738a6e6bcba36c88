"""What the user's guide points say: a smooth map through them, and how far it can be trusted."""

import numpy as np

from histowarp import numerics
from histowarp.plugin import Affine, Array, Grid, Points, State, Transform

_ROUGHNESS = 0.05
"""A guide may be off by this share of the tissue's width."""
_FEWEST_TO_OUTVOTE = 5
_NODES = 192
_MOST_LEFT_OUT = 100
_FLIP = Affine(np.diag([-1, 1, 1]))


def tolerance(state: State) -> float:
    """Return how far a guide may be from its true place, in the fixed world."""
    whole = state.fixed.whole or state.fixed
    span = 0.0 if whole.guides is None else np.ptp(whole.guides, axis=0).max()
    return _ROUGHNESS * max(float(np.sqrt(whole.tissue_area)), float(span))


def misses(transform: Transform, fixed: Points, moving: Points) -> Array:
    """Return each pair's distance, in the fixed world."""
    return np.asarray(np.hypot(*(transform.inverse()(moving) - fixed).T))


def through(transform: Transform, fixed: Points, moving: Points, domain: Grid) -> Transform:
    """Bend a transform until it meets the pairs, and leave it as it is far from them."""
    nodes = domain.around(np.vstack([domain.corners, fixed]), max(domain.extent) / _NODES)
    corrections = _kriged(fixed, transform.inverse()(moving) - fixed, nodes.points())
    vectors = numerics.unfold(corrections.reshape(*nodes.shape, 2) / nodes.pixel) * nodes.pixel
    return numerics.Field.from_vectors(nodes, vectors).then(transform)


def left_out(fixed: Points, moving: Points) -> Array:
    """Return how far the other guides miss each one, in the fixed world. Many are thinned first."""
    mirrored = numerics.fit_affine(moving, fixed).mirrored
    moving = _FLIP(moving) if mirrored else moving
    found = np.zeros(len(fixed))
    for number in range(0, len(fixed), len(fixed) // _MOST_LEFT_OUT + 1):
        own, other = np.delete(fixed, number, 0), np.delete(moving, number, 0)
        fit = numerics.fit_affine if len(own) >= _FEWEST_TO_OUTVOTE else numerics.fit_similarity
        back = fit(other, own)
        place = back(moving[[number]])
        place += _kriged(back(other), own - back(other), place)
        found[number] = np.hypot(*(place[0] - fixed[number]))
    return found


def agreeing(fixed: Points, moving: Points, allowed: float) -> Array:
    """Say which guides the others do not contradict. A few cannot outvote each other."""
    kept = np.ones(len(fixed), bool)
    while kept.sum() >= _FEWEST_TO_OUTVOTE:
        gaps = left_out(fixed[kept], moving[kept])
        worst = np.flatnonzero(kept)[gaps.argmax()]
        rest = kept & (np.arange(len(kept)) != worst)
        # A guide at the rim is hard to predict too, so the rest must agree far better without it.
        if gaps.max() < max(2 * allowed, 3 * left_out(fixed[rest], moving[rest]).max()):
            break
        kept = rest
    return kept


def guided_radius(state: State, measured: "numerics.Scan") -> "numerics.Scan":
    """Return the radius of a placement that the images do not confirm, on the same grid.

    It is what the other guides miss each one by, and grows away from them. A given pose has only
    the roughness of a guide to go by.
    """
    grid, fixed, moving = measured.grid, state.fixed.guides, state.moving.guides
    radii = np.full(grid.size, tolerance(state))
    if fixed is not None and moving is not None and len(fixed) >= 3:
        from scipy.spatial import KDTree

        kept = agreeing(fixed, moving, tolerance(state))
        usual = max(np.percentile(left_out(fixed[kept], moving[kept]), 90), tolerance(state) / 4)
        distances = KDTree(fixed[kept]).query(grid.points())[0]
        radii = usual * (1 + distances / np.ptp(fixed, axis=0).max())
    else:
        radii = np.maximum(radii, measured.on(grid).ravel())
    return numerics.Scan.of(radii.reshape(grid.shape).astype(np.float32), grid)


def _kriged(known: Points, vectors: Array, wanted: Points) -> Array:
    """Interpolate by a Gaussian process, whose Matérn kernel reaches about to the next guide."""
    from scipy.spatial.distance import cdist

    gaps = cdist(known, known)
    nearest = np.sort(gaps, axis=1)[:, min(1, len(known) - 1)]
    length = max(float(np.median(nearest)), np.ptp(wanted, axis=0).max() / 100, 1e-9) * 0.6

    def kernel(distances: Array) -> Array:
        return np.asarray((1 + distances / length) * np.exp(-distances / length))

    weights = np.linalg.solve(kernel(gaps) + 1e-3 * np.eye(len(known)), vectors)
    parts = np.array_split(wanted, len(wanted) * len(known) // 2**22 + 1)
    return np.vstack([kernel(cdist(part, known)) @ weights for part in parts])
