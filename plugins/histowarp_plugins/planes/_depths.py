"""Checks one section of a stack, in one part or several, at every depth of the specimen.

Listed depths are often wrong, after a lost section or a swap. The stack has settled the tilt and
the size, so only the depth and the pose within the plane are searched. A section leaves its listed
depth only for a place that beats that depth, and every other place that the same search found.
"""

from collections.abc import Sequence

import attrs
import numpy as np

from histowarp.plugin import Array
from histowarp.plugin.volumes import Fit, Plane, PlaneFinder, PlaneLimits, Support
from histowarp_plugins.planes import _coarse
from histowarp_plugins.planes._ascent import SIZE_PENALTY_IN_STACK, Freedom, normals_of
from histowarp_plugins.planes._candidates import LEVELS, Candidates, PlaneSearch, joined, with_bends
from histowarp_plugins.planes._pyramid import ScanPyramid
from histowarp_plugins.planes._templates import ScaledSection

_CANDIDATES = 60
_KEPT_OF_A_PART = 6
"""A part of a section keeps so many final poses, for a choice that avoids the other parts."""
_BEAM = 200
"""So many arrangements of the first parts are kept while the next one is added."""
_FLIPPED_WEIGHT = 0.8
"""The score of a section that is mounted the other way up than most counts so much."""
_FREE_OVERLAP = 0.02
"""Parts meet along their cuts, so this share of one may lie on another at no cost."""


@attrs.frozen(eq=False)
class StackSection:
    """The `parts` of a section, at `scale` mm to a unit of their worlds.

    `direction` points to the later sections, and `side` is the normal that most sections have.
    """

    pyramid: ScanPyramid
    parts: Sequence[ScaledSection]
    scale: float
    direction: Array
    side: Array


