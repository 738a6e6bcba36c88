"""Finds the poses in which two outlines can be bent onto each other.

The outlines' Fourier descriptors propose turns and mirrorings. Each is bent into place, and they
are compared by their misfit. A round or symmetric outline leaves several that tie.
"""

from collections.abc import Sequence

import numpy as np

from histowarp import numerics
from histowarp.plugin import Affine, GuidedPose, InputError, Points, Side, State
from histowarp_plugins._geometry import is_excluded, shape_keeping
from histowarp_plugins._guides import agreeing, tolerance
from histowarp_plugins.solvers.edges._matching import starts
from histowarp_plugins.solvers.edges._outlines import outline
from histowarp_plugins.solvers.outlines._bending import OutlineBend, fit_outline

_POINTS, _EVERY = 768, 8
"""Each outline has so many points, and every so many of the fixed one's are fitted."""
_HARMONICS = 8
_MOST_GUIDES = 200
_TIE_FACTOR = 1.5
"""A pose ties with the best one unless its misfit is so many times as large. It is a ratio, since
the best one's misfit shows how unlike the two outlines are anyway."""
_CHANCE_MISFIT = 6.0
"""A difference in misfit that gives odds of only 20 to 1."""
_DISTINCT = 0.1
"""Two fits are different poses if they are this share of the specimen's width apart."""
_ONE_BODY = 0.8
"""The outline of a mask's largest part stands for it if it holds this share of its area."""


def best_bends(state: State, mirror: bool) -> list[OutlineBend]:
    """Return the best fit and those that tie with it. The least turned of them comes first."""
    fixed, moving = _outline(state.fixed, "fixed"), _outline(state.moving, "moving")
    width, centre = state.fixed.tissue_area**0.5, fixed.mean(axis=0)
    to_widths = Affine.about(np.eye(2) / width, centre, (0, 0))
    domain = state.fixed.grid.around(fixed, width / 64, width / 4)
    own = fixed[::_EVERY][~is_excluded(state.fixed, fixed[::_EVERY])]
    usable, guides = ~is_excluded(state.moving, moving), _guides(state)
    if len(own) < 3 or not usable.any():
        raise InputError("the specimen's outline is ignored all round, so there is none to match")

    def bend(pose: Affine) -> OutlineBend:
        back = pose.inverse().then(to_widths)
        process = fit_outline(
            to_widths(own), back(moving), usable, (to_widths(guides[0]), back(guides[1]))
        )
        return OutlineBend(process, to_widths, pose, domain)

    if state.finding(GuidedPose):
        return [bend(shape_keeping(numerics.nearest_affine(state.transform, domain), centre))]
    bends = map(bend, starts(fixed, moving, _HARMONICS, mirror, rigid=False))
    best, *others = sorted(bends, key=lambda each: each.process.misfit)
    tied = [best]
    for other in others:
        ties = other.process.misfit < _TIE_FACTOR * best.process.misfit + _CHANCE_MISFIT
        if ties and all(np.median(_gaps(kept, other, own)) > _DISTINCT * width for kept in tied):
            tied.append(other)
    return sorted(tied, key=lambda each: (each.pose.mirrored, -np.trace(each.pose.linear)))


def radius_of(bends: Sequence[OutlineBend]) -> "numerics.Scan":
    """Return the first fit's uncertainty, which reaches to where any that ties with it leads."""
    first, *others = bends
    gaps = [_gaps(first, other, first.nodes.points()) for other in others]
    radii = first.radii() + np.max([np.zeros(first.nodes.size), *gaps], axis=0)
    return numerics.Scan.of(radii.reshape(first.nodes.shape).astype(np.float32), first.nodes)


def _gaps(one: OutlineBend, other: OutlineBend, points: Points) -> Points:
    """Return how far apart two fits put some points, in the fixed world's units."""
    return np.asarray(
        np.hypot(*(one.transform(points) - other.transform(points)).T) / one.pose.scale
    )


def _outline(side: Side, frame: str) -> Points:
    import shapely

    points = outline(side, frame, _POINTS)
    if shapely.Polygon(points).area < _ONE_BODY * side.tissue_area:
        raise InputError(
            f"the {frame} specimen is in several parts, so it has no one outline: "
            f"draw one around them as --{frame}-mask"
        )
    return points


def _guides(state: State) -> tuple[Points, Points]:
    """Return the guides that the others do not contradict."""
    fixed, moving = state.fixed.guides, state.moving.guides
    if fixed is None or moving is None:
        return np.empty((0, 2)), np.empty((0, 2))
    kept = np.flatnonzero(agreeing(fixed, moving, tolerance(state)))
    kept = kept[:: len(kept) // _MOST_GUIDES + 1]
    return fixed[kept], moving[kept]
