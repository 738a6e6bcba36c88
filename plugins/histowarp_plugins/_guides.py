"""What the user's guide points say: a pose, a smooth map through them, and how far to trust it.

Guides are few and clicked by hand, so they may be rough, repeated or wrong. Gross errors are found
by consensus on a similarity (RANSAC, over every two guides), and smaller ones by predicting each
guide from the others with a Gaussian process (leave-one-out kriging). A result is bent through the
rest by kriging too, since its pull fades away from the guides, where a thin-plate spline's grows.
"""

from collections.abc import Callable

import numpy as np
import scipy  # It loads `spatial` on first use, which a pair without guides is spared.

from histowarp import numerics
from histowarp.plugin import Affine, Array, Grid, InputError, Points, State, Transform

_MAX_GUIDES = 5000
_TOLERANCE = 0.05
"""A guide may be off by this share of the tissue's width. Other distances count in tolerances."""
_REPEATED = 0.2
"""Two guides that are this close in both images are one place, clicked twice."""
_THIN = 2.0
"""Guides within this distance of one line say little across it."""
_WRONG = 2.0
"""A guide that the others miss by this much is suspect."""
_GROSSLY_WRONG = 4.0
"""No section bends by this much."""
_FEWEST_TO_OUTVOTE = 5
_MOST_HIDDEN = 3
"""Wrong guides hide each other, so up to this many are left out together."""
_CLEAR_GAIN = 3.0
"""A guide at the rim is hard to predict too, so the rest must agree this much better without it."""
_MOST_PREDICTED = 200
"""Leave-one-out takes time by the cube of the count, and one guide of more matters little."""
_CONSENSUS_SAMPLE = 24
_MOST_STRETCH = 2.0
"""An affine that stretches one direction by more, beside the guides' scale, is no section's."""
_FLATTEST = 0.02
"""Points lie on one line if they spread across it by less than this share of their length."""
_FIELD_NODES = 192

# The Gaussian process's variances, each over that of a local bend.
_POSE_VARIANCE = 1e6
_SHEAR_VARIANCE = 4.0
_CLICK_VARIANCE = 0.3


def tolerance(state: State) -> float:
    """Return how far a guide may be from its true place, in the fixed world."""
    whole = state.fixed.whole or state.fixed
    span = 0.0 if whole.guides is None else np.ptp(whole.guides, axis=0).max()
    return _TOLERANCE * max(float(np.sqrt(whole.tissue_area)), float(span))


def misses(transform: Transform, fixed: Points, moving: Points) -> Array:
    """Return each pair's distance, in the fixed world."""
    return np.asarray(np.hypot(*(transform.inverse()(moving) - fixed).T))


def is_collinear(points: Points) -> bool:
    """Say whether points lie too nearly on one line to tell a section from its mirror image."""
    spreads = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
    return bool(len(points) < 3 or spreads[1] <= _FLATTEST * spreads[0])


def is_thin(fixed: Points, allowed: float) -> bool:
    """Say whether guides lie so near one line that a rough click could mirror their pose."""
    offsets = (fixed - fixed.mean(axis=0)) @ _across(fixed)
    return bool(np.abs(offsets).max() < _THIN * allowed)


def similarity(fixed: Points, moving: Points, *, mirrored: bool, rigid: bool = False) -> Affine:
    """Fit a pose. Its scale is the ratio of the spreads, which wrong pairs cannot shrink."""
    flip = Affine(np.diag([-1 if mirrored else 1, 1, 1]))
    scale = 1.0 if rigid else _scale(fixed, moving)
    return flip.then(numerics.fit_similarity(flip(fixed), moving, scale=scale))


def fitted(
    fit: Callable[[Points, Points], Transform],
    pose: Affine,
    fixed: Points,
    moving: Points,
    allowed: float,
) -> Transform:
    """Improve a pose by a `fit` to the guides, as far as they determine one."""
    brought = pose.inverse()(moving)
    scale = _scale(fixed, brought)
    if is_thin(fixed, allowed):
        # Copies on both sides of the line keep the tissue's shape across it.
        step = _across(fixed) * np.ptp(fixed, axis=0).max() / 2
        fixed = np.vstack([fixed - step, fixed, fixed + step])
        brought = np.vstack([brought - scale * step, brought, brought + scale * step])
    stretches = np.linalg.svd(numerics.fit_affine(fixed, brought).linear / scale, compute_uv=False)
    if stretches.max() > _MOST_STRETCH or stretches.min() < 1 / _MOST_STRETCH:
        return pose
    return fit(fixed, brought).then(pose)


