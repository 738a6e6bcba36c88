"""Searches the other image for a region, and offers a placement only if it beats its rivals."""

from collections.abc import Hashable
from typing import Any

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Affine, Array, Points, PoseLimits
from histowarp_plugins._poses.fitting import Fit
from histowarp_plugins._poses.search import CHANCE, CLEAR, USUAL_RIVAL, Search, lead
from histowarp_plugins.solvers.pieces._canvas import SLACK, Canvas
from histowarp_plugins.solvers.pieces._labelling import NOBODY, Labelling
from histowarp_plugins.solvers.pieces._placement import Placement, place
from histowarp_plugins.solvers.pieces._regions import Region, free_for, unpaired

_NEIGHBOURS = 3
"""The poses of so many of the nearest placements are tried too."""
_FINE_TEXTURE = 36
"""A region of more pixels squared than this may hold detail that only a thorough sweep sees."""
_LEAST_GUEST = 0.08
"""A second copy or a flap is looked for only from this share of the tissue."""
_FITS = 0.7
"""A body fits a gap if this share of the smaller of the two lies in the other."""
_FILLS = 0.3
"""It fills the gap if their intersection over union is this large too."""
_SNUG = 0.7
"""From this intersection over union, the gap's shape tells poses apart."""
_SHAPE_POWER = 4
"""The evidence for a body in a gap is weighed by this power of their overlap."""
_IN_GAP = 0.3
"""The lead that it then needs over other poses that do so too, after a thorough search."""
AMONG_MANY = 1.6
"""Many regions are tried, so each needs more than the lead that a whole image does."""
DRIFT = 0.35
"""A body that has moved by less than this share of its width still lies with its neighbours."""
_PAIRED = 0.6
"""A body with this share on tissue already is left to the flows."""
_LIKE_THE_REST = 0.4
"""A piece matches with at least this share of the score that the others have."""
_AS_WELL = 0.75
"""A match with this share of another's score is about as good."""
_GUIDE_SLACK = 6
"""A pose meets a region's guides within this many pixels."""


def propose(
    labelling: Labelling, region: Region, scales: tuple[float, float], limits: PoseLimits
) -> Placement | None:
    """`scales` bound the moving world's units for each of the fixed world's."""
    side = region.side
    own, other = labelling.canvases[side], labelling.canvases[1 - side]
    ratios = (1 / scales[1], 1 / scales[0]) if side else scales
    template, free = own.part(region.inside, SLACK), free_for(labelling, region)
    neighbours = _neighbours(labelling, side, template.tissue_points)
    beside = [p.pose.inverse() if side else p.pose for p in neighbours]
    believed = [pose for pose, p in zip(beside, neighbours, strict=True) if p.believed]
    guides = _guides_in(labelling, region)

    # Tissue that is left over offers fewer places than the whole image, and so fewer rivals.
    gaps, areas = numerics.label(free)
    free = (areas > region.inside.sum() / 3).take(gaps)
    has_room = free.any()
    gap = other.part(free, SLACK) if has_room and free.sum() < 0.9 * other.area else None
    cache: dict[Hashable, Any] = {}
    anywhere, in_gap = (Search(own.matcher, template, cache) for _ in range(2))
    tries = [(in_gap, gap, False)] if gap else []
    if region.inside.sum() > _LEAST_GUEST * own.area or (has_room and not gap) or guides:
        tries.append((anywhere, other.side, False))
    is_awaited = region.is_body or unpaired(labelling, 1 - side).sum() > region.inside.sum() / 2
    if has_room and region.inside.sum() > _FINE_TEXTURE**2 and (is_awaited or guides):
        tries.append((in_gap, gap, True) if gap else (anywhere, other.side, True))
    if tries and guides is None and believed and _is_in_place(anywhere, believed[0], other):
        return None
    for search, scene, thorough in tries:
        box = None if guides is None else _around(guides, template.tissue_points, ratios[1])
        search.sweep(scene, ratios, thorough=thorough, limits=limits, box=box)
        search.add([] if thorough else beside, scene)
        if not (guides or region.is_body) and lead(search.best_so_far, CHANCE) < 1:
            continue
        fits = [fit for fit, _ in search.finalists(limits)]
        if guides is not None:
            fits = [fit for fit in fits if _miss(fit, *guides) < _GUIDE_SLACK * other.grid.pixel]
        if fits and (guides is not None or _leads([f.evidence for f in fits], AMONG_MANY)):
            return _placed(labelling, region, fits[0].pose, guides is not None)
        if guides is not None or not (region.is_body and believed):
            continue
        is_paired = (labelling.partners[side] >= 0)[region.inside].mean() > _PAIRED
        if stays := _staying(fits, search, believed):
            is_paired &= any(_drift(stays, search, pose) < DRIFT / 3 for pose in believed)
            if is_paired or lead(stays.evidence, CHANCE) < AMONG_MANY:
                return None
            return _placed(labelling, region, stays.pose, guided=False)
        if is_paired:  # It fills its gap already, and any outline fits its own mirror image.
            continue
        overlaps = [_filling(fit, search.points, other, free, region) for fit in fits]
        if snug := _snuggest(fits, overlaps, _IN_GAP if thorough else AMONG_MANY):
            return _placed(labelling, region, snug.pose, guided=False)
    return None


