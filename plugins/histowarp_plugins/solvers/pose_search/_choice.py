"""Proposes poses, widening the search until one convinces, and chooses among them."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Affine, Image, Points, Side, State, box_of
from histowarp_plugins._geometry import linear_part
from histowarp_plugins._patches import match_patches
from histowarp_plugins.solvers.pose_search._sweep import Template

# These were chosen on the data of docs/performance.md.
_USUAL_SCALE, _WIDE_SCALE, _CHECKED_SCALE = 1.13, 1.55, 1.2
"""Factors about the likeliest scale: of the first search, the second, and the detailed ones."""
_SMALLEST_PART = 1 / 5
"""Without pixel sizes, one image may show down to this share of the other's width."""
_QUICK, _FRAME, _DETAILED, _LONGEST_RADIUS = 24, 32, 36, 60
"""Radii of templates, in pixels."""
_LEAST_HALF_WIDTH = 5
"""A thin template is enlarged until it is about twice this many pixels wide."""
_RIM_STEP = 3
"""From one scale to the next, the template's rim moves by about this many pixels."""
_GUESSES_A_SCALE = 3
_WIDER = 3
"""Later searches check this many times as many poses."""
_CLEAR = 2.4
"""A pose that matches this many times better than the next needs only half the usual match."""
_CLOSE_IF_SURE, _CLOSE = 0.6, 0.3
"""Poses with this share of the best match are checked again on more scales."""
_DISTINCT = 0.3
"""Poses differ if they put the tissue this share of its spread apart."""
_MOST_LEAD = 10.0
_CHECK_SIZE, _OTHER_SIZES = 112, (0.6, 2)
"""A pose is checked on this many pixels squared, and a close one also at these factors of it."""
_RADIUS, _FIT_TOLERANCE, _IN_PLACE = 5, 1.5, 2.5
"""In pixels: how far a patch is looked for, may miss the fit, and may lie off and still count."""
_MOST_CORRECTION = 0.3
"""A fit that changes the linear part by more than this has followed chance matches."""


class Settings(NamedTuple):
    """The options of `pose-search`."""

    mirror: bool
    mirror_lead: float
    scale_range: float
    candidates: int
    convincing: float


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
        return differ(self.to_moving, other.to_moving, self.anchors)


def differ(first: Affine, second: Affine, points: Points) -> bool:
    """Say whether two poses put these points in clearly different places."""
    ours, theirs = first(points), second(points)
    return bool(np.hypot(*(ours - theirs).T).mean() > _DISTINCT * _spread(ours))


def lead_of(state: State) -> float:
    """Return how many times better the state's own pose matches than the best other one."""
    sides, checker = (state.fixed, state.moving), _Checker(state.fixed, state.moving)
    search = next(_rounds(sides, _USUAL_SCALE))
    linear = linear_part(state)
    own = Pose(search.tissue, search.own == 0, linear.inverse() if search.own else linear, 0.0)
    others = [pose for pose in search.poses(sides, mirror=True) if pose.differs_from(own)]
    own, *others = checker.check([own, *_distinct(others, 4)], _CHECK_SIZE)
    return _lead(own, others)


def _lead(chosen: Pose, others: list[Pose]) -> float:
    rival = max((pose.score for pose in others if pose.differs_from(chosen)), default=0.0)
    return min(chosen.score / (rival + 1e-9), _MOST_LEAD)


def find_pose(options: Settings, state: State) -> tuple[Pose, float]:
    """Return the best pose, and how many times better it matches than any other."""
    checker = _Checker(state.fixed, state.moving)
    checked = []
    sides = state.fixed, state.moving
    for number, search in enumerate(_rounds(sides, options.scale_range)):
        likely = _distinct(
            search.poses(sides, options.mirror), options.candidates * (_WIDER if number else 1)
        )
        if number == 1:  # The images may be aligned already, in a way that no sweep can see.
            likely.append(Pose(state.fixed.tissue_points, True, linear_part(state), 0.0))
        checked += checker.check(likely, _CHECK_SIZE)
        best, second, *_ = [pose.score for pose in _distinct(checked, 2)] + [0.0, 0.0]
        sure = best >= min(options.convincing, max(options.convincing / 2, _CLEAR * second))
        if sure:
            break
    ranked = _distinct(checked, 3 if sure else 2 * options.candidates)
    close = [
        pose
        for pose in ranked
        if pose.score > (_CLOSE_IF_SURE if sure else _CLOSE) * ranked[0].score
    ]
    if len(close) > 1:
        ranked = checker.on_all_scales(close)
    chosen = max(
        ranked, key=lambda p: p.score / (options.mirror_lead if p.transform.mirrored else 1)
    )
    return chosen, _lead(chosen, ranked)