def through(transform: Transform, fixed: Points, moving: Points, domain: Grid) -> Transform:
    """Bend a transform until it meets the pairs, and leave it as it is far from them."""
    nodes = domain.around(np.vstack([domain.corners, fixed]), max(domain.extent) / _FIELD_NODES)
    corrections = _kriged(fixed, transform.inverse()(moving) - fixed, nodes.points())
    vectors = numerics.unfold(corrections.reshape(*nodes.shape, 2) / nodes.pixel) * nodes.pixel
    return numerics.Field.from_vectors(nodes, vectors).then(transform)


def agreeing(fixed: Points, moving: Points, allowed: float) -> Array:
    """Say which guides count: not repeats, nor those that the others contradict.

    A few guides cannot outvote each other, unless two give one place different partners. Nor are
    three or more outvoted that agree among themselves, since they may lie on a piece of their own.
    """
    if len(fixed) > _MAX_GUIDES:
        raise InputError(f"{len(fixed):,} guide points is past the limit of {_MAX_GUIDES:,}")
    both, near = (fixed, moving / _scale(fixed, moving)), _REPEATED * allowed
    kept = ~_repeats(np.hstack(both), near)
    if kept.sum() >= _FEWEST_TO_OUTVOTE or any(_repeats(own[kept], near).any() for own in both):
        others = np.flatnonzero(kept)[~majority(fixed[kept], moving[kept], allowed)]
        kept[others] = _in_a_group(fixed[others], moving[others], allowed)
    if kept.sum() <= _MOST_PREDICTED:
        kept[kept] = _predictable(fixed[kept], moving[kept], allowed)
    return np.asarray(kept)


def majority(fixed: Points, moving: Points, allowed: float) -> Array:
    """Say which guides roughly share the pose of most. If most share none, that is all of them."""
    everyone = np.ones(len(fixed), bool)
    gaps = np.hypot(*(numerics.fit_affine(moving, fixed)(moving) - fixed).T)
    if len(fixed) < 4 or gaps.max() < allowed:
        return everyone
    gaps = _consensus_misses(fixed, moving, allowed)
    if (gaps < _WRONG * allowed).mean() <= 0.5:
        return everyone
    return np.asarray(gaps < _GROSSLY_WRONG * allowed)


def likely_fault(state: State, *, beaten: bool) -> str | None:
    """Say what is wrong with guides that the images do not confirm.

    They are `beaten` if the images show another pose.
    """
    first, second = (side.whole or side for side in (state.fixed, state.moving))
    assert first.guides is not None and second.guides is not None
    allowed = tolerance(state)
    kept = agreeing(first.guides, second.guides, allowed)
    fixed, moving = first.guides[kept], second.guides[kept]
    if np.ptp(fixed, axis=0).max() < _THIN * allowed:
        return "the guides lie too close together to set the pose: spread them over the tissue"
    pose = similarity(fixed, moving, mirrored=numerics.fit_affine(fixed, moving).mirrored)
    if misses(pose, fixed, moving).max() > _GROSSLY_WRONG * allowed:
        return (
            "the guides contradict each other, unless the section is in pieces: check that both "
            "lists hold the same places in the same order"
        )
    if is_thin(fixed, allowed):
        return "the guides lie near one line, so they may mirror the section: add one far from it"
    if beaten:
        return "check that each list of guides counts its own image's full-size pixels, x first"
    return None


