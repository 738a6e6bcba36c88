"""Places a stack's parallel sections in a scan together.

A few large sections, the *anchors*, are searched for alone. Each of their fits proposes planes for
the whole stack, on which a sample of the other sections is then found. The proposals are optimised
as wholes, so sections that show little are held by the rest. `_depths` then checks every section.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby

import attrs
import numpy as np

from histowarp.plugin import Array
from histowarp.plugin.volumes import Fit, Plane
from histowarp_plugins.planes import _coarse
from histowarp_plugins.planes._ascent import Freedom, normals_of, parallel
from histowarp_plugins.planes._candidates import LEVELS, PlaneSearch, with_bends
from histowarp_plugins.planes._depths import StackSection, check_depth, favour_usual_side
from histowarp_plugins.planes._single import search_alone
from histowarp_plugins.planes._templates import ScaledSection

_SAMPLED_SECTIONS = 12
"""So many sections, evenly spread, decide the planes of all."""
_ANCHORS = 3
_LARGE = 0.6
"""An anchor has at least this share of the upper quartile of the sections' areas."""
_POSES_ON_A_PLANE = 4
"""A section that is not aligned starts from so many poses on each proposed plane."""


@attrs.frozen(eq=False)
class _Proposal:
    """A `plane` for the sections at one `depth`. Later ones lie along `direction` × its normal.

    If it is `aligned`, it also maps the world that the aligned sections share.
    """

    plane: Plane
    depth: float
    direction: float
    aligned: bool

    @property
    def scale(self) -> float:
        return float(np.linalg.norm(self.plane.matrix[:, :2], axis=0).mean())

    def at(self, depth: float) -> Plane:
        return self.plane.shifted(self.direction * (depth - self.depth))


