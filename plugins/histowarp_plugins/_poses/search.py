"""Proposes poses, widening the search until one convinces, and chooses among them."""

from collections.abc import Iterator
from typing import NamedTuple

import attrs
import numpy as np

from histowarp.plugin import Affine, Points, PoseLimits, Side, State
from histowarp_plugins._geometry import linear_part, same_units
from histowarp_plugins._poses.checking import CHECK_SIZE, Checker, Pose, distinct, lead_over, spread
from histowarp_plugins._poses.sweep import Template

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
_LONGEST_SCENE, _FIELD_SCENE = 288, 900
"""Scenes of more pixels than this along a side are passed over."""
_FIELD, _FIELD_RADIUS = 0.1, 22
"""Tissue under this share of the other image's is a camera's field, and gets its own search."""
_GUESSES_A_SCALE, _GUESSES_IF_CAPPED = 3, 40
_UPRIGHT, _UPRIGHT_LEAD = 12.0, 1.5
"""If nothing convinces, a pose that turns by less than so many degrees counts so many times."""
_WIDER = 3
"""Later searches check this many times as many poses."""
_CLEAR = 2.4
"""A pose that matches this many times better than the next needs only half the usual match."""
_CLOSE_IF_SURE, _CLOSE = 0.6, 0.3
"""Poses with this share of the best match are checked again on more scales."""


class Settings(NamedTuple):
    """The options of `pose-search`."""

    mirror: bool
    mirror_lead: float
    rotation: float
    scale_range: float
    candidates: int
    convincing: float


def lead_of(state: State) -> float:
    """Return how many times better the state's own pose matches than the best other one."""
    sides, checker = (state.fixed, state.moving), Checker(state.fixed, state.moving)
    search = next(_rounds(sides, _USUAL_SCALE))
    linear = linear_part(state)
    own = Pose(search.tissue, search.own == 0, linear.inverse() if search.own else linear, 0.0)
    others = [pose for pose in search.poses(sides, mirror=True) if pose.differs_from(own)]
    own, *others = checker.check([own, *distinct(others, 4)], CHECK_SIZE)
    return lead_over(own, others)


def find_pose(options: Settings, state: State) -> tuple[Pose, float]:
    """Return the best pose, and how many times better it matches than any other."""
    checker = Checker(state.fixed, state.moving)
    checked: list[Pose] = []
    count = _GUESSES_A_SCALE if options.rotation == 180 else _GUESSES_IF_CAPPED
    sides = state.fixed, state.moving
    for number, search in enumerate(_rounds(sides, options.scale_range)):
        poses = [
            pose
            for pose in search.poses(sides, options.mirror, count)
            if pose.keeps_to(PoseLimits(options.mirror, options.rotation))
        ]
        likely = distinct(poses, options.candidates * (_WIDER if number else 1))
        checked += checker.check(likely, CHECK_SIZE)
        if number == 1 or not checked:  # The images may be aligned already, as no sweep can see.
            checked += _near_the_start(state, checker)
        best, second, *_ = [pose.score for pose in distinct(checked, 2)] + [0.0, 0.0]
        sure = best >= min(options.convincing, max(options.convincing / 2, _CLEAR * second))
        if sure:
            break

    def favoured(pose: Pose) -> float:
        """Scans of one slide mostly lie alike, which decides where the images hardly can."""
        if pose.transform.mirrored:
            return pose.score / options.mirror_lead
        return pose.score * (_UPRIGHT_LEAD if not sure and pose.turn < _UPRIGHT else 1)

    ranked = distinct(checked, 3 if sure else 2 * options.candidates, favoured)
    close = [
        pose
        for pose in ranked
        if pose.score > (_CLOSE_IF_SURE if sure else _CLOSE) * ranked[0].score
    ]
    if len(close) > 1:
        ranked = checker.on_all_scales(close)
    chosen = max(ranked, key=favoured)
    return chosen, lead_over(chosen, ranked)


