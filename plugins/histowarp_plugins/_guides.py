"""What the user's guide points say: a smooth map through them, and how far it can be trusted."""

import numpy as np
from scipy.spatial import KDTree, distance

from histowarp import numerics
from histowarp.plugin import Array, Grid, Points, State, Transform

_ROUGHNESS = 0.05
"""A guide may be off by this share of the tissue's width."""
_FEWEST_TO_OUTVOTE = 5
_NODES = 192
_MOST_MASKING = 3
"""Wrong guides hide each other, so up to this many are left out together."""
_FLATTEST = 0.02
"""Points lie on one line if they spread across it by less than this share of their length."""
_FREE, _SHEAR, _CLICK = 1e6, 4.0, 0.3
"""The variances of a pose, its shear and a click's error, over that of a local bend."""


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


def is_flat(points: Points) -> bool:
    """Say whether points lie too nearly on one line to tell a section from its mirror image."""
    spreads = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
    return bool(len(points) < 3 or spreads[1] <= _FLATTEST * spreads[0])


def left_out(fixed: Points, moving: Points) -> Array:
    """Return how far the other guides miss each one, in the fixed world."""
    return _predicted(fixed, moving)[0]


def agreeing(fixed: Points, moving: Points, allowed: float) -> Array:
    """Say which guides the others do not contradict. A few cannot outvote each other."""
    kept = np.ones(len(fixed), bool)
    rest = kept.copy()
    while rest.sum() >= _FEWEST_TO_OUTVOTE and (kept & ~rest).sum() < _MOST_MASKING:
        gaps, surprises = _predicted(fixed[rest], moving[rest])
        if (gap := gaps[surprises.argmax()]) < 2 * allowed:
            break
        rest[np.flatnonzero(rest)[surprises.argmax()]] = False
        # A guide at the rim is hard to predict too, so the rest must agree far better without it.
        if gap > 3 * left_out(fixed[rest], moving[rest]).max():
            kept = rest.copy()
    return kept


def _predicted(fixed: Points, moving: Points) -> tuple[Array, Array]:
    """Predict each guide from the others. Return the misses, and each over its standard error.

    One Gaussian process, on points as complex numbers, holds a free similarity, some shear and a
    smooth bend. The inverse of its covariance gives every guide's miss at once.
    """
    own, other = (points @ (1, 1j) - points.mean(axis=0) @ (1, 1j) for points in (fixed, moving))
    other /= np.abs(other).max() + 1e-12
    turned, bends = np.outer(other, other.conj()), _kernel(moving, moving, _reach(moving))
    found = []
    for similar in (turned, turned.conj()):  # As it is, and mirrored.
        covariance = _FREE * (1 + similar) + _SHEAR * similar.conj() + bends
        inverse = np.linalg.inv(covariance + _CLICK * np.eye(len(own)))
        weights, precisions = np.abs(inverse @ own), inverse.diagonal().real
        found.append((weights / precisions, weights / np.sqrt(precisions)))
    return min(found, key=lambda each: float(np.square(each[1]).sum()))


def guided_radius(state: State, measured: "numerics.Scan") -> "numerics.Scan":
    """Return the radius of a placement that the images do not confirm, on the same grid.

    It is what the other guides miss each one by, and grows away from them. A given pose has only
    the roughness of a guide to go by.
    """
    grid, fixed, moving = measured.grid, state.fixed.guides, state.moving.guides
    radii = np.full(grid.size, tolerance(state))
    if fixed is not None and moving is not None and len(fixed) >= 3:
        kept = agreeing(fixed, moving, tolerance(state))
        usual = max(np.percentile(left_out(fixed[kept], moving[kept]), 90), tolerance(state) / 4)
        distances = KDTree(fixed[kept]).query(grid.points())[0]
        radii = usual * (1 + distances / np.ptp(fixed, axis=0).max())
    else:
        radii = np.maximum(radii, measured.on(grid).ravel())
    return numerics.Scan.of(radii.reshape(grid.shape).astype(np.float32), grid)


def _kriged(known: Points, vectors: Array, wanted: Points) -> Array:
    """Interpolate by a Gaussian process."""
    reach = max(_reach(known), np.ptp(wanted, axis=0).max() / 160)
    weights = np.linalg.solve(_kernel(known, known, reach) + 1e-3 * np.eye(len(known)), vectors)
    parts = np.array_split(wanted, len(wanted) * len(known) // 2**22 + 1)
    return np.vstack([_kernel(part, known, reach) @ weights for part in parts])


def _reach(guides: Points) -> float:
    """A guide's pull fades about by the next guide."""
    nearest = np.sort(distance.cdist(guides, guides), axis=1)[:, min(1, len(guides) - 1)]
    return 0.6 * max(float(np.median(nearest)), 1e-9)


def _kernel(first: Points, second: Points, reach: float) -> Array:
    """Matérn's, of order 3/2."""
    gaps = distance.cdist(first, second) / reach
    return np.asarray((1 + gaps) * np.exp(-gaps))
