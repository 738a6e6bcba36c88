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
from histowarp.plugin.volumes import Fit, Plane, Section, Support, Volume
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
_PIECE_PENALTY = 0.1
"""A piece must score so much more than the whole, since less tissue fits better by chance."""


def search_for(volume: Volume, sections: Sequence[Section], criterion: Criterion) -> PlaneSearch:
    scale = 1e-3 if sections[0].image.grid.calibrated else None
    scaled = [ScaledSection.of(section, criterion) for section in sections]
    return PlaneSearch(pyramid_of(volume), scaled, scale)


def find_section(search: PlaneSearch, tilts: Array, count: int) -> list[Fit]:
    scores, poses = search.best(*search_alone(search, tilts, count))
    fits = [*map(search.fit, poses, scores)]
    if scores[0] < _CONVINCING and (piece := _largest_piece(search, fits[0])):
        seeded = [piece.narrowed(piece.of_fits(fits), LEVELS[1:], count)]
        own = piece.best(*joined(seeded + _if_unconvinced(piece, seeded, tilts, count)))
        if own[0][0] > scores[0] + _PIECE_PENALTY:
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
    (scaled,), pyramid, found = search.sections, search.pyramid, []
    for radius in (search.scale and search.scale * scaled.radius, None):  # The size may be wrong.
        if len((views := _coarse.cross_sections(pyramid, scaled, tilts, radius)).frames):
            found.append(
                _from_coarse(
                    search, [_coarse.RotatedTemplates(scaled).poses(pyramid, views)], count
                )
            )
            break
    return joined(found + _if_unconvinced(search, found, tilts, count))


def _if_unconvinced(
    search: PlaneSearch, found: list[Candidates], tilts: Array, count: int
) -> list[Candidates]:
    """Search every place in the specimen, for which the section's size must be known."""
    if search.scale is None or found[0][0].max() >= _CONVINCING:
        return []
    (scaled,), pyramid = search.sections, search.pyramid
    rotated = _coarse.RotatedTemplates(scaled, _coarse.SHRINKAGES)
    region = _coarse.region_of(pyramid, scaled.section.limits)
    views = _coarse.anywhere(region, tilts, search.scale * scaled.radius)
    return [_from_coarse(search, [rotated.poses(pyramid, some) for some in views], count)]


def _from_coarse(search: PlaneSearch, found: list[Candidates], count: int) -> Candidates:
    scores, poses = joined(found)
    return search.narrowed(with_bends(poses[np.argsort(-scores)[:count], None]), LEVELS, count)


def _largest_piece(search: PlaneSearch, whole: Fit) -> PlaneSearch | None:
    """A torn section's pieces may have drifted apart. The whole still tells its size."""
    section = search.sections[0].section
    neck = round(_NECK * search.sections[0].radius / section.image.grid.pixel)
    labels = ndimage.label(numerics.erode(section.tissue, neck))[0]
    counts = np.bincount(labels.ravel())[1:]
    if not _PIECE_SHARES[0] < counts.max(initial=0) / (counts.sum() + 1) < _PIECE_SHARES[1]:
        return None
    tissue = section.tissue & numerics.dilate(labels == counts.argmax() + 1, neck + 1)
    scale = search.scale or float(np.linalg.norm(whole.planes[0].matrix[:, :2], axis=0).mean())
    return PlaneSearch(
        search.pyramid,
        [ScaledSection.of(attrs.evolve(section, tissue=tissue), search.sections[0].criterion)],
        scale,
    )