class _Part:
    """One part's searches, which share its coarse templates."""

    def __init__(self, whole: StackSection, scaled: ScaledSection) -> None:
        self.whole, self.scaled = whole, scaled
        limits = scaled.section.limits
        self._region = _coarse.region_of(whole.pyramid, limits)
        self._rotated = _coarse.RotatedTemplates(scaled, (1.0,))
        self._radius = whole.scale * scaled.radius
        self._kept = 3 if len(whole.parts) == 1 else _KEPT_OF_A_PART
        # The stack as a whole is near the place that was given. Its ends need not be.
        free = attrs.evolve(scaled.section, limits=PlaneLimits(limits.facing))
        self.search = PlaneSearch(
            whole.pyramid,
            [attrs.evolve(scaled, section=free)],
            whole.scale,
            SIZE_PENALTY_IN_STACK,
            Freedom.IN_PLANE,
        )

    def on(self, plane: Plane, seeds: Array) -> Candidates:
        """Search one plane, from everywhere on it and from some poses that are moved onto it."""
        return joined([self._within(self._region, plane), self.moved_onto(plane, seeds)])

    def in_gap(self, plane: Plane, others: Sequence[tuple["_Part", Array]]) -> list[Candidates]:
        """Search only what the other parts, in their poses, leave free of the plane."""
        places, voxel = self._region
        heights = np.abs((places - plane.matrix[:, 2]) @ plane.normal)
        places = places[heights < np.cbrt(voxel)]
        for other, (pose,) in others:
            places = places[~other.scaled.contains((places - pose[0]) @ np.linalg.pinv(pose[1:3]))]
        return [self._within((places, voxel), plane)] if len(places) else []

    def _within(self, region: _coarse.Region, plane: Plane) -> Candidates:
        views = _coarse.on_plane(region, plane, self._radius)
        starts = self._rotated.several(self.whole.pyramid, views, _CANDIDATES // 3)
        found = self.search.narrowed(with_bends(starts[:, None]), LEVELS, _CANDIDATES, self._kept)
        return self._favouring_usual_side(found)

    def moved_onto(self, plane: Plane, poses: Array) -> Candidates:
        poses = poses.copy()
        heights = (plane.matrix[:, 2] - poses[:, :, 0]) @ plane.normal
        poses[:, :, 0] += heights[..., None] * plane.normal
        return self._favouring_usual_side(self.search.narrowed(poses, LEVELS[2:], 0, self._kept))

    def at_any_depth(self, pose: Array) -> Candidates:
        """Search every parallel plane, from everywhere on it and from a pose moved onto it."""
        tilt = _coarse.frame_of(self.whole.side)
        (views,) = _coarse.anywhere(self._region, tilt[None], self._radius)
        starts = with_bends(self._rotated.several(self.whole.pyramid, views, _CANDIDATES)[:, None])
        moved = np.repeat(pose[None], len(views.frames), axis=0)
        moved[:, 0, 0] += ((views.frames[:, 0] - pose[0, 0]) @ tilt[2])[:, None] * tilt[2]
        free = attrs.evolve(self.search, freedom=Freedom.DEPTH)
        found = free.narrowed(np.concatenate([starts, moved]), LEVELS, 2 * _CANDIDATES, self._kept)
        return self._favouring_usual_side(joined([found, free.optimised(pose[None], LEVELS[-1])]))

    def _favouring_usual_side(self, found: Candidates) -> Candidates:
        scores, poses = found
        return favour_usual_side(scores, normals_of(poses[:, 0]) @ self.whole.side), poses


def favour_usual_side(scores: Array, sides: Array) -> Array:
    """Lower the scores whose `sides` are negative, so that a symmetric stack gets one side."""
    return np.asarray(scores - (sides < 0) * (1 - _FLIPPED_WEIGHT) * np.abs(scores))


@attrs.frozen(eq=False)
class _Arrangement:
    """Each part's score and pose, and the `score` of them all."""

    score: float
    scores: Sequence[float]
    poses: Sequence[Array]


def check_depth(whole: StackSection, listed: Sequence[Plane]) -> list[tuple[Plane, Support]]:
    """Return each part's plane, and the evidence for it."""
    parts = [_Part(whole, scaled) for scaled in whole.parts]
    tried = _on_listed_planes(parts, listed)
    chosen = _arranged(parts, tried)
    anywhere = [part.at_any_depth(pose) for part, pose in zip(parts, chosen.poses, strict=True)]
    # A pose that was found at another depth may be the best one at the listed depth too.
    tried = [
        joined([own, part.moved_onto(plane, poses)])
        for part, plane, own, (_, poses) in zip(parts, listed, tried, anywhere, strict=True)
    ]
    chosen, moved = _arranged(parts, tried), 0.0
    tried = [joined(both) for both in zip(tried, anywhere, strict=True)]
    if better := _at_a_better_depth(parts, chosen, anywhere, tried):
        step = better.poses[0][0, 0] - chosen.poses[0][0, 0]
        chosen, moved = better, float(step @ whole.direction / np.linalg.norm(whole.direction))
    return [
        (
            part.search.fit(pose, score).planes[0],
            Support(
                match=max(score, 0.0),
                rival=_rival(parts, number, chosen, tried[number]),
                depth_error=part.search.depth_error(pose, score),
                moved=moved,
            ),
        )
        for number, (part, pose, score) in enumerate(
            zip(parts, chosen.poses, chosen.scores, strict=True)
        )
    ]


def _on_listed_planes(parts: Sequence[_Part], listed: Sequence[Plane]) -> list[Candidates]:
    """Each of several parts is also sought in the gap that the others leave."""
    tried = [
        part.on(plane, part.search.of_fits([Fit((plane,), 0.0)]))
        for part, plane in zip(parts, listed, strict=True)
    ]
    if len(parts) == 1:
        return tried
    posed = [*zip(parts, _arranged(parts, tried).poses, strict=True)]
    return [
        joined([own, *part.in_gap(plane, [other for other in posed if other[0] is not part])])
        for part, plane, own in zip(parts, listed, tried, strict=True)
    ]


def _at_a_better_depth(
    parts: Sequence[_Part],
    listed: _Arrangement,
    anywhere: Sequence[Candidates],
    tried: Sequence[Candidates],
) -> _Arrangement | None:
    """The part that gains most at another depth proposes it for all."""
    gains = [scores.max() - own for (scores, _), own in zip(anywhere, listed.scores, strict=True)]
    number = int(np.argmax(gains))
    scores, poses = anywhere[number]
    if scores.max() <= PlaneFinder.lead * listed.scores[number]:
        return None
    (plane,) = parts[number].search.fit(poses[scores.argmax()], 0.0).planes
    found = [part.on(plane, own) for part, (_, own) in zip(parts, anywhere, strict=True)]
    other = _arranged(parts, found)
    rival = _rival(parts, number, other, tried[number])
    lead = min(other.score / max(listed.score, 1e-9), scores.max() / max(rival, 1e-9))
    return other if lead > PlaneFinder.lead else None


def _rival(parts: Sequence[_Part], number: int, chosen: _Arrangement, tried: Candidates) -> float:
    """Return a part's best score in another place, less what it would cover of the other parts."""
    part, (scores, poses) = parts[number], tried
    covered = sum(
        _covered(part, poses, other, pose[None])[:, 0]
        for other, pose in zip(parts, chosen.poses, strict=True)
        if other is not part
    )
    left = scores * np.maximum(1 - covered, 0)
    return float(left[part.search.rivals(poses, chosen.poses[number])].max(initial=0))


def _arranged(parts: Sequence[_Part], found: Sequence[Candidates]) -> _Arrangement:
    """Choose each part's pose by a beam search. Tissue on another part scores nothing."""
    areas = np.array([part.scaled.area for part in parts])
    choices, totals = np.zeros((1, 0), int), np.zeros(1)
    for number, (part, (scores, poses)) in enumerate(zip(parts, found, strict=True)):
        covered = np.zeros((len(choices), len(scores)))
        for earlier in range(number):
            covered += _covered(part, poses, parts[earlier], found[earlier][1]).T[
                choices[:, earlier]
            ]
        sums = totals[:, None] + areas[number] * (scores - np.abs(scores) * covered)
        before, own = np.divmod(np.argsort(-sums, axis=None)[:_BEAM], len(scores))
        choices, totals = np.column_stack([choices[before], own]), sums[before, own]
    picked = list(zip(found, choices[0], strict=True))
    return _Arrangement(
        float(totals[0] / areas.sum()),
        [float(scores[n]) for (scores, _), n in picked],
        [poses[n] for (_, poses), n in picked],
    )


def _covered(part: _Part, poses: Array, other: _Part, others: Array) -> Array:
    """Return [pose, other's pose]: the share of a part that lies on the other's tissue."""
    places = part.scaled.lattice @ poses[:, 0, :3]
    offsets = places[:, None] - others[None, :, 0, None, 0]
    shares = other.scaled.contains(offsets @ np.linalg.pinv(others[:, 0, 1:3])).mean(axis=2)
    return np.asarray(np.maximum(shares - _FREE_OVERLAP, 0) / (1 - _FREE_OVERLAP))
