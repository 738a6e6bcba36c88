"""Adds placements until no tissue is left that another could explain."""

from typing import NamedTuple

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Affine, Array, GuidedPose, PoseLead, PoseLimits, State
from histowarp_plugins._bodies import out_of_view
from histowarp_plugins._geometry import coarser_pixel, linear_part, same_units
from histowarp_plugins.solvers.pieces._canvas import Canvas
from histowarp_plugins.solvers.pieces._claims import NOBODY, Claims
from histowarp_plugins.solvers.pieces._dividing import divided
from histowarp_plugins.solvers.pieces._guides import groups
from histowarp_plugins.solvers.pieces._microarray import split_microarray
from histowarp_plugins.solvers.pieces._placement import Canvases, Placement, place
from histowarp_plugins.solvers.pieces._proposals import search
from histowarp_plugins.solvers.pieces._regions import TRUSTED_LEAD, Region, largest_part, unsettled

# These were chosen on the data of docs/performance.md.
_PIXELS_ACROSS = 110
"""The tissue gets about this many pixels squared."""
_SCALE_RANGE, _SHARED_SCALE_RANGE, _UNKNOWN_SCALE_RANGE = 1.12, 1.0, 1.3
_GUIDE_TOLERANCE, _GUIDE_REACH = 0.05, 12
"""Guides may be off by this share of the tissue's width, and hold this many pixels about them."""
_SLACK = 3
"""A pose may miss by this many pixels, which the flows take out."""
_LOOSE = 2.5
"""Tissue that leaves no gap in the other image is searched for from so many times `smallest`."""
_TRIED_BEFORE = 0.7
"""A region is not searched for again if it shares this much with one that was."""
_WORTH_OF_AREA = 0.08
"""A placement must add this much score over the smallest region that is searched for."""


class Settings(NamedTuple):
    """The options of `pieces`, and the limits of the pose search."""

    mirror: bool
    limits: PoseLimits
    smallest: float
    attempts: int


def split(state: State, settings: Settings) -> State:
    guided = _guided_poses(state)
    scale, latitude = (guided[0][0].scale, _SHARED_SCALE_RANGE) if guided else _first_scale(state)
    canvases = _canvases(state, scale)
    if not guided and (cores := split_microarray(state, canvases, settings.mirror)):
        return cores
    if not guided and _covers_all(state, canvases, settings.smallest):
        return state
    starts = [_guided(pose, own, canvases) for pose, own in guided]
    starts = starts or [attrs.evolve(place(linear_part(state), canvases), findings=state.findings)]
    claims = _completed(Claims(canvases, tuple(starts)), settings, scale, latitude)
    return divided(state, claims, None if guided else starts[0])


def _covers_all(state: State, canvases: Canvases, smallest: float) -> bool:
    """Say whether a trusted pose lays each image's tissue on the other's, as it mostly does."""
    if (found := state.finding(PoseLead)) and found.lead < TRUSTED_LEAD:
        return False
    pose = found.pose if found else linear_part(state)
    strays = []
    for own, other, away in ((*canvases, pose), (*canvases[::-1], pose.inverse())):
        brought = numerics.Scan.of(numerics.dilate(other.tissue, _SLACK), other.grid).covers(
            own.grid, away
        )
        if (stray := own.tissue & ~brought).sum() > smallest * own.area:
            stray &= ~out_of_view(other.side, own.grid, away, own.tissue)
        strays.append(largest_part(stray) / min(canvas.area for canvas in canvases))
    return max(strays) < smallest or (
        max(strays) < _LOOSE * smallest and min(strays) < smallest / 4
    )


def _guided_poses(state: State) -> list[tuple[Affine, Array]]:
    """Return a pose for each piece that has guides, unless the transform meets them all."""
    fixed, moving = state.fixed.guides, state.moving.guides
    if fixed is None or moving is None:
        return []
    tolerance = _GUIDE_TOLERANCE * np.sqrt(state.fixed.tissue_area)
    misses = np.hypot(*(state.transform.inverse()(moving) - fixed).T)
    return groups(fixed, moving, tolerance) if misses.max() > tolerance else []


def _guided(pose: Affine, numbers: Array, canvases: Canvases) -> Placement:
    """The tissue around the guides is held, whatever it looks like."""
    around = []
    for canvas in canvases:
        assert canvas.side.guides is not None
        seeds, places = (
            np.full(canvas.grid.shape, NOBODY),
            canvas.places(canvas.side.guides[numbers]),
        )
        seeds.ravel()[places[places >= 0]] = 0
        around.append(canvas.nearest(seeds)[1] < _GUIDE_REACH)
    placement = place(pose, canvases).holding(0, around[0]).holding(1, around[1])
    return attrs.evolve(placement, findings=(GuidedPose(),))


def _completed(claims: Claims, settings: Settings, scale: float, latitude: float) -> Claims:
    tried: list[Region] = []
    misses, least = 0, _WORTH_OF_AREA * settings.smallest
    while misses < settings.attempts:
        regions = (r for r in unsettled(claims, settings.smallest) if not _was_tried(r, tried))
        if (region := next(regions, None)) is None:
            break
        tried.append(region)
        found = search(
            claims, region, (scale / latitude, scale * latitude), settings.mirror, settings.limits
        )
        if found and (more := _pruned(claims.adding(found), least)).worth > claims.worth + least:
            claims = more
            if (best := max(claims.placements, key=lambda p: p.lead)).lead >= TRUSTED_LEAD:
                scale, latitude = best.pose.scale, _SHARED_SCALE_RANGE
        else:
            misses += 1
    return claims


def _first_scale(state: State) -> tuple[float, float]:
    """Return the moving world's units for each of the fixed world's, and that ratio's leeway."""
    found = state.finding(PoseLead)
    if found is None or found.lead >= TRUSTED_LEAD:
        return linear_part(state).scale, _SHARED_SCALE_RANGE
    if same_units(state):
        return 1.0, _SCALE_RANGE
    return float(np.sqrt(state.moving.tissue_area / state.fixed.tissue_area)), _UNKNOWN_SCALE_RANGE


def _canvases(state: State, scale: float) -> Canvases:
    area = min(state.fixed.tissue_area, state.moving.tissue_area / scale**2)
    pixel = max(np.sqrt(area) / _PIXELS_ACROSS, min(state.fixed.grid.pixel, coarser_pixel(state)))
    return Canvas.of(state.fixed, pixel), Canvas.of(state.moving, pixel * scale)


def _was_tried(region: Region, tried: list[Region]) -> bool:
    others = (other.inside for other in tried if other.side == region.side)
    return any(
        (region.inside & o).sum() > _TRIED_BEFORE * (region.inside | o).sum() for o in others
    )


def _pruned(claims: Claims, least: float) -> Claims:
    """Drop the placements that the latest has made needless."""
    for number in reversed(range(len(claims.placements) - 1)):
        guided = any(isinstance(found, GuidedPose) for found in claims.placements[number].findings)
        if (
            not guided
            and claims.overlap(number, -1)
            and (fewer := claims.without(number)).worth > claims.worth - least
        ):
            claims = fewer
    return claims
