"""Adds placements for as long as each one pays for itself."""

from typing import NamedTuple

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Affine, Grid, GuidedPose, PoseLead, PoseLimits, State
from histowarp_plugins._geometry import coarser_pixel, linear_part, matcher_of, same_units
from histowarp_plugins._poses.search import about
from histowarp_plugins.solvers.pieces._assignment import paired_bodies
from histowarp_plugins.solvers.pieces._canvas import Canvas
from histowarp_plugins.solvers.pieces._dividing import divided
from histowarp_plugins.solvers.pieces._guides import guided_placements, strayed_guides
from histowarp_plugins.solvers.pieces._labelling import Labelling
from histowarp_plugins.solvers.pieces._placement import Canvases, Placement, place
from histowarp_plugins.solvers.pieces._proposals import AMONG_MANY, propose
from histowarp_plugins.solvers.pieces._regions import Region, out_of_view, unsettled

_PIXELS_ACROSS, _PIXELS_A_BODY = 110, 28
"""The tissue gets the first number of pixels squared, and its typical body at least the second."""
_LEAST_BODY = (_PIXELS_A_BODY / 2) ** 2
"""A body of fewer pixels shows too little to be paired by what it holds."""
_FEWEST_FOR_LAYOUT = 4
_UNKNOWN_SCALES = 1.3
"""Until a pose is believed, the ratio of the two areas gives the scale to within this factor."""
_SLACK = 3
"""A pose may miss by this many pixels, which the flows take out."""
_TRIED_BEFORE = 0.7
"""A region is not searched for again if its intersection over union with an earlier one is this."""
_PIECE_PRICE = 0.08
"""A placement must add this much score over the smallest region that is searched for."""


class Settings(NamedTuple):
    """The options of `pieces`, and the limits of the pose search."""

    limits: PoseLimits
    mirror: bool
    smallest: float
    attempts: int


def split(state: State, settings: Settings) -> State:
    found = state.finding(PoseLead)
    believed = found is None or found.lead >= AMONG_MANY
    pose = found.pose if found else linear_part(state)
    scale = pose.scale if believed else _likeliest_scale(state)
    canvases = _canvases(state, scale)
    starts = guided_placements(state, canvases)
    if believed and len(starts) < 2 and _is_one_sheet(canvases, pose, settings.smallest):
        return state
    if not starts:
        given = state.finding(GuidedPose) is not None
        starts = [attrs.evolve(place(pose, canvases), believed=believed, guided=given)]
    labelling = _with_bodies(Labelling(canvases, tuple(starts)), settings)
    return divided(state, _with_regions(labelling, settings, scale, same_units(state)), starts[0])


def _likeliest_scale(state: State) -> float:
    """Return the moving world's units for each of the fixed world's."""
    if same_units(state):
        return 1.0
    return float(np.sqrt(state.moving.tissue_area / state.fixed.tissue_area))


def _canvases(state: State, scale: float) -> Canvases:
    area = min(state.fixed.tissue_area, state.moving.tissue_area / scale**2)
    grid = (state.fixed.tissue or state.fixed.scan).grid.fitted(1024)
    areas = np.sort(numerics.label(numerics.erode(state.fixed.tissue_on(grid), 1))[1])
    typical = (
        np.sqrt(areas[(np.cumsum(areas) >= areas.sum() / 2).argmax()] or grid.size) * grid.pixel
    )
    pixel = min(np.sqrt(area) / _PIXELS_ACROSS, typical / _PIXELS_A_BODY)
    pixel = max(pixel, min(state.fixed.grid.pixel, coarser_pixel(state)))
    matcher = matcher_of(state)
    return Canvas.of(matcher, state.fixed, pixel), Canvas.of(matcher, state.moving, pixel * scale)


def _is_one_sheet(canvases: Canvases, pose: Affine, smallest: float) -> bool:
    """Say whether the pose lays each image's tissue on the other's, and no bodies could swap."""
    sizes = [np.bincount(canvas.islands[canvas.tissue]) for canvas in canvases]
    if min(np.count_nonzero(areas > _LEAST_BODY) for areas in sizes) > 1:
        return False
    for own, other, away in ((*canvases, pose), (*canvases[::-1], pose.inverse())):
        near = numerics.Scan.of(numerics.dilate(other.tissue, _SLACK), other.grid)
        stray = own.tissue & ~near.covers(own.grid, away)
        if stray.any():
            stray &= ~out_of_view(own, other, away)
            largest = numerics.label(stray)[1].max()
            if largest > smallest * own.area or own.shares(own.islands, stray).max() > 0.9:
                return False
    return True