def _snuggest(fits: list[Fit], overlaps: list[float], needed: float) -> Fit | None:
    """Return the fit that leads those which fill a gap, unless one that fills none beats it.

    Few poses of a body fill a gap of its own shape, as in a jigsaw, so that is evidence too.
    """
    filling = [(share, fit) for share, fit in zip(overlaps, fits, strict=True) if share > _FILLS]
    if not filling:
        return None
    tightest = max(share for share, _ in filling)
    power = _SHAPE_POWER * (tightest > _SNUG)
    weighed = [(fit.evidence * (share / tightest) ** power, fit) for share, fit in filling]
    weighed.sort(key=lambda pair: -pair[0])
    best = weighed[0][1]
    is_beaten = lead(fits[0].evidence, best.evidence) >= 1
    return best if not is_beaten and _leads([evidence for evidence, _ in weighed], needed) else None


def _is_in_place(search: Search, neighbour: Affine, other: Canvas) -> bool:
    """Say whether a region matches where its neighbour's pose has it, and needs no search."""
    fit = search.roughly_fitted(neighbour, other.side)
    return lead(fit.evidence, CHANCE) >= CLEAR and _drift(fit, search, neighbour) < DRIFT / 4


def _drift(fit: Fit, search: Search, neighbour: Affine) -> float:
    """Return how far a fit moves a region from where a neighbour's pose has it, in its widths.

    It counts less if one end stays, as at a hinge.
    """
    moves = np.hypot(*(neighbour(search.anchors) - fit.pose(search.anchors)).T)
    return float((2 * moves.mean() + moves.min()) / (3 * search.width * fit.pose.scale))


def _leads(evidence: list[float], needed: float) -> bool:
    return lead(evidence[0], evidence[1] if evidence[1:] else USUAL_RIVAL) >= needed


def _staying(fits: list[Fit], search: Search, neighbours: list[Affine]) -> Fit | None:
    """Return a fit that leaves a body about where a neighbour's pose does, unless it is beaten."""
    for fit in fits:
        alike = (pose for pose in neighbours if pose.mirrored == fit.pose.mirrored)
        if any(_drift(fit, search, pose) < DRIFT for pose in alike):
            return fit if lead(fits[0].evidence, fit.evidence) < 1 else None
    return None


def _filling(fit: Fit, points: Points, other: Canvas, free: Array, region: Region) -> float:
    """Return a body's intersection over union with the stretch of leftover tissue it lands on."""
    gaps, _ = numerics.label(free & other.tissue)
    places = other.places(fit.pose(points))
    landed = np.bincount(gaps.ravel()[places] * (places >= 0), minlength=2)[1:] / len(points)
    room = np.count_nonzero(gaps == landed.argmax() + 1) / region.inside.sum()
    inside = min(landed.max(), room)
    return float(inside / (1 + room - inside)) if inside > _FITS * min(room, 1) else 0.0


def _placed(labelling: Labelling, region: Region, pose: Affine, guided: bool) -> Placement | None:
    side, inside, _ = region
    placement = place(pose.inverse() if side else pose, labelling.canvases, (side, inside))
    landed = placement.supports[1 - side]
    taken = (labelling.seeds[1 - side] != NOBODY) & ~free_for(labelling, region)
    shared = taken[landed.window] & landed.explained
    own = placement.supports[side]
    score = np.median(own.score[inside[own.window]]) if inside[own.window].any() else 0.0
    others = labelling.best_scores[side][labelling.seeds[side] != NOBODY]
    if (
        not (guided or region.is_body)
        and len(others)
        and score < _LIKE_THE_REST * np.median(others)
    ):
        return None
    if is_guest := bool(shared.sum() > landed.explained.sum() / 2):
        # That tissue has a partner already, which is one more rival. A true second copy, or a
        # flap, matches about as well as that partner does. What matches far better replaces it.
        rival = np.median(labelling.best_scores[1 - side][landed.window][shared])
        is_core = region.is_body and labelling.canvases[side].is_crowded  # Any two fit by outline.
        if not guided and (is_core or score < _AS_WELL * rival):
            return None
        is_guest = guided or rival > (_AS_WELL**2 if region.is_body else 1) * score
    placement = attrs.evolve(placement, guided=guided, guest=1 - side if is_guest else None)
    return placement.holding(side, inside)


def _guides_in(labelling: Labelling, region: Region) -> tuple[Points, Points] | None:
    """Return the guides on a region, and their partners."""
    own, other = labelling.canvases[region.side], labelling.canvases[1 - region.side]
    if own.side.guides is None or other.side.guides is None:
        return None
    places = own.places(own.side.guides)
    inside = numerics.dilate(region.inside, SLACK).ravel()[places] & (places >= 0)
    return (own.side.guides[inside], other.side.guides[inside]) if inside.any() else None


def _around(guides: tuple[Points, Points], tissue: Points, scale: float) -> Points:
    """Return the box in which the region's centre can lie, given its first guide."""
    reach = scale * np.hypot(*(tissue.mean(axis=0) - guides[0][0]))
    return np.asarray(guides[1][0] + np.array([[-1.3], [1.3]]) * reach)


def _miss(fit: Fit, own: Points, other: Points) -> float:
    return float(np.median(np.hypot(*(fit.bent(own) - other).T)))


def _neighbours(labelling: Labelling, side: int, tissue: Points) -> list[Placement]:
    """Return the few placements that lie nearest."""
    grid = labelling.canvases[side].grid

    def distance(placement: Placement) -> float:
        middle = grid.crop(placement.supports[side].window).centre
        return float(np.hypot(*(middle - tissue.mean(axis=0))))

    return sorted(labelling.placements, key=distance)[:_NEIGHBOURS]
