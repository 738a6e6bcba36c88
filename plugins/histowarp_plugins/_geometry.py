"""Sizes and places that several components derive from a state."""

import numpy as np

from histowarp import numerics
from histowarp.plugin import Affine, Array, InputError, Matcher, Points, Side, State, box_of
from histowarp_plugins.matchers.edge_directions import EdgeDirections

# These were chosen on the data of docs/performance.md.
_NOTICEABLY_COARSER = 1.15
"""Pixels count as coarser than the fixed image's from this ratio; less is shrinkage."""
_MOST_BOX_GROWTH = 2.5
"""A box around both masks may have this many times the area of the smaller mask's."""
_BOX_ROOM = 1.15
"""Past that, the smaller mask's box is widened by this factor and used alone."""


def matcher_of(state: State) -> Matcher:
    """A state that no pipeline made has no matcher."""
    return state.matcher or EdgeDirections()


def linear_part(state: State) -> Affine:
    """Return the affine that is nearest to the transform, over the working grid."""
    return numerics.nearest_affine(state.transform, state.grid)


def coarser_pixel(state: State) -> float:
    """Return the pixel size of the coarser image, in the fixed world."""
    own = min(state.fixed.grid.spacing)
    other = state.moving.grid.pixel / linear_part(state).scale
    return other if other > _NOTICEABLY_COARSER * own else own


def in_fixed_units(state: State, micrometres: float) -> float:
    if state.fixed.grid.calibrated:
        return micrometres
    if state.moving.grid.calibrated:
        return micrometres / linear_part(state).scale
    raise InputError(
        "a working pixel size in µm needs an image's pixel size: give --fixed-pixel-size"
    )


def box_area(points: Points) -> float:
    return float(np.prod(np.ptp(box_of(points), axis=0)))


def shared_tissue(state: State) -> Points:
    """Return the fixed world's box around the tissue that both images may show."""
    (left, top), (right, bottom) = state.fixed.grid.corners[[0, 2]]
    x, y = (moved := linear_part(state).inverse()(state.moving.tissue_points)).T
    inside = (x >= left) & (x <= right) & (y >= top) & (y <= bottom)
    own = box_of(state.fixed.tissue_points)
    if inside.sum() < 3:
        return own
    # One mask may miss faint tissue, so take both, unless one is mostly something else.
    other = box_of(moved.compress(inside, axis=0))
    both = box_of(np.vstack([own, other]))
    smaller = min(own, other, key=box_area)
    if box_area(both) <= _MOST_BOX_GROWTH * box_area(smaller):
        return both
    return np.asarray(smaller.mean(axis=0) + (smaller - smaller.mean(axis=0)) * _BOX_ROOM)


def shared_centre(fixed: Side, moving: Side, pose: Affine) -> Points:
    """Return the middle of the smaller specimen, in the fixed world."""
    if fixed.tissue_area * pose.scale**2 <= moving.tissue_area:
        return np.asarray(fixed.tissue_points.mean(axis=0))
    return np.asarray(pose.inverse()(moving.tissue_points).mean(axis=0))


def is_cut_by_frame(side: Side) -> bool:
    """Say whether the tissue reaches the image's edge, and so may go on past it."""
    whole = side.whole or side
    shown = whole.tissue_on(whole.grid.fitted(192))
    return bool(shown[2:-2, 2:-2].sum() < shown.sum())


def same_units(state: State) -> bool:
    return state.fixed.grid.calibrated and state.moving.grid.calibrated


def shape_keeping(transform: Affine, centre: Points, rigid: bool = False) -> Affine:
    """Return the nearest map that only turns, mirrors, shifts and, unless `rigid`, scales."""
    left, _, right = np.linalg.svd(transform.linear)
    linear = (1.0 if rigid else transform.scale) * left @ right
    return Affine.about(linear, centre, transform([centre])[0])


def is_excluded(side: Side, points: Points) -> Array:
    """Say for each world point whether the user has excluded it."""
    if side.exclude is None:
        return np.zeros(len(points), bool)
    grid = side.exclude.grid
    x, y = np.clip(np.rint(grid.to_pixels(points)), 0, np.array(grid.shape[::-1]) - 1).astype(int).T
    return np.asarray(side.exclude.covers(grid)[y, x])
