"""The order in which searches are tried, from the quick and likely to the slow and unlikely."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Side, State
from histowarp_plugins._geometry import same_units
from histowarp_plugins._knife_cuts import STRAIGHT, distances_to, knife_cuts
from histowarp_plugins._masks import hiding
from histowarp_plugins._poses.search import USUAL_SCALES, about, is_smaller
from histowarp_plugins._poses.search import expected_scale as scale

_WIDE_SCALES = 1.55
"""Without pixel sizes, a map that misses some tissue misjudges the scale by up to this factor."""
_SMALLEST_PART = 1 / 4, 1 / 7
"""Without pixel sizes, the tissue may span down to these shares of the width of the other
specimen, and of a whole photograph."""
_PART = 1.2
"""A specimen may have been cut from the other if that is this much wider, besides shrinkage."""
_BROKEN = 0.15, 0.7
"""The largest body is searched for alone if its share of the specimen lies between these."""


class Attempt(NamedTuple):
    """Looks for `template` in `scene`. `specimen` is the candidate that the template stands for."""

    template: Side
    specimen: Side
    scene: Side
    scales: tuple[float, float]
    thorough: bool = False


def candidates_of(side: Side) -> tuple[Side, ...]:
    """Candidates lapse if a later stage set another map. They take over its appearance."""
    if not side.candidates or side.candidates[0].tissue is not side.tissue:
        return (side,)
    same = side.appearance.grey is side.candidates[0].appearance.grey
    return side, *(
        other if same else attrs.evolve(other, appearance=side.appearance)
        for other in side.candidates[1:]
    )


def attempts(state: State, scale_range: float) -> Iterator[Attempt]:
    known = same_units(state)
    usual, wide = (
        (min(scale_range, USUAL_SCALES), scale_range) if known else (USUAL_SCALES, _WIDE_SCALES)
    )
    fixed, moving = candidates_of(state.fixed), candidates_of(state.moving)

    def ways(first: Side, second: Side) -> list[tuple[Side, Side]]:
        """The smaller specimen is the better template, since all of it may lie in the other."""
        both = [(second, first), (first, second)]
        return both[::-1] if known and is_smaller(first, second, 1) else both

    def bodies() -> Iterator[Attempt]:
        for own, other in likeliest:
            if body := _largest_body(own):
                by_area = 1.0 if known else np.sqrt(other.tissue_area / own.tissue_area)
                yield Attempt(body, own, other, about(by_area, usual))

    pairs = sorted(product(range(len(fixed)), range(len(moving))), key=sum)
    likeliest = ways(fixed[0], moving[0])
    for ranks in pairs:
        own, other = ways(fixed[ranks[0]], moving[ranks[1]])[0]
        yield Attempt(own, own, other, about(scale(own, other), usual))
    # Amid clutter one body may well fit a speck, so there the whole specimen goes first.
    is_cluttered = bool(fixed[0].clutter or moving[0].clutter)
    yield from () if is_cluttered else bodies()
    for own, other in likeliest[::-1]:
        yield Attempt(own, own, other, about(scale(own, other), wide))

    # From here on the maps are trusted less: that of spongy or sparse tissue may hold any part.
    own, other = (attrs.evolve(side, tissue=None) for side in likeliest[0])
    same_pixels = own.grid.unit == other.grid.unit and 0.5 < scale(own, other) < 2
    frames = 1.0 if same_pixels else scale(own, other)
    yield Attempt(own, likeliest[0][0], other, about(frames, usual), thorough=True)
    for owns, others in ((moving, fixed), (fixed, moving)):
        # In a photograph the tissue may lie anywhere. On a clean slide it may be part of the other.
        scene = others[0]
        scene = attrs.evolve(scene, tissue=None, clutter=None) if scene.clutter else scene
        for own in owns[: 2 if owns[0].clutter else 1]:
            filling = scale(own, scene)
            least = filling * _SMALLEST_PART[scene.tissue is None]
            yield Attempt(own, own, scene, about(1, wide) if known else (least, filling))
    yield from bodies() if is_cluttered else ()
    for own, other in likeliest:
        yield Attempt(own, own, other, about(scale(own, other), usual), thorough=True)
    own, other = likeliest[0]
    is_part = known and own.mask is None and is_smaller(own, other, _PART)
    if is_part and (uncut := _without_knife_cuts(own)):
        yield Attempt(uncut, uncut, other, about(1, usual), thorough=True)


def _without_knife_cuts(side: Side) -> Side | None:
    """Return the side with its cut edges hidden, from the later stages too, if it has any."""
    width = np.sqrt(side.tissue_area)
    grid = side.grid.around(side.tissue_points, width / 64, width / 8).fitted(256)
    if not len(cuts := knife_cuts(side.tissue_on(grid), grid)):
        return None
    along = distances_to(cuts, grid.points()).reshape(grid.shape) < STRAIGHT * width
    return hiding(side, along, grid)


def _largest_body(side: Side) -> Side | None:
    if side.tissue is None:
        return None
    grid = side.tissue.grid.fitted(192)
    labels, areas = numerics.label(side.tissue_on(grid))
    if not _BROKEN[0] * areas.sum() < areas.max() < _BROKEN[1] * areas.sum():
        return None
    return side.within(numerics.dilate(labels == areas.argmax(), 2), grid)