def _with_bodies(labelling: Labelling, settings: Settings) -> Labelling:
    """Pair whole bodies. One that has guides on it stays with them."""
    fixed, moving = labelling.canvases
    if min(fixed.bodies.max(), moving.bodies.max()) < 2:
        return labelling
    if fixed.side.guides is not None and not fixed.is_crowded:
        return labelling
    paired = paired_bodies(labelling, _LEAST_BODY, settings.limits)
    paired = [placement for placement in paired if _allowed(placement, labelling, settings)]
    sheet = labelling.placements[0]
    if fixed.side.guides is not None:
        guided = fixed.places(fixed.side.guides)
        moved = [
            placement
            for placement in paired
            if not any(_lies_as(start, placement, fixed.grid) for start in labelling.placements)
            and not placement.supports[0].on(fixed).ravel()[guided[guided >= 0]].any()
        ]
        return Labelling(labelling.canvases, (*labelling.placements, *moved))
    if len(paired) >= _FEWEST_FOR_LAYOUT and fixed.is_crowded:
        # Outlines fit an array in several ways. The bodies that were recognised say which is right.
        own = np.array([fixed.grid.crop(p.supports[0].window).centre for p in paired])
        other = np.vstack([p.pose([centre]) for p, centre in zip(paired, own, strict=True)])
        allowed = _PIXELS_A_BODY / 2 * moving.grid.pixel
        layout = numerics.fit_robustly(numerics.fit_affine, own, other, np.ones(len(own)), allowed)
        if np.median(np.hypot(*(layout(own) - other).T)) > allowed:
            return Labelling(labelling.canvases, tuple(paired))
        sheet = place(layout, labelling.canvases, refits=0)
    moved = [placement for placement in paired if not _lies_as(sheet, placement, fixed.grid)]
    if sheet is labelling.placements[0] and not moved:
        return labelling
    return Labelling(labelling.canvases, (sheet, *moved))


def _lies_as(sheet: Placement, body: Placement, grid: Grid) -> bool:
    """Say whether a believed sheet already puts a body's box within a pixel of its own pose."""
    box = grid.crop(body.supports[0].window).with_shape((2, 2)).points()
    gaps = np.hypot(*(sheet.fit.bent(box) - body.pose(box)).T)
    return sheet.believed and bool(gaps.max() < grid.pixel * body.pose.scale)


def _with_regions(labelling: Labelling, settings: Settings, scale: float, known: bool) -> Labelling:
    tried: list[Region] = []
    misses, price = 0, _PIECE_PRICE * settings.smallest
    while misses < settings.attempts:
        regions = (r for r in unsettled(labelling, settings.smallest) if not _was_tried(r, tried))
        if (region := next(regions, None)) is None:
            break
        tried.append(region)
        scales = [p.pose.scale for p in labelling.placements if p.believed]
        usual = about(scale) if known else about(scale, _UNKNOWN_SCALES)
        found = propose(
            labelling,
            region,
            about(float(np.median(scales)), 1) if scales else usual,
            settings.limits,
        )
        if (
            found
            and _allowed(found, labelling, settings)
            and (more := _pruned(labelling.adding(found), price)).worth > labelling.worth + price
            and strayed_guides(more) <= strayed_guides(labelling)
        ):
            labelling = more
        else:
            misses += 1
    return labelling


def _allowed(placement: Placement, labelling: Labelling, settings: Settings) -> bool:
    first = labelling.placements[0]
    return settings.mirror or not first.believed or placement.pose.mirrored == first.pose.mirrored


def _was_tried(region: Region, tried: list[Region]) -> bool:
    others = (other.inside for other in tried if other.side == region.side)
    return any(
        (region.inside & o).sum() > _TRIED_BEFORE * (region.inside | o).sum() for o in others
    )


def _pruned(labelling: Labelling, price: float) -> Labelling:
    """Drop the placements that the latest has made needless."""
    latest = [
        own.on(c)
        for own, c in zip(labelling.placements[-1].supports, labelling.canvases, strict=True)
    ]
    for number in reversed(range(len(labelling.placements) - 1)):
        placement = labelling.placements[number]
        overlaps = any(
            (taken[own.window] & own.explained).any()
            for taken, own in zip(latest, placement.supports, strict=True)
        )
        if not placement.guided and (overlaps or not placement.believed):
            fewer = labelling.without(number)
            labelling = fewer if fewer.worth > labelling.worth - price else labelling
    return labelling