def find_stack(search: PlaneSearch, tilts: Array, count: int) -> list[Fit]:
    """The sections are in order of depth."""
    groups = [list(parts) for _, parts in groupby(search.sections, lambda s: s.section.depth)]
    sample = _subsample(search, groups)
    proposals = list(_proposals(sample, tilts, count // 2))
    starts = np.stack(
        [_best_poses(search, scaled, proposals) for scaled in sample.sections], axis=1
    )
    scores, poses = sample.best(*sample.narrowed(starts, LEVELS[1:], count // 4))
    best, *rivals = map(sample.fit, poses, scores)
    sections = [scaled for parts in groups for scaled in parts]
    found = _each_checked(sample, groups, best)
    if any(support.moved for support in found.supports):
        found = _refitted(search, groups, found, _direction(sample.sections, best))
    return [found, *(Fit(_planes(sample.sections, fit, sections), fit.match) for fit in rivals)]


def _subsample(search: PlaneSearch, groups: list[list[ScaledSection]]) -> PlaneSearch:
    return attrs.evolve(
        search, sections=[s for parts in _spread(groups, _SAMPLED_SECTIONS) for s in parts]
    )


def _each_checked(sample: PlaneSearch, groups: list[list[ScaledSection]], fit: Fit) -> Fit:
    """Take a fit of the sampled sections to one of all, in which each is where it fits."""
    direction, side = _direction(sample.sections, fit), _usual_side(sample.of_fits([fit])[0])
    scale = float(np.median([np.linalg.norm(p.matrix[:, :2], axis=0).mean() for p in fit.planes]))
    placed = []
    for parts in groups:
        own = StackSection(sample.pyramid, parts, scale, direction, side)
        placed += check_depth(own, _planes(sample.sections, fit, parts))
    planes, supports = zip(*placed, strict=True)
    return Fit(planes, fit.match, supports)


def _refitted(
    search: PlaneSearch, groups: list[list[ScaledSection]], first: Fit, direction: Array
) -> Fit:
    """Sections at wrong depths have pulled the tilt and the step, which are now fitted again."""
    supports, planes, moved = iter(first.supports), iter(first.planes), []
    known: dict[ScaledSection, Plane] = {}
    for parts in groups:
        support, *_ = [next(supports) for _ in parts]
        depth = parts[0].section.depth + support.moved / float(np.linalg.norm(direction))
        moved.append([attrs.evolve(s, section=attrs.evolve(s.section, depth=depth)) for s in parts])
        known |= {scaled: next(planes) for scaled in moved[-1]}
    sample = _subsample(search, moved)
    start = sample.of_fits([Fit(tuple(known[scaled] for scaled in sample.sections), 0.0)])
    scores, poses = sample.narrowed(start, LEVELS[2:], 0)
    second = _each_checked(sample, moved, sample.fit(poses[0], scores[0]))
    both = zip(first.supports, second.supports, strict=True)
    return attrs.evolve(
        second, supports=tuple(attrs.evolve(b, moved=a.moved + b.moved) for a, b in both)
    )


def _spread(groups: list[list[ScaledSection]], count: int) -> list[list[ScaledSection]]:
    return [
        groups[n] for n in np.unique(np.linspace(0, len(groups) - 1, count).round().astype(int))
    ]


def _proposals(search: PlaneSearch, tilts: Array, count: int) -> Iterator[_Proposal]:
    """Each fit of an anchor proposes both orders, and also a stack in the specimen's middle."""
    areas = np.array([scaled.area for scaled in search.sections])
    large = [[s] for s in search.sections if s.area >= _LARGE * np.quantile(areas, 0.75)]
    depths = [scaled.section.depth for scaled in search.sections]
    middle = _coarse.region_of(search.pyramid, search.sections[0].section.limits)[0].mean(axis=0)
    for (scaled,) in _spread(large, _ANCHORS):
        alone, section = attrs.evolve(search, sections=[scaled]), scaled.section
        scores, poses = alone.best(*search_alone(alone, tilts, count))
        for number, fit in enumerate(map(alone.fit, poses, scores)):
            (plane,) = fit.planes
            centred = plane.shifted(float((middle - plane.matrix[:, 2]) @ plane.normal))
            for direction in (1, -1):
                yield _Proposal(plane, section.depth, direction, section.aligned)
                if number == 0:
                    yield _Proposal(
                        centred, (depths[0] + depths[-1]) / 2, direction, section.aligned
                    )


def _best_poses(
    search: PlaneSearch, scaled: ScaledSection, proposals: Sequence[_Proposal]
) -> Array:
    """Return a section's best pose on each proposal's plane for it."""
    alone = attrs.evolve(search, sections=[scaled], freedom=Freedom.IN_PLANE)
    planes = [proposal.at(scaled.section.depth) for proposal in proposals]
    poses = alone.of_fits([Fit((plane,), 0.0) for plane in planes])
    unknown = [n for n, p in enumerate(proposals) if not (p.aligned and scaled.section.aligned)]
    if not unknown:
        return poses[:, 0]
    region = _coarse.region_of(search.pyramid, scaled.section.limits)
    rotated, starts = _coarse.RotatedTemplates(scaled, (1.0,)), []
    for n in unknown:
        views = _coarse.on_plane(region, planes[n], proposals[n].scale * scaled.radius)
        starts.append(rotated.several(search.pyramid, views, _POSES_ON_A_PLANE))
    found = with_bends(np.concatenate(starts)[:, None])
    for level in LEVELS[:2]:
        found = alone.optimised(found, level)[1]
    scores = alone.optimised(found, LEVELS[2]._replace(rounds=0))[0].reshape(len(unknown), -1)
    found = found.reshape(len(unknown), -1, *found.shape[1:])
    sides = np.einsum("pcj,pj->pc", normals_of(found[:, :, 0]), [planes[n].normal for n in unknown])
    best = favour_usual_side(scores, sides).argmax(axis=1)
    poses[unknown] = found[np.arange(len(unknown)), best]
    return poses[:, 0]


def _usual_side(pose: Array) -> Array:
    """Return the normal of most of a stack's sections."""
    (normal,) = parallel(pose[None])[1]
    return np.asarray(normal if (normals_of(pose) @ normal).sum() >= 0 else -normal)


def _direction(sections: Sequence[ScaledSection], fit: Fit) -> Array:
    """Return the step in the volume for each mm of the listed depth."""
    normal = fit.planes[0].normal
    depths = np.array([scaled.section.depth for scaled in sections])
    heights = [plane.matrix[:, 2] @ normal for plane in fit.planes]
    return np.asarray(normal * (np.polyfit(depths, heights, 1)[0] if np.ptp(depths) else 1))


def _planes(
    known: Sequence[ScaledSection], fit: Fit, wanted: Sequence[ScaledSection]
) -> tuple[Plane, ...]:
    """A section outside the sample takes the plane of the nearest in it, at its own depth."""
    direction = _direction(known, fit)

    def plane_of(scaled: ScaledSection) -> Plane:
        near, plane = min(
            zip(known, fit.planes, strict=True),
            key=lambda pair: (
                pair[0] is not scaled,
                pair[0].section.aligned != scaled.section.aligned,
                abs(pair[0].section.depth - scaled.section.depth),
            ),
        )
        return plane.shifted(
            float(direction @ plane.normal) * (scaled.section.depth - near.section.depth)
        )

    return tuple(map(plane_of, wanted))