def guided_radius(state: State, measured: "numerics.Scan") -> "numerics.Scan":
    """Return the uncertainty of a placement that the images do not confirm, on the same grid.

    It is the guides' leave-one-out error, and grows away from them. Without three guides, as after
    `--start`, it is at least a guide's tolerance.
    """
    grid, fixed, moving = measured.grid, state.fixed.guides, state.moving.guides
    allowed = tolerance(state)
    radii = np.maximum(allowed, measured.on(grid).ravel())
    if fixed is not None and moving is not None:
        kept = np.flatnonzero(agreeing(fixed, moving, allowed))
        if len(kept) >= 3:
            some = kept[:: len(kept) // _MOST_PREDICTED + 1]
            usual = max(np.percentile(_left_out(fixed[some], moving[some])[0], 90), allowed / 4)
            distances = scipy.spatial.KDTree(fixed[kept]).query(grid.points())[0]
            radii = usual * (1 + distances / np.ptp(fixed, axis=0).max())
    return numerics.Scan.of(radii.reshape(grid.shape).astype(np.float32), grid)


def _scale(fixed: Points, moving: Points) -> float:
    spreads = fixed.var(axis=0).sum(), moving.var(axis=0).sum()
    return float(np.sqrt(spreads[1] / spreads[0])) if min(spreads) > 0 else 1.0


def _across(points: Points) -> Array:
    """Return the unit vector across the line that fits the points best."""
    centred = points - points.mean(axis=0)
    return np.asarray(np.linalg.eigh(centred.T @ centred)[1][:, 0])


def _repeats(rows: Array, radius: float) -> Array:
    """Say which rows of coordinates lie within `radius` of an earlier one."""
    tree, repeated = scipy.spatial.KDTree(rows), np.zeros(len(rows), bool)
    for number, row in enumerate(rows):
        if not repeated[number]:
            repeated[[near for near in tree.query_ball_point(row, radius) if near > number]] = True
    return repeated


def _consensus_misses(fixed: Points, moving: Points, allowed: float) -> Array:
    """Return each guide's miss under the similarity through two guides that meets the most."""
    own, other = fixed @ (1, 1j), moving @ (1, 1j)
    sample = np.linspace(0, len(own) - 1, min(len(own), _CONSENSUS_SAMPLE)).astype(int)
    first, second = sample[np.array(np.triu_indices(len(sample), 1))][:, :, None]
    with np.errstate(divide="ignore", invalid="ignore"):  # Two guides may share a moving point.
        tried = [
            own[first] + (own[second] - own[first]) / (z[second] - z[first]) * (z - z[first])
            for z in (other, other.conj())  # As it is, and mirrored.
        ]
    gaps = np.nan_to_num(np.abs(np.vstack(tried) - own), nan=np.inf)
    return np.asarray(gaps[np.minimum(gaps, _WRONG * allowed).sum(axis=1).argmin()])


def _in_a_group(fixed: Points, moving: Points, allowed: float) -> Array:
    """Say which guides share a pose with two or more others."""
    grouped = np.zeros(len(fixed), bool)
    while len(rest := np.flatnonzero(~grouped)) >= 3:
        met = _consensus_misses(fixed[rest], moving[rest], allowed) < allowed
        if met.sum() < max(3, len(rest) / 10):  # Among many wrong guides, a few agree by chance.
            break
        grouped[rest[met]] = True
    return grouped


def _predictable(fixed: Points, moving: Points, allowed: float) -> Array:
    """Leave out the least predictable guides in turn, if the rest then agree far better."""
    kept = np.ones(len(fixed), bool)
    rest = kept.copy()
    while rest.sum() >= _FEWEST_TO_OUTVOTE and (kept & ~rest).sum() < _MOST_HIDDEN:
        gaps, scores = _left_out(fixed[rest], moving[rest])
        if (gap := gaps[scores.argmax()]) < _WRONG * allowed:
            break
        rest[np.flatnonzero(rest)[scores.argmax()]] = False
        if gap > _CLEAR_GAIN * _left_out(fixed[rest], moving[rest])[0].max():
            kept = rest.copy()
    return kept


def _left_out(fixed: Points, moving: Points) -> tuple[Array, Array]:
    """Predict each guide from the others. Return the misses, and each over its standard error.

    One Gaussian process, on points as complex numbers, holds a free similarity, some shear and a
    smooth bend. The inverse of its covariance gives every guide's miss at once.
    """
    own, other = (points @ (1, 1j) - points.mean(axis=0) @ (1, 1j) for points in (fixed, moving))
    other /= np.abs(other).max() + 1e-12
    turned, bends = np.outer(other, other.conj()), _matern(moving, moving, _length_scale(moving))
    found = []
    for similar in (turned, turned.conj()):  # As it is, and mirrored.
        covariance = _POSE_VARIANCE * (1 + similar) + _SHEAR_VARIANCE * similar.conj() + bends
        inverse = np.linalg.inv(covariance + _CLICK_VARIANCE * np.eye(len(own)))
        weights, precisions = np.abs(inverse @ own), inverse.diagonal().real
        found.append((weights / precisions, weights / np.sqrt(precisions)))
    return min(found, key=lambda each: float(np.square(each[1]).sum()))


def _kriged(known: Points, vectors: Array, wanted: Points) -> Array:
    length = max(_length_scale(known), np.ptp(wanted, axis=0).max() / 160)
    weights = np.linalg.solve(_matern(known, known, length) + 1e-3 * np.eye(len(known)), vectors)
    parts = np.array_split(wanted, len(wanted) * len(known) // 2**22 + 1)
    return np.vstack([_matern(part, known, length) @ weights for part in parts])


def _length_scale(guides: Points) -> float:
    """Make a guide's pull fade at about the distance of the next guide."""
    nearest = scipy.spatial.KDTree(guides).query(guides, [min(2, len(guides))])[0]
    return 0.6 * max(float(np.median(nearest)), 1e-9)


def _matern(first: Points, second: Points, length: float) -> Array:
    """The Matérn covariance of order 3/2."""
    gaps = scipy.spatial.distance.cdist(first, second) / length
    return np.asarray((1 + gaps) * np.exp(-gaps))
