"""Searches the other image for a region, and offers a placement only if it beats its rivals."""

import attrs
import numpy as np
from scipy import ndimage

from histowarp import numerics
from histowarp.plugin import Affine, Array, Points, PoseLimits
from histowarp_plugins._poses.fitting import Fit
from histowarp_plugins._poses.search import USUAL_RIVAL, Search, lead
from histowarp_plugins.solvers.pieces._canvas import SLACK, Canvas
from histowarp_plugins.solvers.pieces._labelling import NOBODY, Labelling
from histowarp_plugins.solvers.pieces._placement import Placement, place
from histowarp_plugins.solvers.pieces._regions import Region, free_for

_NEIGHBOURS = 3
"""The poses of so many of the nearest placements are tried too."""
_FINE_TEXTURE = 36
"""A region of more pixels squared than this may hold detail that only a thorough sweep sees."""
_LEAST_GUEST = 0.08
"""A second copy or a flap is looked for only from this share of the tissue."""
_FITS, _FILLS = 0.7, 0.35
"""A body fills a gap if the first share of it lies in that gap, and takes up the second."""
_IN_GAP = 0.3
"""The lead that it then needs over other poses that do so too, after a thorough search."""
AMONG_MANY = 1.6
"""Many regions are tried, so each needs more than the lead that a whole image does."""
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
    beside = _neighbours(labelling, side, template.tissue_points)
    guides = _guides_in(labelling, region)

    # Tissue that is left over offers fewer places than the whole image, and so fewer rivals.
    has_room = region.inside.sum() / 3 < free.sum()
    gap = other.part(free, SLACK) if has_room and free.sum() < 0.9 * other.area else None
    anywhere, in_gap = Search(own.matcher, template), Search(own.matcher, template)
    tries = [(in_gap, gap, False)]
    if region.inside.sum() > _LEAST_GUEST * own.area or (has_room and not gap) or guides:
        tries.append((anywhere, other.side, False))
    if has_room and region.inside.sum() > _FINE_TEXTURE**2:
        tries.append((in_gap, gap, True) if gap else (anywhere, other.side, True))
    for search, scene, thorough in tries:
        if scene is None:
            continue
        box = None if guides is None else _around(guides, template.tissue_points, ratios[1])
        search.sweep(scene, ratios, thorough=thorough, limits=limits, box=box)
        search.add([] if thorough else beside, scene)
        fits = [fit for fit, _ in search.finalists(limits)]
        if guides is not None:
            fits = [fit for fit in fits if _miss(fit, *guides) < _GUIDE_SLACK * other.grid.pixel]
        needed = AMONG_MANY
        if guides is None and region.is_body and any(p.believed for p in labelling.placements):
            # Few poses of a body fill a gap of its own shape, so that is evidence already.
            filling = [fit for fit in fits if _fills(fit, search.points, other, free, region)]
            if filling and filling[0].evidence > _AS_WELL * fits[0].evidence:
                fits, needed = filling, _IN_GAP if thorough else 1
        rival = fits[1].evidence if fits[1:] else USUAL_RIVAL
        if fits and (guides is not None or lead(fits[0].evidence, rival) >= needed):
            return _placed(labelling, region, fits[0].pose, guides is not None)
    return None


def _fills(fit: Fit, points: Points, other: Canvas, free: Array, region: Region) -> bool:
    """Say whether a body lands inside one stretch of leftover tissue, and takes up much of it."""
    gaps, _ = ndimage.label(free)
    places = other.places(fit.bent(points))
    landed = np.bincount(gaps.ravel()[places] * (places >= 0))
    gap = landed.argmax()
    inside = gap > 0 and landed[gap] > _FITS * len(points)
    return bool(inside and region.inside.sum() > _FILLS * np.count_nonzero(gaps == gap))


def _placed(labelling: Labelling, region: Region, pose: Affine, guided: bool) -> Placement | None:
    side, inside, _ = region
    placement = place(pose.inverse() if side else pose, labelling.canvases, (side, inside))
    landed = placement.supports[1 - side]
    taken = (labelling.seeds[1 - side] != NOBODY) & ~free_for(labelling, region)
    shared = taken[landed.window] & landed.explained
    if is_guest := bool(shared.sum() > landed.explained.sum() / 2):
        # That tissue has a partner already, which is one more rival. A true second copy, or a
        # flap, matches about as well as that partner does. What matches far better replaces it.
        own = placement.supports[side]
        score = np.median(own.score[inside[own.window]])
        rival = np.median(labelling.best_scores[1 - side][landed.window][shared])
        is_core = region.is_body and labelling.canvases[side].is_crowded  # Any two fit by outline.
        if not guided and (is_core or score < _AS_WELL * rival):
            return None
        is_guest = guided or rival > _AS_WELL**2 * score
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


def _neighbours(labelling: Labelling, side: int, tissue: Points) -> list[Affine]:
    """Return the poses, from this side, of the few placements that lie nearest."""
    grid = labelling.canvases[side].grid

    def distance(placement: Placement) -> float:
        middle = grid.crop(placement.supports[side].window).centre
        return float(np.hypot(*(middle - tissue.mean(axis=0))))

    nearest = sorted(labelling.placements, key=distance)[:_NEIGHBOURS]
    return [placement.pose.inverse() if side else placement.pose for placement in nearest]
