"""Looks for one image's tissue in the other, and says how far the best pose leads its rivals.

A search always finds a best pose, even in unrelated tissue. So a pose is believed only if its
evidence beats that of other poses, which were found by the same search and refined alike.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Affine, Image, Matcher, Points, PoseLimits, Side, box_of
from histowarp_plugins._poses.fitting import UNSCORED, Fit, deepened
from histowarp_plugins._poses.sweep import Pose, Template

CHANCE = 0.05
"""A search finds this much evidence in any tissue, so no rival counts for less."""
USUAL_RIVAL = 0.2
"""What a rival usually has. It stands in where a search found none."""
CHANCE_MARGIN = 0.13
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
_QUICK, _THOROUGH = (26, 18, 40), (52, 30, 56)
"""A template's pixels across the tissue, and its least and greatest radius."""
_KEPT = 5, 12
"""How many poses of a sweep are refined, by a quick search and by a thorough or wide one."""
_MARGIN = 2
"""Around the specimen, in the coarsest level's pixels."""
_ROUND, _RIM = 0.98, 0.15
"""Tissue is round if a disc has the first share of its inertia. The second is of its radius."""
_FINALISTS = 4
_RIM_STEP = 3
"""From one scale to the next, the template's rim moves by about this many pixels."""
_MOST_TRIED = 6e7, 2e7
"""A sweep leaves out its finest scenes past so many poses: at one scale, and at several."""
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
    (a, b), (c, d) = pose.linear * (-1 if pose.mirrored else 1, 1)
    return abs(float(np.degrees(np.arctan2(c - b, a + d))))


def allows(limits: PoseLimits, pose: Affine) -> bool:
    return (limits.mirror or not pose.mirrored) and turn_of(pose) <= limits.rotation + _TURN_SLACK


def _without_rim(side: Side) -> Side:
    """A disc's outline matches any other's under any turn, and would drown what it holds."""
    points = side.tissue_points
    radius = np.sqrt(side.tissue_area / np.pi)
    if side.tissue is None or radius**2 / 2 < _ROUND * spread(points) ** 2:
        return side
    grid = side.grid.around(points, radius / 16)
    inner = np.hypot(*(grid.points() - points.mean(axis=0)).T) < (1 - _RIM) * radius
    return attrs.evolve(side, territory=numerics.Scan.of(inner.reshape(grid.shape), grid))


class Search:
    """All the poses tried so far for the tissue of one side, the `template`.

    Poses map the template's world to the other image's.
    """

    def __init__(self, matcher: Matcher, template: Side) -> None:
        self.matcher, self.template = matcher, _without_rim(template)
        self.points = template.tissue_points
        self.anchors = self.points[:: len(self.points) // 50 + 1]
        # Sparse tissue, such as collagen fibres, spans more than its area says.
        spanned = 3 * abs(np.linalg.det(np.cov(self.points.T, bias=True))) ** 0.25
        self.width = float(max(np.sqrt(template.tissue_area), spanned)) + template.grid.pixel
        self._tried: list[tuple[Fit, Side]] = []
        self._levels: list[Image] = []
        self._depth = len(_LEVELS) - 1
        self._templates: dict[bool, Template] = {}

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
        template = self.turned(thorough)
        count = round(np.log(scales[1] / scales[0]) * min(template.radius, 30) / _RIM_STEP) + 1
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
        limited = limits is not None and not (limits.mirror and limits.rotation == 180)
        kept = _KEPT[thorough or count > 3]
        poses = template.sweep(scene, grids[: affordable.sum()], 4 * kept if limited else kept)
        best = self.best_of(poses, kept)
        if limits and limited:
            best += self.best_of([p for p in poses if allows(limits, p.transform)], 2)
        self._depth = max(self._depth, len(_LEVELS) - 1 + thorough)
        self.add(best, scene)

    def add(self, poses: Iterable[Affine], scene: Side) -> None:
        """Refine more poses on the coarse levels."""
        levels = self.levels(UNSCORED + 1)
        fits = numerics.parallel_map(lambda p: deepened(Fit(p), self.matcher, levels, scene), poses)
        self._tried += [(fit, scene) for fit in fits]

    def fitted(self, pose: Affine, scene: Side) -> Fit:
        """Refine one pose exactly as the finalists are."""
        return deepened(Fit(pose), self.matcher, self.levels(self._depth), scene)

    def finalists(self, limits: PoseLimits | None = None) -> list[tuple[Fit, Side]]:
        """Return the best few fits that differ, with their scenes, the best first."""
        numbers = [
            n for n, (f, _) in enumerate(self._tried) if not limits or allows(limits, f.pose)
        ]
        numbers.sort(key=lambda n: -sum(self._tried[n][0].scores[1 : UNSCORED + 1]))
        poses = [self._tried[n][0].pose for n in numbers]
        count = _FINALISTS * (1 + (self._depth == len(_LEVELS)))
        numbers = [numbers[at] for at in self._distinct(poses, count)]
        levels = self.levels(self._depth)

        def finished(number: int) -> tuple[Fit, Side]:
            fit, scene = self._tried[number]
            self._tried[number] = deepened(fit, self.matcher, levels, scene), scene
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

    def turned(self, thorough: bool = False) -> Template:
        if thorough not in self._templates:
            across, least, most = _THOROUGH if thorough else _QUICK
            centre = box_of(self.points).mean(axis=0)
            # The percentile keeps a stray speck from shrinking the rest.
            reach = (
                np.percentile(np.hypot(*(self.points - centre).T), 99) + self.template.grid.pixel
            )
            radius = int(np.clip(reach / self.width * across, least, most))
            self._templates[thorough] = Template(self.matcher, self.template, centre, reach, radius)
        return self._templates[thorough]

    def levels(self, count: int) -> list[Image]:
        """Return the template's images, from the coarsest. Each is made and described once."""
        for across in _LEVELS[len(self._levels) : count]:
            pixel = max(self.width, self._length / 4) / across
            grid = self.template.grid.around(self.points, pixel, 4 * pixel)
            repeated = self._levels and self._levels[-1].grid == grid
            self._levels.append(self._levels[-1] if repeated else self._shown.image(grid))
        return self._levels[:count]

    @cached_property
    def _shown(self) -> Side:
        """Marks around the specimen, such as fiducials, are alike on unrelated slides."""
        if self.template.tissue is None or self.template.territory is not None:
            return self.template
        pixel = max(self.width, self._length / 4) / _LEVELS[0]
        grid = self.template.grid.around(self.points, pixel, 2 * _MARGIN * pixel)
        near = numerics.dilate(self.template.tissue.on(grid)[..., 0] > 0, _MARGIN)
        return attrs.evolve(self.template, territory=numerics.Scan.of(near, grid))

    @cached_property
    def _length(self) -> float:
        return float(np.ptp(self.points, axis=0).max())

    def _distinct(self, poses: Sequence[Affine], count: int) -> list[int]:
        """Return the numbers of the first `count` poses that each differ from all before."""
        kept: dict[int, Points] = {}
        apart = _DISTINCT * (spread(self.anchors) + self.template.grid.pixel)
        for number, pose in enumerate(poses):
            if len(kept) == count:
                break
            places = pose(self.anchors).view(complex)
            if all(np.abs(places - other).mean() > apart * pose.scale for other in kept.values()):
                kept[number] = places
        return list(kept)
