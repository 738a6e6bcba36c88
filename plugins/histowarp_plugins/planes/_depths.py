"""Checks one section of a stack, in one part or several, at every depth of the specimen.

The stack has settled its tilt and its size. It leaves its listed depth only for a place that beats
that depth, and also every other place that the same search found.
"""

from collections.abc import Sequence

import attrs
import numpy as np

from histowarp.plugin import Array
from histowarp.plugin.volumes import Fit, Plane, PlaneFinder, PlaneLimits, Support
from histowarp_plugins.planes import _coarse
from histowarp_plugins.planes._climbing import SIZE_AMONG_OTHERS, Freedom, normals_of
from histowarp_plugins.planes._levels import Levels
from histowarp_plugins.planes._poses import STAGES, Found, Poses, joined, with_bends
from histowarp_plugins.planes._templates import Sheet

_CANDIDATES = 60
_KEPT_OF_A_PART = 6
_BEAM = 200
_FREE_OVERLAP = 0.02
"""Parts meet along their cuts, so this share of one may lie on another at no cost."""


@attrs.frozen(eq=False)
class Slice:
    """The `parts` of a section, at `scale` mm to a unit of their worlds.

    `way` points to the later sections, and `side` is the normal that most sections have.
    """

    levels: Levels
    parts: Sequence[Sheet]
    scale: float
    way: Array
    side: Array


