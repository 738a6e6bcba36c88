"""Tests, at a few places, whether two images share detail that no fit has seen yet."""

import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, Grid, Points, State
from histowarp_plugins._geometry import matcher_of
from histowarp_plugins._patches import CELL, Patches, match_patches

RADIUS = 3
"""How far a patch is looked for on a fine level, in its pixels."""
_CHANCE = 0.11
"""A patch of unrelated tissue seldom has a peak more prominent than this. Twice it is certain."""
_SITES, _SIDE = 20, 7 * CELL
_SHARED = 0.2
"""Detail counts as shared from this mean significance."""


def significance(patches: Patches) -> Array:
    """Say how far each patch's peak is past chance. One on the search's edge is not a peak."""
    inside = np.abs(patches.shifts).max(axis=1) < RADIUS
    return np.asarray(inside * np.clip(patches.prominence / _CHANCE - 1, 0, 1))


def share_detail(state: State, pixel: float) -> bool:
    """Match a small tile of this pixel size at sites spread over the tissue that both show."""
    grid = state.grid.fitted(64)
    both = state.fixed.tissue_on(grid) & state.moving.tissue_on(grid, state.transform)
    inner = numerics.erode(both, 1)
    places = grid.points()[(inner if inner.any() else both if both.any() else ~both).ravel()]
    # Steps of the golden ratio never line up with the grid's rows.
    sites = places[(np.arange(1, _SITES + 1) * 0.618034 % 1 * len(places)).astype(int)]

    def tested(site: Points) -> tuple[float, float]:
        tile = Grid((_SIDE, _SIDE), (pixel, pixel), site - pixel * _SIDE / 2, grid.unit)
        patches = match_patches(matcher_of(state), *state.images(tile), RADIUS)
        return float(significance(patches) @ patches.texture), float(patches.texture.sum())

    found, texture = np.sum(numerics.parallel_map(tested, sites), axis=0)
    return bool(found > _SHARED * texture)
