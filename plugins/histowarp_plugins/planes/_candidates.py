"""Narrows many coarse poses of some sections down to a few fine ones, and compares them.

It is a beam search from coarse to fine. Each level improves the poses that are left, with more
pixels and more terms, and passes on the best that differ from each other. The runners-up thus get
the same effort as the winner, which makes its lead over them a fair measure of belief.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import attrs
import numpy as np

from histowarp.plugin import Array
from histowarp.plugin.volumes import Fit, Plane, PlaneFinder
from histowarp_plugins.planes import _coarse
from histowarp_plugins.planes._ascent import SIZE_PENALTY, Ascent, Freedom, normals_of, parallel
from histowarp_plugins.planes._pyramid import ScanPyramid
from histowarp_plugins.planes._templates import TERMS, ScaledSection

Candidates: TypeAlias = tuple[Array, Array]
"""Scores, and their poses."""


class SearchLevel(NamedTuple):
    """So many `pixels` a radius, `terms` of the pose and `rounds`, for a `share` of candidates.

    Only the scores of a level that `is_final` may be compared between searches.
    """

    pixels: int
    terms: int
    rounds: int
    share: float
    is_final: bool = False


LEVELS = (
    SearchLevel(10, 3, 14, 1),
    SearchLevel(16, 6, 16, 1 / 5),
    SearchLevel(28, 10, 20, 1 / 25),
    SearchLevel(52, 10, 24, 1 / 100, is_final=True),
)
_SAME_POSE = 0.06
"""Two poses are duplicates if they put the tissue within this share of its radius of each other."""
_RIVAL_POSE = 0.15
"""They are rivals if they put it further apart than this share."""
_FINALISTS = 4
_DEPTHS_TRIED = 6
_FULL_WEIGHT = 0.75
"""Sections count by their area up to this quantile, so that one dirty slide outweighs none."""


@attrs.frozen(eq=False)
class PlaneSearch:
    """Some `sections` in a scan. `scale` is the mm in a unit of their worlds, if it is known."""

    pyramid: ScanPyramid
    sections: Sequence[ScaledSection]
    scale: float | None
    size_penalty: float = SIZE_PENALTY
    freedom: Freedom = Freedom.ALL

    def narrowed(
        self, poses: Array, levels: Sequence[SearchLevel], count: int, least: int = 3
    ) -> Candidates:
        """Optimise on each level, with its share of `count` poses and no fewer than `least`."""
        scores, poses = self.optimised(poses, levels[0])
        for level in levels[1:]:
            # On a coarse level, any cut of the right outline matches. A finer one tells more.
            finer = level._replace(pixels=level.pixels + 6, rounds=0, is_final=False)
            scores = self.optimised(poses, finer)[0]
            kept = max(round(count * level.share), least)
            apart = _RIVAL_POSE if level is levels[-1] else _SAME_POSE
            scores, poses = self.optimised(poses[self.distinct(scores, poses, apart, kept)], level)
        return scores, poses

    def optimised(self, poses: Array, level: SearchLevel) -> Candidates:
        """A pose that breaks the user's limits scores below every other."""
        radii = np.linalg.norm(poses[:, :, 1], axis=2).max(axis=0)
        pixels = self._pixels(radii, level)
        areas = np.array([scaled.area for scaled in self.sections])
        weights = np.minimum(areas, np.quantile(areas, _FULL_WEIGHT))
        ascent = Ascent(
            pyramid=self.pyramid,
            templates=[
                scaled.template(int(own), level.terms, float(self.pyramid.blur * own / radius))
                for scaled, own, radius in zip(self.sections, pixels, radii, strict=True)
            ],
            pixels=pixels,
            depths=np.array([scaled.section.depth for scaled in self.sections]),
            weights=weights / weights.sum(),
            radii=np.array([scaled.radius for scaled in self.sections]) * (self.scale or 1),
            calibrated=self.scale is not None,
            usual_radius=self._usual_radius,
            size_penalty=self.size_penalty,
            criterion=self.sections[0].criterion,
            terms=level.terms,
            freedom=self.freedom,
        )
        scores, poses = ascent(poses, level.rounds, is_final=level.is_final)
        limits = self.sections[0].section.limits
        allowed = limits.allow(normals_of(poses).mean(axis=1), poses[:, :, 0].mean(axis=1))
        return scores - 2 * ~allowed, poses

    @property
    def _usual_radius(self) -> float:
        """In mm, for a section of unknown size."""
        return float(self.pyramid.radius * np.sqrt(self.sections[0].share))

    def _pixels(self, radii: Array, level: SearchLevel) -> Array:
        """Return the pixels a radius, which are no finer than the scan's voxels.

        A section of unknown size gains nothing by shrinking until its detail is no longer compared.
        """
        growth = 1 if self.scale else max(self._usual_radius / radii.max(), 1)
        finest = growth * radii / self.pyramid.finest
        return np.asarray(np.clip(finest, _coarse.PIXELS_PER_RADIUS, level.pixels), int)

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
        return np.asarray(_gaps(self._places(poses)[0], own) > _RIVAL_POSE * radius)

    def _places(self, poses: Array) -> tuple[Array, Array]:
        """Return [candidate, section, point, axis] on the tissue, and each candidate's radius."""
        points = np.array([scaled.points[:, :3] for scaled in self.sections])
        return points @ poses[:, :, :3], np.median(np.linalg.norm(poses[:, :, 1], axis=2), axis=1)

    def depth_error(self, pose: Array, score: float) -> float:
        """Return how far along its normal a pose must move, either way, for it to be beaten."""
        radius = float(np.linalg.norm(pose[0, 1]))
        steps = np.geomspace(radius / 100, radius / 2, _DEPTHS_TRIED)
        shifted = np.repeat(pose[None], 2 * len(steps), axis=0)
        shifted[:, :, 0] += np.r_[steps, -steps][:, None, None] * normals_of(pose[0])
        held = attrs.evolve(self, freedom=Freedom.IN_PLANE)
        scores = (
            held.optimised(shifted, LEVELS[-1]._replace(rounds=3))[0].reshape(2, -1).max(axis=0)
        )
        falling = np.minimum.accumulate(scores)
        return float(np.interp(-score / PlaneFinder.lead, -falling, steps))

    def of_fits(self, fits: Sequence[Fit]) -> Array:
        def pose(plane: Plane, scaled: ScaledSection) -> Array:
            return np.asarray(plane.after(scaled.to_world).matrix.T[[2, 0, 1]])

        return with_bends(np.array([[*map(pose, fit.planes, self.sections)] for fit in fits]))

    def fit(self, pose: Array, score: float) -> Fit:
        """Lay the sections exactly parallel, and flatten their bends."""
        planes = (
            Plane((scaled.flattening @ own)[[1, 2, 0]].T).after(scaled.to_world.inverse())
            for own, scaled in zip(parallel(pose[None])[0][0], self.sections, strict=True)
        )
        return Fit(tuple(planes), float(np.clip(score, 0, 1)))

    def mirrored(self, poses: Array) -> Array:
        """Return their images across the specimen's three axes: the rivals if it is symmetric."""
        places, images = self.pyramid.specimen[0], []
        for normal in np.linalg.eigh(np.cov(places.T))[1].T:
            images.append(poses - 2 * (poses @ normal)[..., None] * normal)
            images[-1][:, :, 0] += 2 * (places.mean(axis=0) @ normal) * normal
        return np.concatenate(images)

    def best(self, scores: Array, poses: Array) -> Candidates:
        """Polish the best few, and return the winner and then its rivals.

        Fewer pixels match better by chance, so all get those that the best one's size allows.
        """
        poses = poses[self.distinct(scores, poses, _RIVAL_POSE, _FINALISTS)]
        radius = np.linalg.norm(poses[0, :, 1], axis=1).max()
        level = LEVELS[-1]._replace(pixels=int(self._pixels(radius, LEVELS[-1])))
        scores, poses = self.optimised(np.concatenate([poses, self.mirrored(poses[:1])]), level)
        kept = self.distinct(scores, poses, _RIVAL_POSE, _FINALISTS)
        return scores[kept], poses[kept]


def _gaps(places: Array, own: Array) -> Array:
    """A stack lies elsewhere if most of its sections do."""
    return np.asarray(np.median(np.linalg.norm(places - own, axis=3).mean(axis=2), axis=1))


def joined(found: Sequence[Candidates]) -> Candidates:
    scores, poses = map(np.concatenate, zip(*found, strict=True))
    return scores, poses


def with_bends(planes: Array) -> Array:
    return np.pad(planes, ((0, 0), (0, 0), (0, TERMS - 3), (0, 0)))