class _Part:
    """One part's searches, which share its coarse templates."""

    def __init__(self, whole: Slice, sheet: Sheet, other_side: float) -> None:
        self.whole, self.sheet, self._other_side = whole, sheet, other_side
        limits = sheet.section.limits
        self._region = _coarse.region_of(whole.levels, limits)
        self._turned, self._radius = _coarse.Turned(sheet, (1.0,)), whole.scale * sheet.radius
        self._kept = 3 if len(whole.parts) == 1 else _KEPT_OF_A_PART
        # The stack as a whole is near the place that was given. Its ends need not be.
        free = attrs.evolve(sheet.section, limits=PlaneLimits(limits.facing))
        self.space = Poses(
            whole.levels,
            [attrs.evolve(sheet, section=free)],
            whole.scale,
            SIZE_AMONG_OTHERS,
            Freedom.IN_PLANE,
        )

    def on(self, plane: Plane, seeds: Array) -> Found:
        """Search one plane, from everywhere on it and from some poses that are moved onto it."""
        return joined([self._within(self._region, plane), self.moved_onto(plane, seeds)])

    def in_gap(self, plane: Plane, others: Sequence[tuple["_Part", Array]]) -> list[Found]:
        """Search only what the other parts, in their poses, leave free of the plane."""
        places, voxel = self._region
        heights = np.abs((places - plane.matrix[:, 2]) @ plane.normal)
        places = places[heights < np.cbrt(voxel)]
        for other, (pose,) in others:
            places = places[~other.sheet.holds((places - pose[0]) @ np.linalg.pinv(pose[1:3]))]
        return [self._within((places, voxel), plane)] if len(places) else []

    def _within(self, region: _coarse.Region, plane: Plane) -> Found:
        views = _coarse.on_plane(region, plane, self._radius)
        starts = self._turned.several(self.whole.levels, views, _CANDIDATES // 3)
        found = self.space.narrowed(with_bends(starts[:, None]), STAGES, _CANDIDATES, self._kept)
        return self._sided(found)

    def moved_onto(self, plane: Plane, poses: Array) -> Found:
        poses = poses.copy()
        heights = (plane.matrix[:, 2] - poses[:, :, 0]) @ plane.normal
        poses[:, :, 0] += heights[..., None] * plane.normal
        return self._sided(self.space.narrowed(poses, STAGES[2:], 0, self._kept))

    def at_any_depth(self, pose: Array) -> Found:
        """Search every parallel plane, from everywhere on it and from a pose moved onto it."""
        tilt = _coarse.frame_of(self.whole.side)
        (views,) = _coarse.anywhere(self._region, tilt[None], self._radius)
        starts = with_bends(self._turned.several(self.whole.levels, views, _CANDIDATES)[:, None])
        moved = np.repeat(pose[None], len(views.frames), axis=0)
        moved[:, 0, 0] += ((views.frames[:, 0] - pose[0, 0]) @ tilt[2])[:, None] * tilt[2]
        free = attrs.evolve(self.space, freedom=Freedom.DEPTH)
        found = free.narrowed(np.concatenate([starts, moved]), STAGES, 2 * _CANDIDATES, self._kept)
        return self._sided(joined([found, free.climbed(pose[None], STAGES[-1])]))

    def _sided(self, found: Found) -> Found:
        """In a symmetric specimen, this gives every section the same side."""
        scores, poses = found
        turned_over = normals_of(poses[:, 0]) @ self.whole.side < 0
        return scores - turned_over * (1 - self._other_side) * np.abs(scores), poses


@attrs.frozen(eq=False)
class _Arrangement:
    """Each part's score and pose, and the `score` of them all."""

    score: float
    scores: Sequence[float]
    poses: Sequence[Array]


def checked(
    whole: Slice, listed: Sequence[Plane], other_side: float
) -> list[tuple[Plane, Support]]:
    """Return each part's plane, and what speaks for it."""
    parts = [_Part(whole, sheet, other_side) for sheet in whole.parts]
    tried = [
        part.on(plane, part.space.of_fits([Fit((plane,), 0.0)]))
        for part, plane in zip(parts, listed, strict=True)
    ]
    chosen = _arranged(parts, tried)
    if len(parts) > 1:
        posed = [*zip(parts, chosen.poses, strict=True)]
        tried = [
            joined([own, *part.in_gap(plane, [other for other in posed if other[0] is not part])])
            for part, plane, own in zip(parts, listed, tried, strict=True)
        ]
        chosen = _arranged(parts, tried)
    free = [part.at_any_depth(pose) for part, pose in zip(parts, chosen.poses, strict=True)]
    tried = [
        joined([own, part.moved_onto(plane, poses)])
        for part, plane, own, (_, poses) in zip(parts, listed, tried, free, strict=True)
    ]
    chosen = _arranged(parts, tried)
    tried = [joined(both) for both in zip(tried, free, strict=True)]
    keenest = int(
        np.argmax([s.max() - own for (s, _), own in zip(free, chosen.scores, strict=True)])
    )
    scores, poses = free[keenest]
    moved = 0.0
    if scores.max() > PlaneFinder.lead * chosen.scores[keenest]:
        (plane,) = parts[keenest].space.fit(poses[scores.argmax()], 0.0).planes
        other = _arranged(parts, [p.on(plane, f[1]) for p, f in zip(parts, free, strict=True)])
        rival = _rival(parts, keenest, other, tried[keenest])
        if (
            min(other.score / max(chosen.score, 1e-9), scores.max() / max(rival, 1e-9))
            > PlaneFinder.lead
        ):
            step = other.poses[0][0, 0] - chosen.poses[0][0, 0]
            chosen, moved = other, float(step @ whole.way / np.linalg.norm(whole.way))
    return [
        (
            part.space.fit(pose, score).planes[0],
            Support(
                match=max(score, 0.0),
                rival=_rival(parts, number, chosen, tried[number]),
                depth_error=part.space.depth_error(pose, score),
                moved=moved,
            ),
        )
        for number, (part, pose, score) in enumerate(
            zip(parts, chosen.poses, chosen.scores, strict=True)
        )
    ]


def _rival(parts: Sequence[_Part], number: int, chosen: _Arrangement, tried: Found) -> float:
    """Return a part's best score in another place, less what it would cover of the other parts."""
    part, (scores, poses) = parts[number], tried
    covered = sum(
        _covered(part, poses, other, pose[None])[:, 0]
        for other, pose in zip(parts, chosen.poses, strict=True)
        if other is not part
    )
    left = scores * np.maximum(1 - covered, 0)
    return float(left[part.space.rivals(poses, chosen.poses[number])].max(initial=0))


def _arranged(parts: Sequence[_Part], found: Sequence[Found]) -> _Arrangement:
    """Choose each part's pose by a beam search. Tissue on another part scores nothing."""
    areas = np.array([part.sheet.area for part in parts])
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
    places = part.sheet.lattice @ poses[:, 0, :3]
    offsets = places[:, None] - others[None, :, 0, None, 0]
    shares = other.sheet.holds(offsets @ np.linalg.pinv(others[:, 0, 1:3])).mean(axis=2)
    return np.asarray(np.maximum(shares - _FREE_OVERLAP, 0) / (1 - _FREE_OVERLAP))
