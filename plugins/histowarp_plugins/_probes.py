"""Tests, at a few places, whether two images share detail that no fit has seen yet."""

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, Grid, Points, State
from histowarp_plugins._patches import CELL, Patches, match_patches

# These were chosen on the data of docs/performance.md.
RADIUS = 3
CHANCE = 0.11
"""A patch of unrelated tissue seldom has a peak more prominent than this."""
_CERTAIN = 0.22
_SITES, _SIDE = 20, 7 * CELL
_SHARED = 0.2
"""Detail counts as shared from this mean significance."""


@attrs.frozen(eq=False)
class Probes:
    """Each site's mean significance, from 0 for chance to 1, and its weight."""

    sites: Points
    significance: Array
    weights: Array

    @property
    def mean(self) -> float:
        return float(self.significance @ self.weights / (self.weights.sum() + 1e-9))

    @property
    def shared(self) -> bool:
        return self.mean >= _SHARED

    def on(self, grid: Grid) -> Array:
        """Spread the significance over a grid, from the nearest few sites."""
        reach = np.ptp(self.sites, axis=0).max() / np.sqrt(len(self.sites)) + grid.pixel
        gaps = np.square(grid.points()[:, None] - self.sites).sum(axis=2) / reach**2
        shares = np.exp(-gaps) * self.weights
        prior = self.weights.mean() / 2 + 1e-9
        spread = (shares @ self.significance + prior * self.mean) / (shares.sum(axis=1) + prior)
        return np.asarray(spread.reshape(grid.shape))


def significance(patches: Patches) -> Array:
    """Say how far each patch's peak is past chance. One on the search's edge is not a peak."""
    inside = np.abs(patches.shifts).max(axis=1) < RADIUS
    return np.asarray(inside * np.clip((patches.prominence - CHANCE) / (_CERTAIN - CHANCE), 0, 1))


def probe(state: State, pixel: float) -> Probes:
    """Match a small tile of this pixel size at sites spread over the tissue that both show."""
    grid = state.grid.fitted(64)
    both = state.fixed.tissue_on(grid) & state.moving.tissue_on(grid, state.transform)
    inner = numerics.erode(both, 1)
    places = grid.points()[(inner if inner.any() else both if both.any() else ~both).ravel()]
    # Steps of the golden ratio never line up with the grid's rows.
    sites = places[(np.arange(1, _SITES + 1) * 0.618034 % 1 * len(places)).astype(int)]

    def tested(site: Points) -> tuple[float, float]:
        tile = Grid((_SIDE, _SIDE), (pixel, pixel), site - pixel * _SIDE / 2, grid.unit)
        patches = match_patches(*state.images(tile), RADIUS)
        texture = np.minimum(patches.fixed_texture, patches.moving_texture)
        return float(significance(patches) @ texture / (texture.sum() + 1e-9)), float(texture.sum())

    return Probes(sites, *np.transpose(numerics.parallel_map(tested, sites)))
