"""Narrows many coarse poses of some sections down to a few fine ones, and compares them."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import attrs
import numpy as np

from histowarp.plugin import Array
from histowarp.plugin.volumes import Fit, Plane, PlaneFinder
from histowarp_plugins.planes import _coarse
from histowarp_plugins.planes._climbing import SIZE, Climb, Freedom, normals_of, parallel
from histowarp_plugins.planes._levels import Levels
from histowarp_plugins.planes._templates import TERMS, Sheet

Found: TypeAlias = tuple[Array, Array]
"""Scores, and their poses."""


class Stage(NamedTuple):
    """So many `pixels` a radius, `terms` of the pose and `rounds`, for a `share` of candidates."""

    pixels: int
    terms: int
    rounds: int
    share: float


STAGES = (
    Stage(10, 3, 14, 1),
    Stage(16, 6, 16, 1 / 5),
    Stage(28, 10, 20, 1 / 25),
    Stage(52, 10, 24, 1 / 100),
)
SAME, RIVAL = 0.06, 0.15
"""Poses are one if they lie this share of the radius apart, and are rivals from the second."""
_DEPTHS_TRIED = 6
_FULL_WEIGHT = 0.75
"""Sections count by their area up to this quantile, so that one dirty slide outweighs none."""


@attrs.frozen(eq=False)
class Poses:
    """`scale` is the mm in a unit of the sheets' worlds, if it is known."""

    levels: Levels
    sheets: Sequence[Sheet]
    scale: float | None
    size_loss: float = SIZE
    freedom: Freedom = Freedom.ALL

    def narrowed(self, poses: Array, stages: Sequence[Stage], count: int, least: int = 3) -> Found:
        """Climb on each stage, with its share of `count` poses and no fewer than `least`."""
        scores, poses = self.climbed(poses, stages[0])
        for stage in stages[1:]:
            # On a coarse level, any cut of the right outline matches. A finer look tells more.
            scores = self.climbed(poses, stage._replace(pixels=stage.pixels + 6, rounds=0))[0]
            kept = max(round(count * stage.share), least)
            apart = RIVAL if stage is stages[-1] else SAME
            scores, poses = self.climbed(poses[self.distinct(scores, poses, apart, kept)], stage)
        return scores, poses

    def climbed(self, poses: Array, stage: Stage) -> Found:
        """A pose that breaks the user's limits scores below every other."""
        radii = np.linalg.norm(poses[:, :, 1], axis=2).max(axis=0)
        pixels = np.clip(radii / self.levels.finest, _coarse.PIXELS, stage.pixels).astype(int)
        areas = np.array([sheet.area for sheet in self.sheets])
        weights = np.minimum(areas, np.quantile(areas, _FULL_WEIGHT))
        climb = Climb(
            levels=self.levels,
            templates=[
                sheet.template(int(own), stage.terms, float(self.levels.blur * own / radius))
                for sheet, own, radius in zip(self.sheets, pixels, radii, strict=True)
            ],
            pixels=pixels,
            depths=np.array([sheet.section.depth for sheet in self.sheets]),
            weights=weights / weights.sum(),
            radii=np.array([sheet.radius for sheet in self.sheets]) * (self.scale or 1),
            calibrated=self.scale is not None,
            size_loss=self.size_loss,
            look=self.sheets[0].look,
            terms=stage.terms,
            freedom=self.freedom,
        )
        scores, poses = climb(poses, stage.rounds)
        limits = self.sheets[0].section.limits
        allowed = limits.allow(normals_of(poses).mean(axis=1), poses[:, :, 0].mean(axis=1))
        return scores - 2 * ~allowed, poses

    def distinct(self, scores: Array, poses: Array, apart: float, count: int) -> list[int]:
        """Return the best few that put the tissue in different places."""
        waiting = np.argsort(-scores)
        places, radii = self._places(poses)
        kept: list[int] = []
        while len(waiting) and len(kept) < count:
            kept.append(best := int(waiting[0]))
            waiting = waiting[_gaps(places[waiting], places[best]) > apart * radii[best]]
        return kept

    def rivals(self, poses: Array, pose: Array) -> Array:
        """Say which of the poses lie in another place than one pose."""
        (own,), (radius,) = self._places(pose[None])
        return np.asarray(_gaps(self._places(poses)[0], own) > RIVAL * radius)

    def _places(self, poses: Array) -> tuple[Array, Array]:
        """Return [candidate, section, point, axis] on the tissue, and each candidate's radius."""
        points = np.array([sheet.points[:, :3] for sheet in self.sheets])
        return points @ poses[:, :, :3], np.median(np.linalg.norm(poses[:, :, 1], axis=2), axis=1)

    def depth_error(self, pose: Array, score: float) -> float:
        """Return how far along its normal a pose must move, either way, for it to be beaten."""
        radius = float(np.linalg.norm(pose[0, 1]))
        steps = np.geomspace(radius / 100, radius / 2, _DEPTHS_TRIED)
        shifted = np.repeat(pose[None], 2 * len(steps), axis=0)
        shifted[:, :, 0] += np.r_[steps, -steps][:, None, None] * normals_of(pose[0])
        held = attrs.evolve(self, freedom=Freedom.IN_PLANE)
        scores = held.climbed(shifted, STAGES[-1]._replace(rounds=3))[0].reshape(2, -1).max(axis=0)
        falling = np.minimum.accumulate(scores)
        return float(np.interp(-score / PlaneFinder.lead, -falling, steps))

    def of_fits(self, fits: Sequence[Fit]) -> Array:
        def pose(plane: Plane, sheet: Sheet) -> Array:
            return np.asarray(plane.after(sheet.to_world).matrix.T[[2, 0, 1]])

        return with_bends(np.array([[*map(pose, fit.planes, self.sheets)] for fit in fits]))

    def fit(self, pose: Array, score: float) -> Fit:
        """Lay the sections exactly parallel, and flatten their bends."""
        planes = (
            Plane((sheet.flattening @ own)[[1, 2, 0]].T).after(sheet.to_world.inverse())
            for own, sheet in zip(parallel(pose[None])[0][0], self.sheets, strict=True)
        )
        return Fit(tuple(planes), float(np.clip(score, 0, 1)))

    def mirrored(self, poses: Array) -> Array:
        """Return their images across the specimen's three axes: the rivals if it is symmetric."""
        places, images = self.levels.specimen[0], []
        for normal in np.linalg.eigh(np.cov(places.T))[1].T:
            images.append(poses - 2 * (poses @ normal)[..., None] * normal)
            images[-1][:, :, 0] += 2 * (places.mean(axis=0) @ normal) * normal
        return np.concatenate(images)

    def best(self, scores: Array, poses: Array) -> Found:
        """Polish the best, and return it and then its rivals."""
        best = poses[[scores.argmax()]]
        more = self.climbed(np.concatenate([best, self.mirrored(best)]), STAGES[-1])
        scores, poses = joined([(scores, poses), more])
        kept = self.distinct(scores, poses, RIVAL, 4)
        return scores[kept], poses[kept]


def _gaps(places: Array, own: Array) -> Array:
    """A stack lies elsewhere if most of its sections do."""
    return np.asarray(np.median(np.linalg.norm(places - own, axis=3).mean(axis=2), axis=1))


def joined(found: Sequence[Found]) -> Found:
    scores, poses = map(np.concatenate, zip(*found, strict=True))
    return scores, poses


def with_bends(planes: Array) -> Array:
    return np.pad(planes, ((0, 0), (0, 0), (0, TERMS - 3), (0, 0)))
