"""Searches a whole scan for one section, by slice-to-volume registration from many starts.

The section is first taken for a whole cross-section. If that does not convince, it is tried at
every place of the specimen, and then its largest piece is tried alone, in case it is torn.
"""

from collections.abc import Sequence

import attrs
import numpy as np
from scipy import ndimage

from histowarp import numerics
from histowarp.plugin import Array
from histowarp.plugin.volumes import Fit, Plane, PlaneFinder, Section, Support, Volume
from histowarp_plugins.planes import _coarse
from histowarp_plugins.planes._candidates import (
    LEVELS,
    Candidates,
    PlaneSearch,
    SearchLevel,
    joined,
    with_bends,
)
from histowarp_plugins.planes._criterion import Criterion
from histowarp_plugins.planes._pyramid import pyramid_of
from histowarp_plugins.planes._templates import ScaledSection

_FINEST = SearchLevel(90, 3, 24, 0, is_final=True)
"""For a section that has been registered to its plane, and so needs no bends."""
_CONVINCING = 0.55
"""From this score on, the slower searches for a part of a cross-section, or a piece, are spared."""
_NECK = 0.1
"""Pieces that touch along less than twice this share of the radius are two."""
_PIECE_SHARES = 0.3, 0.9
"""A piece is searched for alone if its share of the tissue lies between these."""


def search_for(volume: Volume, sections: Sequence[Section], criterion: Criterion) -> PlaneSearch:
    scale = 1e-3 if sections[0].image.grid.calibrated else None
    scaled = [ScaledSection.of(section, criterion) for section in sections]
    return PlaneSearch(pyramid_of(volume), scaled, scale)


def find_section(search: PlaneSearch, tilts: Array, count: int) -> list[Fit]:
    scores, poses = search.best(*search_alone(search, tilts, count))
    if scores[0] < _CONVINCING and (piece := _largest_piece(search)):
        own = _search_piece(piece, [*map(search.fit, poses, scores)], tilts, count)
        if _piece_wins(own[0], scores):
            search, (scores, poses) = piece, own
    fits = [*map(search.fit, poses, scores)]
    support = Support(
        match=fits[0].match,
        rival=max((fit.match for fit in fits[1:]), default=0.0),
        depth_error=search.depth_error(poses[0], scores[0]),
    )
    return [attrs.evolve(fits[0], supports=(support,)), *fits[1:]]


def refined(search: PlaneSearch, fit: Fit) -> Fit:
    poses = search.of_fits([fit])
    for level in (*LEVELS[2:], _FINEST):
        scores, poses = search.optimised(poses, level)
    return search.fit(poses[0], scores[0])


def match_on(search: PlaneSearch, plane: Plane) -> float:
    poses = search.of_fits([Fit((plane,), 0.0)])
    return float(search.optimised(poses, _FINEST._replace(rounds=0))[0][0])


def search_alone(search: PlaneSearch, tilts: Array, count: int) -> Candidates:
    """Take it for a whole cross-section first, since that search is many times quicker."""
    found = _search_cross_sections(search, tilts, count)
    if search.scale is None or found[0].max() >= _CONVINCING:
        return found
    return joined([found, _search_anywhere(search, search.scale, tilts, count)])


def _search_piece(piece: PlaneSearch, whole: Sequence[Fit], tilts: Array, count: int) -> Candidates:
    """Start from the whole's fits. If none convinces, they may all be wrong, even in size."""
    seeded = piece.narrowed(piece.of_fits(whole), LEVELS[1:], count)
    if seeded[0].max() >= _CONVINCING:
        return piece.best(*seeded)
    if piece.scale is None:
        found = _search_cross_sections(piece, tilts, count)
    else:
        found = _search_anywhere(piece, piece.scale, tilts, count)
    return piece.best(*joined([seeded, found]))


def _piece_wins(piece: Array, whole: Array) -> bool:
    """Compare two searches' finalists by how far each winner's score stands above chance.

    Less tissue fits better by chance. The third best shows how well, since the second may be the
    winner's mirror image.
    """
    piece_chance, whole_chance = (
        scores[scores >= 0][:3].min(initial=1) for scores in (piece, whole)
    )
    return bool(
        piece[0] > max(whole[0], PlaneFinder.lead * piece_chance)
        and piece[0] - piece_chance > whole[0] - whole_chance
    )


def _search_cross_sections(search: PlaneSearch, tilts: Array, count: int) -> Candidates:
    (scaled,), pyramid = search.sections, search.pyramid
    for radius in (search.scale and search.scale * scaled.radius, None):  # The size may be wrong.
        if len((views := _coarse.cross_sections(pyramid, scaled, tilts, radius)).frames):
            break
    return _from_coarse(search, [_coarse.RotatedTemplates(scaled).poses(pyramid, views)], count)


def _search_anywhere(search: PlaneSearch, scale: float, tilts: Array, count: int) -> Candidates:
    (scaled,), pyramid = search.sections, search.pyramid
    rotated = _coarse.RotatedTemplates(scaled, _coarse.SHRINKAGES)
    region = _coarse.region_of(pyramid, scaled.section.limits)
    views = _coarse.anywhere(region, tilts, scale * scaled.radius)
    return _from_coarse(search, [rotated.poses(pyramid, some) for some in views], count)


def _from_coarse(search: PlaneSearch, found: list[Candidates], count: int) -> Candidates:
    scores, poses = joined(found)
    return search.narrowed(with_bends(poses[np.argsort(-scores)[:count], None]), LEVELS, count)


def _largest_piece(search: PlaneSearch) -> PlaneSearch | None:
    """A torn section's pieces may have drifted apart, but together they keep its area."""
    section = search.sections[0].section
    neck = round(_NECK * search.sections[0].radius / section.image.grid.pixel)
    labels = ndimage.label(numerics.erode(section.tissue, neck))[0]
    if not labels.any():
        return None
    largest = labels == np.bincount(labels.ravel())[1:].argmax() + 1
    tissue = section.tissue & numerics.dilate(largest, neck + 1)
    # The share is taken after the dilation, since a slim piece loses most of its area to erosion.
    share = float(tissue.sum() / section.tissue.sum())
    if not _PIECE_SHARES[0] < share < _PIECE_SHARES[1]:
        return None
    scaled = ScaledSection.of(attrs.evolve(section, tissue=tissue), search.sections[0].criterion)
    return attrs.evolve(search, sections=[attrs.evolve(scaled, share=share)])
