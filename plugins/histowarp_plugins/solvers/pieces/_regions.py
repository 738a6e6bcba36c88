"""The regions that are worth searching for, and the tissue on which they may land."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from histowarp import numerics
from histowarp.plugin import Array
from histowarp_plugins._bodies import out_of_view
from histowarp_plugins.solvers.pieces._canvas import SLACK
from histowarp_plugins.solvers.pieces._claims import NOBODY, Claims

# These were chosen on the data of docs/performance.md. Lengths are in the canvases' pixels.
TRUSTED_LEAD = 1.5
"""A pose that led its rivals by this much is believed even where the tissue hardly correlates."""
_SETTLED_BODY, _EXPLAINED_BODY = 0.75, 0.6
"""A body is settled if the first share of it is paired, and the second is explained."""
_BELIEVED_BODY = 0.1
_LEAST_PART, _LEAST_TWIN = 0.03, 0.08
"""The least shares of the tissue for part of a body, and for what must lie on held tissue."""
_WHOLE = 0.9
_LEAST_REACH = 10
"""Stray tissue is searched for with what is unexplained within this distance, or its own width."""


class Region(NamedTuple):
    side: int
    inside: Array
    is_body: bool


def unsettled(claims: Claims, smallest: float) -> Iterator[Region]:
    """Yield whole bodies first, since their outlines are their own, and then parts of bodies."""
    least = smallest * min(canvas.area for canvas in claims.canvases)
    for find in (_bodies, _parts):
        regions = [
            Region(side, inside, find is _bodies)
            for side in (0, 1)
            for inside in find(claims, side, least)
        ]
        regions = [r for r in regions if r.inside.sum() > _least_area(claims, r)]
        yield from sorted(regions, key=lambda region: -np.count_nonzero(region.inside))


def _least_area(claims: Claims, region: Region) -> float:
    """Where the other image has no tissue left, only a second copy or a flap can be found."""
    left = free_for(claims, region).sum() > region.inside.sum() / 2
    share = 0.0 if region.is_body and left else _LEAST_PART if left else _LEAST_TWIN
    return share * min(canvas.area for canvas in claims.canvases)


def free_for(claims: Claims, region: Region) -> Array:
    """Return the other canvas's tissue that no other region holds."""
    side = 1 - region.side
    partners = claims.partners[side]
    holding = _believed(claims, region.side) & ~region.inside
    free = claims.canvases[side].tissue & ~((partners >= 0) & holding.ravel()[partners])
    return numerics.dilate(numerics.erode(free, 1), 1 + SLACK) & claims.canvases[side].near_tissue


def largest_part(inside: Array) -> int:
    return int(np.bincount(ndimage.label(inside)[0][inside], minlength=1).max())


def _believed(claims: Claims, side: int) -> Array:
    canvas, explained = claims.canvases[side], claims.seeds[side] != NOBODY
    trusted = np.array([p.lead >= TRUSTED_LEAD for p in claims.placements])[claims.labels[side]]
    return np.asarray(
        explained
        | (trusted & (canvas.shares(canvas.bodies, explained) > _BELIEVED_BODY)[canvas.bodies])
    )


def _bodies(claims: Claims, side: int, least: float) -> Iterator[Array]:
    canvas = claims.canvases[side]
    paired = canvas.shares(canvas.bodies, (claims.partners[side] >= 0) & _believed(claims, side))
    explained = canvas.shares(canvas.bodies, claims.seeds[side] != NOBODY)
    areas = np.bincount(canvas.bodies[canvas.tissue])
    sizeable = (areas > least) & (areas < _WHOLE * canvas.area)
    for body in np.flatnonzero(
        sizeable & ((paired < _SETTLED_BODY) | (explained < _EXPLAINED_BODY))
    ):
        yield canvas.tissue & (canvas.bodies == body)


def _parts(claims: Claims, side: int, least: float) -> Iterator[Array]:
    canvas = claims.canvases[side]
    stray = canvas.tissue & (claims.partners[side] < 0)
    other, first = claims.canvases[1 - side].side, claims.placements[0]
    stray &= ~out_of_view(
        other, canvas.grid, first.pose.inverse() if side else first.pose, canvas.tissue
    )
    parts, _ = ndimage.label(numerics.dilate(stray, 1))
    areas = np.bincount(parts[stray], minlength=1)
    unexplained = canvas.tissue & (claims.seeds[side] == NOBODY)
    for number in np.flatnonzero(areas > least):
        own = stray & (parts == number)
        distances = canvas.nearest(np.where(own, 0, NOBODY))[1]
        yield own | (unexplained & (distances < max(_LEAST_REACH, np.sqrt(areas[number]) / 2)))
