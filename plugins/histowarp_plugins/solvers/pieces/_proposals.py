"""Searches the other image for a region that no placement explains."""

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Affine, GuidedPose, Points, PoseLead, PoseLimits, Side
from histowarp_plugins._poses.checking import Checker, Pose, distinct, lead_over
from histowarp_plugins._poses.search import Round
from histowarp_plugins.solvers.pieces._claims import Claims
from histowarp_plugins.solvers.pieces._placement import Placement, place
from histowarp_plugins.solvers.pieces._regions import TRUSTED_LEAD, Region, free_for

# These were chosen on the data of docs/performance.md. Lengths are in the canvases' pixels.
_RADII = 14, 26
"""A template has about the canvas's pixels, but a radius within these."""
_CHECK_SIZES = 56, 112
_GUESSES, _CANDIDATES, _FINALISTS = 12, 6, 4
_MARGIN = 2
_LONGEST_SCENE = 600
_ON_CLAIMED = 0.4
"""A pose's match counts this much if it lands wholly on glass or on tissue that is held."""
_MIRRORED_ALONE, _IN_ARRANGEMENT = 0.87, 1.1
"""It is multiplied by these if no other piece is mirrored so, or if it lies as another does."""
_MOSTLY_FREE, _FITS_THE_GAP = 0.55, 0.85
_LEAD_OF_TWIN, _LEAD_ALONE, _LEAD_IN_COMPANY, _LEAD_IN_GAP = 1.8, 1.35, 1.3, 1.05
"""The lead that a pose needs: on held tissue; with no other piece believed; with one; and if it is
a whole body that lands almost wholly on free tissue."""
_LEAST_EXPLAINED = 0.25
_AGAINST_GUIDES, _GUIDE_SLACK = 0.1, 6


def search(
    claims: Claims, region: Region, scales: tuple[float, float], mirror: bool, limits: PoseLimits
) -> Placement | None:
    """`scales` bound the moving world's units for each of the fixed world's."""
    side = region.side
    own, other = claims.canvases[side], claims.canvases[1 - side]
    tissue, part, free = (
        own.points(region.inside),
        own.part(region.inside, _MARGIN),
        free_for(claims, region),
    )
    believed = [placement for placement in claims.placements if placement.lead >= TRUSTED_LEAD]
    handed = {placement.pose.mirrored for placement in believed or claims.placements[:1]}
    beside = [
        _as_pose(placement.pose, side, tissue) for placement in _neighbours(claims, side, tissue)
    ]

    guides = _guides_in(claims, region)

    def ordered(scene: Side) -> tuple[Side, Side]:
        return (scene, part) if side else (part, scene)

    def swept(scene: Side) -> list[Pose]:
        radius = int(np.clip(np.sqrt(len(tissue)) / 2, *_RADII))
        ratios = (1 / scales[1], 1 / scales[0]) if side else scales
        poses = Round(side, radius, tissue, scene.tissue_points, ratios, _LONGEST_SCENE).poses(
            ordered(scene), limits.mirror, _GUESSES
        )
        poses = [pose for pose in poses if pose.keeps_to(limits)]
        return distinct(
            [weighed(p) for p in poses if mirror or p.transform.mirrored in handed], _CANDIDATES
        )

    def weighed(pose: Pose) -> Pose:
        weight = (
            _ON_CLAIMED + (1 - _ON_CLAIMED) * other.share_on(free, pose.transform(tissue[::5])) ** 2
        )
        weight *= 1 if pose.transform.mirrored in handed or not believed else _MIRRORED_ALONE
        weight *= 1 if all(pose.differs_from(known) for known in beside) else _IN_ARRANGEMENT
        weight *= _AGAINST_GUIDES if guides and not _meets(pose, *guides) else 1
        return attrs.evolve(pose, score=pose.score * weight)

    likely = swept(other.side)
    if 0.3 * len(tissue) < free.sum() < 0.9 * other.area:
        likely += swept(other.part(free, _MARGIN))
    if guides:
        reach = round(np.hypot(*(tissue - guides[0][0]).T).max() / own.grid.pixel)
        near = np.zeros(other.grid.shape, bool)
        near[other.grid.window(guides[1], reach)] = True
        likely += swept(other.part(near, _MARGIN))
    checker = Checker(*ordered(other.side))
    size = int(np.clip(1.3 * np.sqrt(len(tissue)), *_CHECK_SIZES))
    checked = checker.check(distinct(likely, 2 * _CANDIDATES) + beside, size)
    finalists = checker.on_all_scales(
        distinct(checked, _FINALISTS, key=lambda p: weighed(p).score), size
    )
    best = max(finalists, key=lambda pose: weighed(pose).score)
    lead = lead_over(weighed(best), [weighed(pose) for pose in finalists])
    on_free = other.share_on(free, best.transform(tissue))
    guided = guides is not None and _meets(best, *guides)
    flap = bool(believed) and not region.is_body and best.transform.mirrored not in handed
    # A second copy or a flap lies on other tissue, so only its own match speaks for it.
    doubled = flap or on_free < _MOSTLY_FREE
    if doubled:
        lead = lead_over(best, finalists)
    if not guided and lead < (
        _LEAD_OF_TWIN if doubled else _lead_needed(region, on_free, bool(believed))
    ):
        return None
    placement = place(best.to_moving, claims.canvases, region[:2])
    if (
        not guided
        and doubled
        and placement.supports[side].on(own)[region.inside].mean() < _LEAST_EXPLAINED
    ):
        return None
    finding = GuidedPose() if guided else PoseLead(placement.pose, lead)
    return attrs.evolve(placement.holding(*region[:2]), findings=(finding,))


def _guides_in(claims: Claims, region: Region) -> tuple[Points, Points, float] | None:
    """Return the guides on a region, their partners, and how far a pose may miss those."""
    own, other = claims.canvases[region.side], claims.canvases[1 - region.side]
    if own.side.guides is None or other.side.guides is None:
        return None
    places = own.places(own.side.guides)
    if not (
        inside := numerics.dilate(region.inside, _MARGIN).ravel()[places] & (places >= 0)
    ).any():
        return None
    return own.side.guides[inside], other.side.guides[inside], _GUIDE_SLACK * other.grid.pixel


def _meets(pose: Pose, own: Points, other: Points, slack: float) -> bool:
    return bool(np.median(np.hypot(*(pose.transform(own) - other).T)) < slack)


def _lead_needed(region: Region, on_free: float, in_company: bool) -> float:
    if not in_company:
        return _LEAD_ALONE
    return _LEAD_IN_GAP if region.is_body and on_free > _FITS_THE_GAP else _LEAD_IN_COMPANY


def _neighbours(claims: Claims, side: int, tissue: Points) -> list[Placement]:
    """Return the few placements whose tissue lies nearest."""
    grid = claims.canvases[side].grid

    def distance(placement: Placement) -> float:
        middle = grid.crop(placement.supports[side].window).centre
        return float(np.hypot(*(middle - tissue.mean(axis=0))))

    return sorted(claims.placements, key=distance)[:3]


def _as_pose(to_moving: Affine, side: int, tissue: Points) -> Pose:
    return Pose(tissue, side == 0, to_moving.inverse() if side else to_moving, 0.0)
