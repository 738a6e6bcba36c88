"""From many coarse poses to a few fine ones."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs
import numpy as np

from histowarp.plugin import Array, Fit, Plane, Section, Volume
from histowarp_plugins.planes import _coarse
from histowarp_plugins.planes._climbing import Climb
from histowarp_plugins.planes._levels import Levels, levels_of
from histowarp_plugins.planes._templates import TERMS, Sheet, radii_of


class _Stage(NamedTuple):
    """So many `pixels` a radius, `terms` of the pose and `rounds`, for a `share` of candidates."""

    pixels: int
    terms: int
    rounds: int
    share: float


_STAGES = (
    _Stage(10, 3, 14, 1),
    _Stage(16, 6, 16, 1 / 5),
    _Stage(28, 10, 20, 1 / 25),
    _Stage(52, 10, 24, 1 / 100),
)
_FINEST = _Stage(90, 3, 24, 0)
_SAME, _RIVAL = 0.06, 0.15
"""Poses are one if they lie this share of the radius apart, and are rivals from the second."""
_CONVINCING = 0.5
_ANCHORS = 3


@attrs.frozen(eq=False)
class Search:
    """All the `sheets` count in the same radii, of `radius` mm if their pixel size is known."""

    levels: Levels
    sheets: Sequence[Sheet]
    radius: float | None

    @classmethod
    def of(cls, volume: Volume, sections: Sequence[Section]) -> "Search":
        every = attrs.evolve(sections[0], tissue=np.any([s.tissue for s in sections], axis=0))
        radii = radii_of(every)
        radius = radii.scale / 1000 if every.image.grid.calibrated else None
        return cls(levels_of(volume), [Sheet(section, radii) for section in sections], radius)

    def find(self, axis: Array | None, tilt_step: float, count: int) -> list[Fit]:
        tilts = _coarse.frames_across(axis, tilt_step)
        return self._fits(tilts, count)

    def _fits(self, tilts: Array, count: int) -> list[Fit]:
        if len(self.sheets) == 1:
            scores, poses = self._alone(tilts, count)
        else:
            scores, poses = self._narrowed(
                self._from_anchors(tilts, count), _STAGES[1:], count // 4
            )
        return [self._fit(poses[n], scores[n]) for n in self._distinct(scores, poses, _RIVAL, 4)]

    def refined(self, fit: Fit) -> Fit:
        planes = zip(fit.planes, self.sheets, strict=True)
        pose = [plane.after(sheet.to_world).matrix.T[[2, 0, 1]] for plane, sheet in planes]
        scores, poses = self._climbed(_with_bends(np.array([pose])), _FINEST)
        return self._fit(poses[0], scores[0])

    def _alone(self, tilts: Array, count: int) -> tuple[Array, Array]:
        """Take it for a whole cross-section first, since that search is many times quicker."""
        (sheet,), levels, found = self.sheets, self.levels, []
        for radius in (self.radius, None):  # The pixel size may be wrong.
            if len((views := _coarse.cross_sections(levels, sheet, tilts, radius)).frames):
                found.append(self._from_coarse([_coarse.Turned(sheet).poses(levels, views)], count))
                break
        if self.radius and found[0][0].max() < _CONVINCING:
            turned, views_of = (
                _coarse.Turned(sheet, (1.03,)),
                _coarse.anywhere(levels, tilts, self.radius),
            )
            found.append(
                self._from_coarse([turned.poses(levels, views) for views in views_of], count)
            )
        scores, poses = map(np.concatenate, zip(*found, strict=True))
        return scores, poses

    def _from_coarse(self, found: list[tuple[Array, Array]], count: int) -> tuple[Array, Array]:
        scores, poses = map(np.concatenate, zip(*found, strict=True))
        return self._narrowed(_with_bends(poses[np.argsort(-scores)[:count], None]), _STAGES, count)

    def _from_anchors(self, tilts: Array, count: int) -> Array:
        """Find a few large sections alone, and lay the others beside each, in either order."""
        areas = np.array([sheet.section.tissue.sum() for sheet in self.sheets])
        large = np.flatnonzero(areas >= 0.6 * areas.max())
        poses = []
        for number in np.unique(
            large[np.linspace(0, len(large) - 1, _ANCHORS).round().astype(int)]
        ):
            section = self.sheets[number].section
            alone = Search(
                self.levels,
                [Sheet(section, own := radii_of(section))],
                self.radius and own.scale / 1000,
            )
            for fit in alone._fits(tilts, count // 2):
                plane = fit.planes[0].after(self.sheets[0].to_world)
                offsets = (self._depths - self._depths[number])[:, None] * plane.normal
                for way in (1, -1):
                    poses.append(np.tile(plane.matrix.T[[2, 0, 1]], (len(offsets), 1, 1)))
                    poses[-1][:, 0] += way * offsets
        return _with_bends(np.array(poses))

    def _narrowed(self, poses: Array, stages: Sequence[_Stage], count: int) -> tuple[Array, Array]:
        scores, poses = self._climbed(poses, stages[0])
        for stage in stages[1:]:
            kept = max(round(count * stage.share), 3)
            apart = _RIVAL if stage is stages[-1] else _SAME
            scores, poses = self._climbed(poses[self._distinct(scores, poses, apart, kept)], stage)
        return scores, poses

    def _climbed(self, poses: Array, stage: _Stage) -> tuple[Array, Array]:
        radius = float(np.linalg.norm(poses[0, 0, 1]))
        pixels = int(max(min(stage.pixels, radius / self.levels.finest), _coarse.PIXELS))
        templates = [sheet.template(pixels) for sheet in self.sheets]
        templates = [attrs.evolve(t, basis=t.basis[:, : stage.terms].copy()) for t in templates]
        return Climb(self.levels, templates, self._depths, self.radius, pixels, stage.terms)(
            poses, stage.rounds
        )

    def _distinct(self, scores: Array, poses: Array, apart: float, count: int) -> list[int]:
        """Return the best few that put the tissue in different places."""
        points = self.sheets[len(self.sheets) // 2].points[::4, :3]
        places = (points @ poses[:, [0, -1], :3]).reshape(len(poses), -1, 3)
        radii, waiting = np.linalg.norm(poses[:, 0, 1], axis=1), np.argsort(-scores)
        kept: list[int] = []
        while len(waiting) and len(kept) < count:
            kept.append(best := int(waiting[0]))
            gaps = np.linalg.norm(places[waiting] - places[best], axis=2).mean(axis=1)
            waiting = waiting[gaps > apart * radii[best]]
        return kept

    @property
    def _depths(self) -> Array:
        depths = np.array([sheet.section.depth for sheet in self.sheets])
        return np.asarray(depths - depths.mean())

    def _fit(self, pose: Array, score: float) -> Fit:
        """Lay the sections exactly parallel, and flatten their bends."""
        normal = np.cross(*pose[:, 1:3].mean(axis=0))
        normal /= np.linalg.norm(normal)
        pose = pose.copy()
        pose[:, 1:] -= (pose[:, 1:] @ normal)[..., None] * normal
        planes = (
            Plane(own[[1, 2, 0]].T).after(sheet.to_world.inverse())
            for own, sheet in zip(pose, self.sheets, strict=True)
        )
        return Fit(tuple(planes), float(np.clip(score, 0, 1)))


def _with_bends(planes: Array) -> Array:
    return np.pad(planes, ((0, 0), (0, 0), (0, TERMS - 3), (0, 0)))
