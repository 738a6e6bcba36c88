"""Places parallel sections together.

A few are found alone. Each of their fits proposes planes for all, on which the others are then
searched for. The proposals climb as wholes, and every section is checked against the best one.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby

import attrs
import numpy as np

from histowarp.plugin import Array
from histowarp.plugin.volumes import Fit, Plane
from histowarp_plugins.planes import _coarse
from histowarp_plugins.planes._climbing import Freedom, normals_of, parallel
from histowarp_plugins.planes._depths import Slice, checked
from histowarp_plugins.planes._poses import STAGES, Poses, with_bends
from histowarp_plugins.planes._search import search_alone
from histowarp_plugins.planes._templates import Sheet

_DECIDING = 12
"""So many sections, evenly spread, decide the planes of all."""
_ANCHORS = 3
_LARGE = 0.6
"""An anchor has at least this share of the upper quartile of the sections' areas."""
_POSES_ON_A_PLANE = 4
_OTHER_SIDE = 0.8
"""A section is turned over only if the stack's own side reaches less than this share of that."""


@attrs.frozen(eq=False)
class _Proposal:
    """A `plane` for the sections at one `depth`. The later ones lie `way` times along its normal.

    If it is `aligned`, it also maps the world that the aligned sections share.
    """

    plane: Plane
    depth: float
    way: float
    aligned: bool

    @property
    def scale(self) -> float:
        return float(np.linalg.norm(self.plane.matrix[:, :2], axis=0).mean())

    def at(self, depth: float) -> Plane:
        return self.plane.shifted(self.way * (depth - self.depth))


