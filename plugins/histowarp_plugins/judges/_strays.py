"""Finds the tissue that does not match what lies on it, and that which has nothing to lie on."""

from collections.abc import Iterator

import numpy as np

from histowarp import numerics
from histowarp.plugin import IDENTITY, Array, Frame, Grid, State, Stray, Transform
from histowarp_plugins._geometry import is_cut_by_frame
from histowarp_plugins._precision import Precision

_SIZE, _LONGEST_SIDE = 64, 256
"""The tissue gets about this many pixels squared, and may miss the other's by two of them."""
_FAINT_MATCH = 0.08
"""Over a region, tissue and glass correlate less than this."""
_LEAST_STRAY = 0.01
"""A region below this share of the tissue is not named."""


def strays(state: State, precision: Precision) -> Iterator[Stray]:
    grid = _grid(state, "fixed")
    both = state.fixed.tissue_on(grid) & state.moving.tissue_on(grid, state.transform)
    wrong = both & (precision.matched.on(grid, fill=1)[..., 0] < 0.5)
    yield from _regions(wrong, grid, state, "fixed", alone=False)
    if state.fixed.tissue and state.moving.tissue:
        yield from _alone(state, "fixed", state.transform, precision)
        yield from _alone(state, "moving", state.transform.inverse(), precision)


def _grid(state: State, frame: Frame) -> Grid:
    side = getattr(state, frame)
    spacing = np.sqrt(side.tissue_area) / _SIZE
    grid: Grid = side.grid.around(side.tissue_points, spacing, spacing).fitted(_LONGEST_SIDE)
    return grid


def _alone(state: State, frame: Frame, away: Transform, precision: Precision) -> Iterator[Stray]:
    """Yield one image's tissue that lands on no tissue of its piece, or past the other's edge."""
    own, other = (state.fixed, state.moving) if frame == "fixed" else (state.moving, state.fixed)
    grid = _grid(state, frame)
    tissue = own.tissue_on(grid)
    lone = tissue & ~numerics.dilate(other.tissue_on(grid, away), 2)
    lone = numerics.dilate(numerics.erode(lone, 1), 1)  # As on the report's map, without slivers.
    if lone.sum() < _LEAST_STRAY * tissue.sum():
        return
    if other.exclude:
        lone &= ~numerics.dilate(other.exclude.covers(grid, away), 1)
    # The other image's map may have missed faint tissue, such as fat, which then still matches.
    labels, areas = numerics.label(lone)
    alike = precision.correlation.on(grid, away if frame == "moving" else IDENTITY)[..., 0]
    lone &= (np.bincount(labels[lone], alike[lone], len(areas)) < _FAINT_MATCH * areas)[labels]
    seen = other.frame_on(grid, away) | (not is_cut_by_frame(other))
    yield from _regions(lone & seen, grid, state, frame, alone=True)
    yield from _regions(lone & ~seen, grid, state, frame, alone=True, beyond_edge=True)


def _regions(
    inside: Array, grid: Grid, state: State, frame: Frame, *, alone: bool, beyond_edge: bool = False
) -> Iterator[Stray]:
    least = _LEAST_STRAY * getattr(state, frame).tissue_area / grid.pixel**2
    if inside.sum() < least:
        return
    labels = numerics.label(numerics.dilate(inside, 1))[0] * inside
    areas = np.bincount(labels.ravel())
    for number in np.flatnonzero(areas[1:] > least) + 1:
        x, y = grid.to_world([np.argwhere(labels == number).mean(axis=0)[::-1]])[0].tolist()
        yield Stray(frame, float(areas[number]) * grid.pixel**2, (x, y), alone, beyond_edge)
