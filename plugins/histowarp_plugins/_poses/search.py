"""Looks for one image's tissue in the other, and says how far the best pose leads its rivals.

A search always finds a best pose, even in unrelated tissue. So a pose is believed only if its
evidence beats that of other poses, which the same search found. All are refined alike, from
coarse to fine, for as long as they stay within reach of the best.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property, partial
from typing import Any, TypeVar

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Affine, Image, Matcher, Points, PoseLimits, Side, box_of
from histowarp_plugins._masks import quantile
from histowarp_plugins._poses.fitting import Fit, deepened, evidence_of
from histowarp_plugins._poses.sweep import Pose, Template

T = TypeVar("T")

CHANCE = 0.1
"""A search finds this much evidence in any tissue, so no rival counts for less."""
USUAL_RIVAL = 0.25
"""What a rival usually has. It stands in where a search found none."""
CHANCE_MARGIN = 0.09
"""In evidence: unrelated tissue's best pose seldom beats its next by more than this, plus..."""
CHANCE_SHARE = 0.2
"""...this share of the next one's. tests/benchmarks/calibration.py checks both."""
CLEAR = 2.0
"""From this lead no further search is needed."""
USUAL_SCALES = 1.13
"""Tissue seldom shrinks or grows by more than this factor between two images."""

_DISTINCT = 0.3
"""Poses differ if they put the tissue this share of its spread apart."""
_LEVELS = 40, 40, 80, 160, 320
"""Pixels across the tissue, as the root of its area. Only a thorough search uses the last."""
_SCREENED = 3
"""The finalists are chosen on so many levels."""
_QUICK, _THOROUGH = (15, 11, 23), (23, 14, 28)
"""A template's pixels across the tissue, and its least and greatest radius."""
_KEPT = 5, 12
"""How many poses of a sweep are refined, by a quick search and by a thorough or wide one."""
_MARGIN = 2
"""Around the specimen, in the coarsest level's pixels."""
_FINALISTS = 4, 6
"""How many poses go on to the finer levels, in a quick and in a thorough search."""
_OUT_OF_REACH = 2 * CLEAR
"""A pose that the best one leads by this much on a coarse level is refined no further."""
_UNCONTESTED = 4 * USUAL_RIVAL
"""Nor is one with this much evidence that has no rival in reach."""
_RIM_STEP = 1.7
"""From one scale to the next, the template's rim moves by about this many pixels."""
_MOST_TRIED = 2e7, 0.7e7
"""A sweep leaves out its finest scenes past so many poses: at one scale, and at several."""
_NEARLY_BEST = 0.8
"""A pose with this share of a sweep's best score is also tried centre on centre."""
_SLIP = 1.5
"""In a template's pixels: a sweep's own steps leave a pose less far off than this."""
_TURN_SLACK = 4.0
"""A sweep's angles are about twice this many degrees apart."""


def lead(evidence: float, rival: float) -> float:
    """Return the margin over a rival, in units of what chance gives. From 1 it is believed."""
    rival = max(rival, CHANCE)
    return (evidence - rival) / (CHANCE_MARGIN + CHANCE_SHARE * rival)


def spread(points: Points) -> float:
    return float(np.sqrt(points[:, 0].var() + points[:, 1].var()))


def about(scale: float, factor: float = USUAL_SCALES) -> tuple[float, float]:
    return scale / factor, scale * factor


def turn_of(pose: Affine) -> float:
    """Return the rotation in degrees, which for a mirrored pose follows a flip left to right."""
    a, b, _, c, d, _ = pose.coefficients
    flip = -1 if pose.mirrored else 1
    return abs(math.degrees(math.atan2(flip * c - b, flip * a + d)))


def allows(limits: PoseLimits, pose: Affine) -> bool:
    return (limits.mirror or not pose.mirrored) and turn_of(pose) <= limits.rotation + _TURN_SLACK


def expected_scale(own: Side, other: Side) -> float:
    """Return the other's units for each of its own: 1 in µm, else what their specimens suggest."""
    if own.grid.calibrated and other.grid.calibrated:
        return 1.0
    first, second = (spread(side.tissue_points) + side.grid.pixel for side in (own, other))
    return second / first


def is_smaller(own: Side, other: Side, scale: float) -> bool:
    """Say whether a specimen is narrower than the other by more than shrinkage explains."""
    return own.tissue_area * (USUAL_SCALES * scale) ** 2 < other.tissue_area


def _look(side: Side) -> Hashable:
    """All that decides a side's descriptors. Its polarity does not."""
    look = side.appearance
    maps = side.mask, side.exclude, side.tissue, side.clutter, side.territory
    return look.grey, frozenset((look.black, look.white)), look.background, *maps


