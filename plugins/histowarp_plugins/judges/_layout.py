"""Finds out whether a placement rests on nothing but the layout of round bodies.

A disc has one outline under any turn and on any slide, so the outlines of a microarray's cores
would match those of any array that was punched alike. Some cores must then stand by themselves.
"""

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, Grid, Side, State
from histowarp_plugins._masks import hiding
from histowarp_plugins._standing import standing

_ROUND = 0.85
"""A body is round if a disc of its area has at least this share of its moment of inertia."""
_MOSTLY = 0.75
_SAMPLED = 5
_SPECKS = 0.15
"""Specks cover less than this share of the map."""


def rests_on_layout(state: State) -> bool:
    side = state.fixed
    if side.tissue is None:
        return False
    bare = [_without_dots(each) for each in (side, state.moving)]
    if (
        any(bare)
        and not standing(
            attrs.evolve(state, fixed=bare[0] or side, moving=bare[1] or state.moving)
        ).believed
    ):
        return True
    grid = side.tissue.grid.fitted(1024)
    labels, _ = numerics.label(side.tissue_on(grid))
    if not len(discs := _discs(labels)):
        return False
    sample = discs[:: -(-len(discs) // _SAMPLED)]
    standing_alone = [_stands_alone(state, labels == number, grid) for number in sample]
    return bool(np.mean(standing_alone) <= 0.5)


def _discs(labels: Array) -> Array:
    """Return the labels of the round bodies, if there are several and little else."""
    if labels.max() < 2:
        return np.zeros(0, int)
    y, x = np.nonzero(labels)
    areas = np.bincount(own := labels[y, x] - 1)
    moments = sum(np.bincount(own, at * at) - np.bincount(own, at) ** 2 / areas for at in (x, y))
    discs = np.flatnonzero(areas**2 / (2 * np.pi * (moments + areas / 6)) > _ROUND)
    are_most = areas[discs].sum() > _MOSTLY * areas.sum() and areas.max() < 0.9 * areas.sum()
    return discs + 1 if are_most else discs[:0]


def _without_dots(side: Side) -> Side | None:
    """If all that clearly stands out is a few round specks, return the side with those hidden."""
    grid = side.grid.around(side.tissue_points, np.sqrt(side.tissue_area) / 64).fitted(128)
    image = side.image(grid)
    contrast = np.abs(image.pixels - image.background)
    clear = contrast > contrast.max() / 3
    if clear.sum() * grid.pixel**2 > _SPECKS * side.tissue_area:
        return None
    if not 0 < len(_discs(numerics.label(clear)[0])) <= _SAMPLED:
        return None
    return hiding(side, numerics.dilate(clear, 2), grid)


def _stands_alone(state: State, body: Array, grid: Grid) -> bool:
    window = grid.window(grid.to_world(np.argwhere(body)[:, ::-1]), 3)
    grid, body = grid.crop(window), numerics.dilate(body[window], 2)
    corners = state.transform(grid.corners)
    there = state.moving.grid.around(corners, np.ptp(corners, axis=0).max() / max(grid.shape))
    landed = numerics.Scan.of(body, grid).covers(there, state.transform.inverse())
    if not landed.any():
        return False
    fixed, moving = state.fixed.within(body, grid), state.moving.within(landed, there)
    return standing(attrs.evolve(state, fixed=fixed, moving=moving, grid=grid)).believed