@attrs.frozen(eq=False)
class _Round:
    """Looks for image number `own`'s `tissue` with its centre in the other image's `box`.

    `scales` are the lowest and the highest ratio of the other image's units to its own.
    """

    own: int
    radius: int
    tissue: Points
    box: Points
    scales: tuple[float, float]

    def poses(self, sides: tuple[Side, Side], mirror: bool) -> list[Pose]:
        # A needle core needs a longer template, to be more than a pixel or two wide.
        width, length = np.sqrt(np.abs(np.linalg.eigvalsh(np.cov(self.tissue.T, bias=True))))
        radius = max(
            self.radius, min(round(_LEAST_HALF_WIDTH * length / (width + 1e-9)), _LONGEST_RADIUS)
        )
        steps = round(np.log(self.scales[1] / self.scales[0]) * self.radius / _RIM_STEP) + 1
        template = Template(sides[self.own], self.tissue, radius, mirror)
        guesses = template.sweep(
            sides[1 - self.own],
            self.box,
            np.geomspace(*self.scales, steps).tolist(),
            _GUESSES_A_SCALE,
        )
        return [Pose(self.tissue, self.own == 0, guess.transform, guess.score) for guess in guesses]


def _rounds(sides: tuple[Side, Side], scale_range: float) -> Iterator[_Round]:
    """Yield searches, each slower than the last or trusting the masks less."""
    tissues, frames = [s.tissue_points for s in sides], [s.grid.corners for s in sides]
    spreads = [_spread(p) + side.grid.pixel for p, side in zip(tissues, sides, strict=True)]

    def about(scale: float, factor: float = _USUAL_SCALE) -> tuple[float, float]:
        return scale / factor, scale * factor

    def whole_frames(scales: tuple[float, float]) -> _Round:
        """A mask of spongy tissue that fills its frame may hold any part of it."""
        return _Round(0, _FRAME, sides[0].grid.with_shape((96, 96)).points(), frames[1], scales)

    if all(side.grid.calibrated for side in sides):
        small = int(spreads[1] <= spreads[0])
        yield _Round(
            small,
            _QUICK,
            tissues[small],
            tissues[1 - small],
            about(1, min(scale_range, _USUAL_SCALE)),
        )
        for own in (small, 1 - small):
            yield _Round(own, _DETAILED, tissues[own], frames[1 - own], about(1, scale_range))
        yield whole_frames(about(1, min(scale_range, _USUAL_SCALE)))
        return
    ratios = spreads[1] / spreads[0], spreads[0] / spreads[1]
    yield _Round(0, _QUICK, tissues[0], tissues[1], about(ratios[0]))
    yield _Round(1, _QUICK, tissues[1], tissues[0], about(ratios[1], _WIDE_SCALE))
    of_frames = _spread(frames[1]) / _spread(frames[0])
    alike = sides[0].grid.unit == sides[1].grid.unit and 0.5 < of_frames < 2
    yield whole_frames(about(1 if alike else of_frames))
    for own in (0, 1):
        yield _Round(
            own, _DETAILED, tissues[own], tissues[1 - own], about(ratios[own], _CHECKED_SCALE)
        )
    for own in (1, 0):
        widest = max(_spread(frames[1 - own]) / np.sqrt(3) / spreads[own], ratios[own])
        yield _Round(
            own, _QUICK, tissues[own], frames[1 - own], (ratios[own] * _SMALLEST_PART, widest)
        )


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
    _views: dict[tuple[int, int], Image] = attrs.field(factory=dict, init=False)

    def check(self, poses: list[Pose], size: int) -> list[Pose]:
        """Fit each pose to matched patches, then score how well the patches agree with it."""
        for pose in poses:
            if (id(pose.tissue), size) not in self._views:
                side = self.fixed if pose.forward else self.moving
                points = pose.tissue
                extent = np.ptp(box_of(points), axis=0) + 4 * side.grid.pixel
                spacing = max(np.sqrt(extent.prod()), extent.max() / 4) / size
                grid = side.grid.around(points, spacing, 4 * spacing)
                self._views[id(pose.tissue), size] = side.image(grid)
        return numerics.parallel_map(
            lambda p: self._fitted(p, self._views[id(p.tissue), size]), poses
        )

    def on_all_scales(self, poses: list[Pose]) -> list[Pose]:
        """Average three scales, since some pairs share only shapes and others only detail."""
        coarse, fine = (self.check(poses, round(_CHECK_SIZE * factor)) for factor in _OTHER_SIZES)
        return [
            attrs.evolve(max(views, key=lambda v: v.score), score=sum(v.score for v in views) / 3)
            for views in zip(coarse, poses, fine, strict=True)
        ]

    def _fitted(self, pose: Pose, view: Image) -> Pose:
        scene = self.moving if pose.forward else self.fixed
        transform = pose.transform
        patches = match_patches(view, scene.image(view.grid, transform), _RADIUS)
        if len(patches.centres) < 4:
            return attrs.evolve(pose, score=0.0)
        step = numerics.fit_robustly(
            numerics.fit_affine, *patches.pairs(), _FIT_TOLERANCE * view.grid.pixel
        )
        if np.abs(step.linear - np.eye(2)).max() < _MOST_CORRECTION:
            transform = step.then(transform)
            patches = match_patches(view, scene.image(view.grid, transform), _RADIUS)
        texture = patches.fixed_texture
        score = (patches.prominence * patches.within(_IN_PLACE) * texture).sum() / (
            texture.sum() + 1e-9
        )
        return attrs.evolve(pose, transform=transform, score=float(score))
