"""The regions that no placement explains yet, and the tissue on which they may land."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, Transform
from histowarp_plugins._geometry import is_cut_by_frame
from histowarp_plugins._masks import parts_touching
from histowarp_plugins.solvers.pieces._canvas import SLACK, Canvas
from histowarp_plugins.solvers.pieces._labelling import NOBODY, Labelling

_SETTLED = 0.6
"""A body is not searched for once this share of it is both paired and explained."""
_FIRST_PIECE = 0.1
"""Until something has been found, no smaller share of the tissue is searched for."""
_LEAST_REACH = 10
"""Unpaired tissue is searched for with what is unexplained within so many pixels, or its width."""


class Region(NamedTuple):
    side: int
    inside: Array
    is_body: bool


def unsettled(labelling: Labelling, smallest: float) -> Iterator[Region]:
    """Yield whole bodies first, since their outlines are their own, and then parts of bodies."""
    believed = any(placement.believed for placement in labelling.placements)
    share = smallest if believed else max(smallest, _FIRST_PIECE)
    least = share * min(canvas.area for canvas in labelling.canvases)
    # What a chance pose leaves unpaired has no meaning.
    for find in (_bodies, _parts)[: 1 + believed]:
        regions = [
            Region(side, inside, find is _bodies)
            for side in (0, 1)
            for inside in find(labelling, side, least)
        ]
        yield from sorted(regions, key=lambda region: -np.count_nonzero(region.inside))


def free_for(labelling: Labelling, region: Region) -> Array:
    """Return the other canvas's tissue that no believed placement has paired with other tissue."""
    side = 1 - region.side
    partners = labelling.partners[side]
    believed = np.array([p.believed for p in labelling.placements])[labelling.labels[region.side]]
    own, explained = labelling.canvases[region.side], labelling.seeds[region.side] != NOBODY
    # A body with next to nothing explained has only been dragged along.
    holding = believed & (own.shares(own.bodies, explained) > _SETTLED / 4)[own.bodies]
    taken = (partners >= 0) & (holding & ~region.inside).ravel()[partners]
    taken |= (partners < 0) & ~unpaired(labelling, side) & believed.any()
    free = numerics.erode(labelling.canvases[side].tissue & ~taken, 1)
    return numerics.dilate(free, 1 + SLACK) & labelling.canvases[side].near_tissue


def out_of_view(own: Canvas, other: Canvas, away: Transform) -> Array:
    """Return the tissue that lands where the user ignores the other image, or that only goes on
    past that image's edge, where the edge cuts through tissue.
    """
    hidden = np.zeros_like(own.tissue)
    if other.side.exclude:
        hidden |= numerics.dilate(other.side.exclude.covers(own.grid, away), SLACK)
    if is_cut_by_frame(other.side):
        frame = other.side.frame_on(own.grid, away)
        hidden |= ~frame & parts_touching(own.tissue, frame)
    return np.asarray(own.tissue & hidden)


def unseen(labelling: Labelling, side: int) -> Array:
    """Return the tissue that is out of view under the first placement."""
    own, other = labelling.canvases[side], labelling.canvases[1 - side]
    first = labelling.placements[0].pose
    return out_of_view(own, other, first.inverse() if side else first)


def unpaired(labelling: Labelling, side: int) -> Array:
    """Return the tissue that lands on none, although the other image shows that place."""
    lone = labelling.canvases[side].tissue & (labelling.partners[side] < 0)
    return np.asarray(lone & ~unseen(labelling, side))


def _bodies(labelling: Labelling, side: int, least: float) -> Iterator[Array]:
    canvas = labelling.canvases[side]
    settled = (labelling.partners[side] >= 0) & (labelling.seeds[side] != NOBODY)
    settled |= (labelling.partners[side] < 0) & ~unpaired(labelling, side)
    areas = np.bincount(canvas.bodies[canvas.tissue])
    if np.count_nonzero(areas > least) > 1:
        wanting = (areas > least) & (canvas.shares(canvas.bodies, settled) < _SETTLED)
        yield from (canvas.bodies == body for body in np.flatnonzero(wanting))


def _parts(labelling: Labelling, side: int, least: float) -> Iterator[Array]:
    canvas, stray = labelling.canvases[side], unpaired(labelling, side)
    parts, _ = numerics.label(numerics.dilate(stray, 1))
    areas = np.bincount(parts[stray], minlength=1)
    unexplained = canvas.tissue & (labelling.seeds[side] == NOBODY)
    for number in np.flatnonzero(areas > 2 * least):  # Outlines differ a little everywhere.
        own = stray & (parts == number)
        distances = canvas.nearest(np.where(own, 0, NOBODY))[1]
        yield own | (unexplained & (distances < max(_LEAST_REACH, np.sqrt(areas[number]) / 2)))