class Search:
    """All the poses tried so far for the tissue of one side, the `template`.

    Poses map the template's world to the other image's. Searches with one `cache`, such as those
    of the pose and of the judge, do the same work only once.
    """

    def __init__(
        self, matcher: Matcher, template: Side, cache: dict[Hashable, Any] | None = None
    ) -> None:
        self.matcher, self.template = matcher, template
        self._cache = {} if cache is None else cache
        self.points = template.tissue_points
        self.anchors = self.points[:: len(self.points) // 50 + 1]
        # Sparse tissue, such as collagen fibres, spans more than its area says.
        spanned = 3 * abs(np.linalg.det(np.cov(self.points.T, bias=True))) ** 0.25
        self.width = float(max(np.sqrt(template.tissue_area), spanned)) + template.grid.pixel
        self._tried: list[tuple[Fit, Side]] = []
        self._apart = _DISTINCT * (spread(self.anchors) + template.grid.pixel)
        self._depth = len(_LEVELS) - 1

    def sweep(
        self,
        scene: Side,
        scales: tuple[float, float],
        *,
        thorough: bool = False,
        box: Points | None = None,
        limits: PoseLimits | None = None,
    ) -> None:
        """Try all turns and shifts, with the tissue's centre over the scene's tissue or in a box.

        `scales` bound the scene's units for each of the template's. `limits` add the best poses
        within them to the best of all, which stay as rivals.
        """
        self._depth = max(self._depth, len(_LEVELS) - 1 + thorough)
        limits = None if limits is None or (limits.mirror and limits.rotation == 180) else limits
        where = None if box is None else box.tobytes()
        fits = self._once(
            (_look(scene), scales, thorough, where, limits),
            lambda: self._screen(self._swept(scene, scales, thorough, box, limits), scene),
        )
        self._tried += [(fit, scene) for fit in fits]

    def _swept(
        self,
        scene: Side,
        scales: tuple[float, float],
        thorough: bool,
        box: Points | None,
        limits: PoseLimits | None,
    ) -> list[Affine]:
        template = self._once(("turned", thorough), lambda: self._turned(thorough))
        count = round(np.log(scales[1] / scales[0]) * min(template.radius, 17) / _RIM_STEP) + 1
        band_middles = np.geomspace(scales[1], scales[0], 2 * count + 1)[1::2]
        grids = [
            scene.grid.around(scene.tissue_points if box is None else box, pixel, 2 * pixel)
            for pixel in template.pixel * band_middles
        ]
        middle = count // 2 if count <= 3 else 0  # Of the usual scales, the likeliest goes first.
        grids.insert(0, grids.pop(middle))
        affordable = (
            np.cumsum([grid.size for grid in grids]) * len(template.linears)
            <= _MOST_TRIED[count > 3]
        )
        kept = _KEPT[thorough or count > 3]
        poses = template.sweep(scene, grids[: affordable.sum()], 4 * kept if limits else kept)
        best = self.best_of(poses, kept)
        if limits:
            best += self.best_of([p for p in poses if allows(limits, p.transform)], 2)
        return best + self.best_of(self._centred(poses, scene, template), kept)

    def _centred(self, poses: Sequence[Pose], scene: Side, template: Template) -> list[Pose]:
        """Lay a whole specimen centre on centre too, since in a lattice a sweep may slip a row."""
        own, other = self.points.mean(axis=0), scene.tissue_points.mean(axis=0)
        least = _NEARLY_BEST * max((pose.score for pose in poses), default=0)
        return [
            Pose(Affine.about(found.linear, own, other), score)
            for found, score in ((pose.transform, pose.score) for pose in poses)
            if score > least
            and not is_smaller(self.template, scene, found.scale)
            and np.hypot(*(found([own])[0] - other)) > _SLIP * template.pixel * found.scale
        ]

    def add(self, poses: Iterable[Affine], scene: Side) -> None:
        """Refine more poses on the coarse levels."""
        self._tried += [(fit, scene) for fit in self._screen(poses, scene)]

    def roughly_fitted(self, pose: Affine, scene: Side) -> Fit:
        """Refine one pose on the levels that the finalists are chosen on."""
        return deepened(Fit(pose), self.matcher, self.levels(_SCREENED), scene)

    def fitted(self, pose: Affine, scene: Side) -> Fit:
        """Refine one pose on all the levels that a close rival gets."""
        return deepened(Fit(pose), self.matcher, self.levels(self._depth), scene)

    @property
    def best_so_far(self) -> float:
        """The most evidence that any pose has on the coarse levels."""
        return max(map(self._screened, range(len(self._tried))), default=0.0)

    def finalists(self, limits: PoseLimits | None = None) -> list[tuple[Fit, Side]]:
        """Return the best few fits that differ, with their scenes, the best first."""
        numbers = [
            n for n, (f, _) in enumerate(self._tried) if not limits or allows(limits, f.pose)
        ]
        numbers.sort(key=lambda n: -self._screened(n))
        poses = [self._tried[n][0].pose for n in numbers]
        count = _FINALISTS[self._depth == len(_LEVELS)]
        numbers = [numbers[at] for at in self._distinct(poses, count)]
        best = max((self._screened(n) for n in numbers), default=0.0)

        close = [n for n in numbers if lead(best, self._screened(n)) < _OUT_OF_REACH]

        def finished(number: int) -> tuple[Fit, Side]:
            fit, scene = self._tried[number]
            if number in close and (len(close) > 1 or best < _UNCONTESTED):
                self._tried[number] = self._deepened(fit, self._depth, scene), scene
            return self._tried[number]

        found = sorted(numerics.parallel_map(finished, numbers), key=lambda f: -f[0].evidence)
        return [found[at] for at in self._distinct([fit.pose for fit, _ in found], count)]

    def rivals(self, fit: Fit, limits: PoseLimits | None = None) -> list[Fit]:
        """Return the finalists that differ from a fit, the best first."""
        return [other for other, _ in self.finalists(limits) if self.differ(other.pose, fit.pose)]

    def lead_of(self, fit: Fit, rank: int = 0) -> float:
        """Return a fit's lead over its best rival or, past ties, over the one of a later `rank`."""
        rivals = self.rivals(fit)[: rank + 1]
        return (
            lead(fit.evidence, rivals[-1].evidence) if rivals else lead(fit.evidence, USUAL_RIVAL)
        )

    def differ(self, first: Affine, second: Affine) -> bool:
        """Say whether two poses put the tissue in clearly different places."""
        return len(self._distinct([first, second], 2)) == 2

    def best_of(self, poses: Sequence[Pose], count: int) -> list[Affine]:
        """Return the best few that all differ."""
        ranked = [pose.transform for pose in sorted(poses, key=lambda pose: -pose.score)]
        return [ranked[at] for at in self._distinct(ranked, count)]

    def levels(self, count: int) -> list[Image]:
        """Return the template's images, from the coarsest."""
        return [self._once(across, partial(self._level, across)) for across in _LEVELS[:count]]

    def _once(self, what: Hashable, compute: Callable[[], T]) -> T:
        if (key := (self.matcher, _look(self.template), what)) not in self._cache:
            self._cache[key] = compute()
        result: T = self._cache[key]
        return result

    def _turned(self, thorough: bool) -> Template:
        across, least, most = _THOROUGH if thorough else _QUICK
        centre = box_of(self.points).mean(axis=0)
        # The quantile keeps a stray speck from shrinking the rest.
        reach = quantile(np.hypot(*(self.points - centre).T), 0.99) + self.template.grid.pixel
        radius = min(max(int(reach / self.width * across), least), most)
        return Template(self.matcher, self.template, centre, reach, radius)

    def _level(self, across: int) -> Image:
        pixel = self._span / across
        return self._shown.image(self.template.grid.around(self.points, pixel, 4 * pixel))

    def _screened(self, number: int) -> float:
        """Return a tried pose's evidence on the levels that it was screened on."""
        return evidence_of(self._tried[number][0].scores[:_SCREENED])

    def _deepened(self, fit: Fit, depth: int, scene: Side) -> Fit:
        """One level at a time, so that a quick and a thorough search share the coarse ones."""
        for count in range(len(fit.scores) + 1, depth + 1):
            if fit not in self._cache:
                self._cache[fit] = deepened(fit, self.matcher, self.levels(count), scene)
            fit = self._cache[fit]
        return fit

    def _screen(self, poses: Iterable[Affine], scene: Side) -> list[Fit]:
        """Race the poses: one that falls out of reach on a level is spared the next."""
        levels = self.levels(_SCREENED)
        fits = numerics.parallel_map(
            lambda pose: deepened(Fit(pose), self.matcher, levels[:-1], scene), poses
        )
        best = max((fit.evidence for fit in fits), default=0.0)

        def finished(fit: Fit) -> Fit:
            in_reach = lead(best, fit.evidence) < _OUT_OF_REACH
            return deepened(fit, self.matcher, levels, scene) if in_reach else fit

        return numerics.parallel_map(finished, fits)

    @cached_property
    def _shown(self) -> Side:
        """Marks around the specimen, such as fiducials, are alike on unrelated slides."""
        if self.template.tissue is None or self.template.territory is not None:
            return self.template
        pixel = self._span / _LEVELS[0]
        grid = self.template.grid.around(self.points, pixel, 2 * _MARGIN * pixel)
        near = numerics.dilate(self.template.tissue.on(grid)[..., 0] > 0, _MARGIN)
        return attrs.evolve(self.template, territory=numerics.Scan.of(near, grid))

    @cached_property
    def _span(self) -> float:
        """The width that the levels divide. A needle core's is a share of its length."""
        return max(self.width, float(np.ptp(box_of(self.points), axis=0).max()) / 4)

    def _distinct(self, poses: Sequence[Affine], count: int) -> list[int]:
        """Return the numbers of the first `count` poses that each differ from all before."""
        kept: dict[int, Points] = {}
        for number, pose in enumerate(poses):
            if len(kept) == count:
                break
            places = pose(self.anchors).view(complex)
            apart = self._apart * pose.scale * len(places)
            if all(np.abs(places - other).sum() > apart for other in kept.values()):
                kept[number] = places
        return list(kept)
