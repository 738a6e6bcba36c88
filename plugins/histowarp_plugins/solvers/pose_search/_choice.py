"""Proposes poses, widening the search until one convinces, and chooses among them."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Affine, Image, Points, Side, State, box_of
from histowarp_plugins._geometry import linear_part
from histowarp_plugins._patches import match_patches
from histowarp_plugins.solvers.pose_search._sweep import Guess, Template

if TYPE_CHECKING:
    from histowarp_plugins.solvers.pose_search import PoseSearch

_SCALE_STEP = 1.13
_CHECK_SIZE = 112
_CLEAR = 2.4
"""A pose that matches this many times better than the next needs only half the usual match."""
_RADIUS = 5
_LONGEST_RADIUS = 60


@attrs.frozen(eq=False)
class Pose:
    """An affine from one image's `tissue` points to the other: the moving one if `forward`."""

    tissue: Points
    forward: bool
    transform: Affine
    score: float

    @cached_property
    def to_moving(self) -> Affine:
        return self.transform if self.forward else self.transform.inverse()

    @cached_property
    def anchors(self) -> Points:
        """Points across the tissue, in the fixed world."""
        points = self.tissue[:: len(self.tissue) // 50 + 1]
        return points if self.forward else self.transform(points)

    def differs_from(self, other: "Pose") -> bool:
        ours, theirs = self.to_moving(self.anchors), other.to_moving(self.anchors)
        return bool(np.hypot(*(ours - theirs).T).mean() > 0.3 * _spread(ours))


def find_pose(options: "PoseSearch", state: State) -> tuple[Pose, float]:
    """Return the best pose, and how many times better it matches than any other."""
    checker, checked = _Checker(state.fixed, state.moving), []
    for number, proposed in enumerate(_proposals(options, state.fixed, state.moving)):
        likely = _distinct(proposed, options.candidates)
        if number == 1:  # The images may be aligned already, in a way that no sweep can see.
            likely.append(Pose(state.fixed.tissue_points, True, linear_part(state), 0.0))
        checked += checker.check(likely, _CHECK_SIZE)
        best, second, *_ = [pose.score for pose in _distinct(checked, 2)] + [0.0, 0.0]
        if sure := best >= options.convincing or best >= max(
            options.convincing / 2, _CLEAR * second
        ):
            break
    ranked = _distinct(checked, 3 if sure else 2 * options.candidates)
    close = [pose for pose in ranked if pose.score > (0.6 if sure else 0.3) * ranked[0].score]
    if len(close) > 1:
        ranked = checker.on_all_scales(close)
    chosen = max(
        ranked, key=lambda p: p.score / (options.mirror_lead if p.transform.mirrored else 1)
    )
    rival = max((pose.score for pose in ranked if pose.differs_from(chosen)), default=0.0)
    return chosen, min(chosen.score / (rival + 1e-9), 10.0)


def _proposals(options: "PoseSearch", fixed: Side, moving: Side) -> Iterator[list[Pose]]:
    """Yield rounds of poses, each slower than the last and trusting the masks less."""
    sides = fixed, moving
    points = [side.tissue_points for side in sides]
    spreads = [_spread(p) + side.grid.pixel for p, side in zip(points, sides, strict=True)]
    known = fixed.grid.calibrated and moving.grid.calibrated

    def poses(own: int, radius: int, box: Points, low: float, high: float) -> list[Pose]:
        # A needle core needs a longer template, to be more than a pixel or two wide.
        sample = points[own][:: len(points[own]) // 500 + 1]
        width, length = np.sqrt(np.abs(np.linalg.eigvalsh(np.cov(sample.T, bias=True))))
        needed = min(round(5 * length / (width + 1e-9)), _LONGEST_RADIUS)
        template = Template(sides[own], points[own], max(radius, needed), options.mirror)
        steps = round(np.log(high / low) / np.log(_SCALE_STEP)) + 1
        scales = np.geomspace(low, high, steps).tolist()
        guesses: list[Guess] = template.sweep(sides[1 - own], box, scales, 3)
        return [Pose(points[own], own == 0, guess.transform, guess.score) for guess in guesses]

    if known:
        limits = 1 / options.scale_range, options.scale_range
        smaller = int(spreads[1] <= spreads[0])
        usual = min(options.scale_range, _SCALE_STEP)
        yield poses(smaller, 24, points[1 - smaller], 1 / usual, usual)
        for own in (smaller, 1 - smaller):
            yield poses(own, 36, sides[1 - own].grid.corners, *limits)
        return
    ratios = spreads[1] / spreads[0], spreads[0] / spreads[1]
    yield poses(0, 24, points[1], ratios[0] / _SCALE_STEP, ratios[0] * _SCALE_STEP)
    yield poses(1, 24, points[0], ratios[1] / 1.44, ratios[1] * 1.44)
    for own in (1, 0):
        yield poses(own, 36, points[1 - own], ratios[own] / 1.63, ratios[own] * 1.28)
    for own in (1, 0):
        frame = sides[1 - own].grid.corners
        widest = max(_spread(frame) / np.sqrt(3) / spreads[own], ratios[own])
        yield poses(own, 24, frame, min(widest, ratios[own]) / 5, widest)


def _spread(points: Points) -> float:
    return float(np.sqrt(points[:, 0].var() + points[:, 1].var()))


def _distinct(poses: list[Pose], count: int) -> list[Pose]:
    kept: list[Pose] = []
    for pose in sorted(poses, key=lambda pose: -pose.score):
        if len(kept) < count and all(pose.differs_from(other) for other in kept):
            kept.append(pose)
    return kept


@attrs.define
class _Checker:
    fixed: Side
    moving: Side
    _views: dict[tuple[bool, int], Image] = attrs.field(factory=dict, init=False)

    def check(self, poses: list[Pose], size: int) -> list[Pose]:
        """Fit each pose to matched patches, then score how well the patches agree with it."""
        for pose in poses:
            if (pose.forward, size) not in self._views:
                side, points = self.fixed if pose.forward else self.moving, pose.tissue
                extent = np.ptp(box_of(points), axis=0) + 4 * side.grid.pixel
                spacing = max(np.sqrt(extent.prod()), extent.max() / 4) / size
                grid = side.grid.around(points, spacing, 4 * spacing)
                self._views[pose.forward, size] = side.image(grid)
        return numerics.parallel_map(lambda p: self._fitted(p, self._views[p.forward, size]), poses)

    def on_all_scales(self, poses: list[Pose]) -> list[Pose]:
        """Average three scales, since some pairs share only shapes and others only detail."""
        coarse, fine = (self.check(poses, round(_CHECK_SIZE * factor)) for factor in (0.6, 2))
        return [
            attrs.evolve(max(views, key=lambda v: v.score), score=sum(v.score for v in views) / 3)
            for views in zip(coarse, poses, fine, strict=True)
        ]

    def _fitted(self, pose: Pose, view: Image) -> Pose:
        scene, transform = self.moving if pose.forward else self.fixed, pose.transform
        patches = match_patches(view, scene.image(view.grid, transform), _RADIUS)
        if len(patches.centres) < 4:
            return attrs.evolve(pose, score=0.0)
        step = numerics.fit_robustly(numerics.fit_affine, *patches.pairs(), 1.5 * view.grid.pixel)
        if np.abs(step.linear - np.eye(2)).max() < 0.3:
            transform = step.then(transform)
            patches = match_patches(view, scene.image(view.grid, transform), _RADIUS)
        texture = patches.fixed_texture
        agreeing = np.hypot(*patches.shifts().T) <= 2.5
        score = (patches.prominence() * agreeing * texture).sum() / (texture.sum() + 1e-9)
        return attrs.evolve(pose, transform=transform, score=float(score))