def find_stack(space: Poses, tilts: Array, count: int) -> list[Fit]:
    """The sheets are in order of depth."""
    groups = [list(parts) for _, parts in groupby(space.sheets, lambda s: s.section.depth)]
    deciding = _deciding(space, groups)
    proposals = list(_proposals(deciding, tilts, count // 2))
    starts = np.stack([_laid(space, sheet, proposals) for sheet in deciding.sheets], axis=1)
    scores, poses = deciding.best(*deciding.narrowed(starts, STAGES[1:], count // 4))
    best, *rivals = map(deciding.fit, poses, scores)
    sheets = [sheet for parts in groups for sheet in parts]
    found = _each_checked(deciding, groups, best)
    if any(support.moved for support in found.supports):
        found = _once_more(space, groups, found, _way(deciding.sheets, best))
    return [found, *(Fit(_planes(deciding.sheets, fit, sheets), fit.match) for fit in rivals)]


def _deciding(space: Poses, groups: list[list[Sheet]]) -> Poses:
    return attrs.evolve(space, sheets=[s for parts in _spread(groups, _DECIDING) for s in parts])


def _each_checked(deciding: Poses, groups: list[list[Sheet]], fit: Fit) -> Fit:
    """Take a fit of the deciding sections to one of all, in which each is where it fits."""
    way, side = _way(deciding.sheets, fit), _usual_side(deciding.of_fits([fit])[0])
    scale = float(np.median([np.linalg.norm(p.matrix[:, :2], axis=0).mean() for p in fit.planes]))
    placed = []
    for parts in groups:
        own = Slice(deciding.levels, parts, scale, way, side)
        placed += checked(own, _planes(deciding.sheets, fit, parts), _OTHER_SIDE)
    planes, supports = zip(*placed, strict=True)
    return Fit(planes, fit.match, supports)


def _once_more(space: Poses, groups: list[list[Sheet]], first: Fit, way: Array) -> Fit:
    """Sections at wrong depths have pulled the tilt and the step, which are now fitted again."""
    supports, planes, moved = iter(first.supports), iter(first.planes), []
    known: dict[Sheet, Plane] = {}
    for parts in groups:
        support, *_ = [next(supports) for _ in parts]
        depth = parts[0].section.depth + support.moved / float(np.linalg.norm(way))
        moved.append([attrs.evolve(s, section=attrs.evolve(s.section, depth=depth)) for s in parts])
        known |= {sheet: next(planes) for sheet in moved[-1]}
    deciding = _deciding(space, moved)
    start = deciding.of_fits([Fit(tuple(known[sheet] for sheet in deciding.sheets), 0.0)])
    scores, poses = deciding.narrowed(start, STAGES[2:], 0)
    second = _each_checked(deciding, moved, deciding.fit(poses[0], scores[0]))
    both = zip(first.supports, second.supports, strict=True)
    return attrs.evolve(
        second, supports=tuple(attrs.evolve(b, moved=a.moved + b.moved) for a, b in both)
    )


def _spread(groups: list[list[Sheet]], count: int) -> list[list[Sheet]]:
    return [
        groups[n] for n in np.unique(np.linspace(0, len(groups) - 1, count).round().astype(int))
    ]


def _proposals(space: Poses, tilts: Array, count: int) -> Iterator[_Proposal]:
    """Each fit of an anchor proposes both orders, and also a stack in the specimen's middle."""
    areas = np.array([sheet.area for sheet in space.sheets])
    large = [[s] for s in space.sheets if s.area >= _LARGE * np.quantile(areas, 0.75)]
    depths = [sheet.section.depth for sheet in space.sheets]
    middle = _coarse.region_of(space.levels, space.sheets[0].section.limits)[0].mean(axis=0)
    for (sheet,) in _spread(large, _ANCHORS):
        alone, section = attrs.evolve(space, sheets=[sheet]), sheet.section
        scores, poses = alone.best(*search_alone(alone, tilts, count))
        for number, fit in enumerate(map(alone.fit, poses, scores)):
            (plane,) = fit.planes
            centred = plane.shifted(float((middle - plane.matrix[:, 2]) @ plane.normal))
            for way in (1, -1):
                yield _Proposal(plane, section.depth, way, section.aligned)
                if number == 0:
                    yield _Proposal(centred, (depths[0] + depths[-1]) / 2, way, section.aligned)


def _laid(space: Poses, sheet: Sheet, proposals: Sequence[_Proposal]) -> Array:
    """Return a section's best pose on each proposal's plane for it."""
    alone = attrs.evolve(space, sheets=[sheet], freedom=Freedom.IN_PLANE)
    planes = [proposal.at(sheet.section.depth) for proposal in proposals]
    poses = alone.of_fits([Fit((plane,), 0.0) for plane in planes])
    unknown = [n for n, p in enumerate(proposals) if not (p.aligned and sheet.section.aligned)]
    if not unknown:
        return poses[:, 0]
    region = _coarse.region_of(space.levels, sheet.section.limits)
    turned, starts = _coarse.Turned(sheet, (1.0,)), []
    for n in unknown:
        views = _coarse.on_plane(region, planes[n], proposals[n].scale * sheet.radius)
        starts.append(turned.several(space.levels, views, _POSES_ON_A_PLANE))
    found = with_bends(np.concatenate(starts)[:, None])
    for stage in STAGES[:2]:
        found = alone.climbed(found, stage)[1]
    scores = alone.climbed(found, STAGES[2]._replace(rounds=0))[0].reshape(len(unknown), -1)
    found = found.reshape(len(unknown), -1, *found.shape[1:])
    sides = np.einsum("pcj,pj->pc", normals_of(found[:, :, 0]), [planes[n].normal for n in unknown])
    best = np.where(sides > 0, scores, scores - (1 - _OTHER_SIDE) * np.abs(scores)).argmax(axis=1)
    poses[unknown] = found[np.arange(len(unknown)), best]
    return poses[:, 0]


def _usual_side(pose: Array) -> Array:
    """Return the normal of most of a stack's sections."""
    (normal,) = parallel(pose[None])[1]
    return np.asarray(normal if (normals_of(pose) @ normal).sum() >= 0 else -normal)


def _way(sheets: Sequence[Sheet], fit: Fit) -> Array:
    """Return the step in the volume for each mm of the listed depth."""
    normal = fit.planes[0].normal
    depths = np.array([sheet.section.depth for sheet in sheets])
    heights = [plane.matrix[:, 2] @ normal for plane in fit.planes]
    return np.asarray(normal * (np.polyfit(depths, heights, 1)[0] if np.ptp(depths) else 1))


def _planes(known: Sequence[Sheet], fit: Fit, wanted: Sequence[Sheet]) -> tuple[Plane, ...]:
    """A section that had no say takes the plane of the nearest that had, at its own depth."""
    way = _way(known, fit)

    def plane_of(sheet: Sheet) -> Plane:
        near, plane = min(
            zip(known, fit.planes, strict=True),
            key=lambda pair: (
                pair[0] is not sheet,
                pair[0].section.aligned != sheet.section.aligned,
                abs(pair[0].section.depth - sheet.section.depth),
            ),
        )
        return plane.shifted(float(way @ plane.normal) * (sheet.section.depth - near.section.depth))

    return tuple(map(plane_of, wanted))