def _near_the_start(state: State, checker: Checker) -> list[Pose]:
    """Check the transform as it stands, and one that lays frame on frame if the tissue fits."""
    fixed, moving = state.fixed.grid, state.moving.grid
    starts = [linear_part(state)]
    scale = np.sqrt(np.prod(moving.extent) / np.prod(fixed.extent))
    filled = spread(state.moving.tissue_points) / scale / (spread(state.fixed.tissue_points) + 1e-9)
    if not same_units(state) and 1 / _WIDE_SCALE < filled < _WIDE_SCALE:
        starts.append(Affine.about(scale * np.eye(2), fixed.centre, moving.centre))
    return checker.check(
        [Pose(state.fixed.tissue_points, True, start, 0.0) for start in starts], CHECK_SIZE
    )


@attrs.frozen(eq=False)
class Round:
    """Looks for image number `own`'s `tissue` with its centre in the other image's `box`.

    `scales` are the lowest and the highest ratio of the other image's units to its own.
    """

    own: int
    radius: int
    tissue: Points
    box: Points
    scales: tuple[float, float]
    longest: int = _LONGEST_SCENE

    def poses(
        self, sides: tuple[Side, Side], mirror: bool, count: int = _GUESSES_A_SCALE
    ) -> list[Pose]:
        """Return the best `count` poses at each scale."""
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
            count,
            self.longest,
        )
        return [Pose(self.tissue, self.own == 0, guess.transform, guess.score) for guess in guesses]


def _rounds(sides: tuple[Side, Side], scale_range: float) -> Iterator[Round]:
    """Yield searches, each slower than the last or trusting the masks less."""
    tissues, frames = [s.tissue_points for s in sides], [s.grid.corners for s in sides]
    spreads = [spread(p) + side.grid.pixel for p, side in zip(tissues, sides, strict=True)]

    def about(scale: float, factor: float = _USUAL_SCALE) -> tuple[float, float]:
        return scale / factor, scale * factor

    def whole_frames(scales: tuple[float, float]) -> Round:
        """A mask of spongy tissue that fills its frame may hold any part of it."""
        return Round(0, _FRAME, sides[0].grid.with_shape((96, 96)).points(), frames[1], scales)

    if all(side.grid.calibrated for side in sides):
        small = int(spreads[1] <= spreads[0])
        yield Round(
            small,
            _QUICK,
            tissues[small],
            tissues[1 - small],
            about(1, min(scale_range, _USUAL_SCALE)),
        )
        if sides[small].tissue_area < _FIELD * sides[1 - small].tissue_area:
            yield Round(
                small, _FIELD_RADIUS, tissues[small], tissues[1 - small], (1, 1), _FIELD_SCENE
            )
        for own in (small, 1 - small):
            yield Round(own, _DETAILED, tissues[own], frames[1 - own], about(1, scale_range))
        yield whole_frames(about(1, min(scale_range, _USUAL_SCALE)))
        return
    ratios = spreads[1] / spreads[0], spreads[0] / spreads[1]
    yield Round(0, _QUICK, tissues[0], tissues[1], about(ratios[0]))
    yield Round(1, _QUICK, tissues[1], tissues[0], about(ratios[1], _WIDE_SCALE))
    of_frames = spread(frames[1]) / spread(frames[0])
    alike = sides[0].grid.unit == sides[1].grid.unit and 0.5 < of_frames < 2
    yield whole_frames(about(1 if alike else of_frames))
    for own in (0, 1):
        yield Round(
            own, _DETAILED, tissues[own], tissues[1 - own], about(ratios[own], _CHECKED_SCALE)
        )
    for own in (1, 0):
        widest = max(spread(frames[1 - own]) / np.sqrt(3) / spreads[own], ratios[own])
        yield Round(
            own, _QUICK, tissues[own], frames[1 - own], (ratios[own] * _SMALLEST_PART, widest)
        )
