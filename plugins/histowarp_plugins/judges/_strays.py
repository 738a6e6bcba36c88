"""Finds the tissue that has nothing to lie on."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from histowarp import numerics
from histowarp.plugin import Array, Frame, Grid, State, Stray, Transform
from histowarp_plugins._bodies import out_of_view, solid

_SIZE, _LONGEST_SIDE = 64, 256
"""The tissue gets about this many pixels squared, and may miss the other's by one of them."""
_LEAST_STRAY = 0.01


def alone(state: State, frame: Frame, away: Transform) -> Iterator[Stray]:
    """Yield one image's tissue that lands on the other's glass, or on another piece's territory."""
    own, other = (state.fixed, state.moving) if frame == "fixed" else (state.moving, state.fixed)
    spacing = np.sqrt(own.tissue_area) / _SIZE
    grid = own.grid.around(own.tissue_points, spacing, spacing).fitted(_LONGEST_SIDE)
    tissue = own.tissue_on(grid)
    lone = tissue & ~numerics.dilate(other.tissue_on(grid, away), 1)
    if lone.sum() < _LEAST_STRAY * tissue.sum():
        return
    image, brought = own.image(grid), other.image(grid, away)
    lone &= solid(own, image, tissue)
    if (landed := tissue & ~lone & brought.valid).any():  # A mask may have missed faint tissue.
        lone &= ~solid(other, brought, landed)
    lone &= ~out_of_view(other, grid, away, tissue)
    yield from regions(lone, grid, state, frame, alone=True)


def regions(
    inside: Array, grid: Grid, state: State, frame: Frame, *, alone: bool
) -> Iterator[Stray]:
    least = _LEAST_STRAY * getattr(state, frame).tissue_area / grid.pixel**2
    if inside.sum() < least:
        return
    labels = ndimage.label(numerics.dilate(inside, 1))[0] * inside
    areas = np.bincount(labels.ravel())
    for number in np.flatnonzero(areas[1:] > least) + 1:
        x, y = grid.to_world([np.argwhere(labels == number).mean(axis=0)[::-1]])[0].tolist()
        yield Stray(frame, float(areas[number]) * grid.pixel**2, (x, y), alone)
