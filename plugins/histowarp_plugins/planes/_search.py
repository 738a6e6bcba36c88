"""Searches a whole volume for one section: every tilt and depth coarsely, then the best finely."""

from collections.abc import Sequence

import attrs
import numpy as np
from scipy import ndimage

from histowarp import numerics
from histowarp.plugin import Array
from histowarp.plugin.volumes import Fit, Plane, Section, Support, Volume
from histowarp_plugins.planes import _coarse
from histowarp_plugins.planes._levels import levels_of
from histowarp_plugins.planes._poses import STAGES, Found, Poses, Stage, joined, with_bends
from histowarp_plugins.planes._templates import TEXTURE, Look, Sheet

_FINEST = Stage(90, 3, 24, 0)
_CONVINCING = 0.55
_NECK = 0.1
"""Pieces that touch along less than twice this share of the radius are two."""
_LEAST_PIECE, _SMALLER_FITS_BETTER = 0.3, 0.1


def poses_of(volume: Volume, sections: Sequence[Section], look: Look = TEXTURE) -> Poses:
    scale = 1e-3 if sections[0].image.grid.calibrated else None
    return Poses(levels_of(volume), [Sheet.of(section, look) for section in sections], scale)


def find_section(space: Poses, tilts: Array, count: int) -> list[Fit]:
    scores, poses = space.best(*search_alone(space, tilts, count))
    fits = [*map(space.fit, poses, scores)]
    if scores[0] < _CONVINCING and (piece := _largest_piece(space, fits[0])):
        seeded = [piece.narrowed(piece.of_fits(fits), STAGES[1:], count)]
        own = piece.best(*joined(seeded + _if_unconvinced(piece, seeded, tilts, count)))
        if own[0][0] > scores[0] + _SMALLER_FITS_BETTER:
            space, (scores, poses) = piece, own
            fits = [*map(space.fit, poses, scores)]
    support = Support(
        match=fits[0].match,
        rival=max((fit.match for fit in fits[1:]), default=0.0),
        depth_error=space.depth_error(poses[0], scores[0]),
    )
    return [attrs.evolve(fits[0], supports=(support,)), *fits[1:]]


def refined(space: Poses, fit: Fit) -> Fit:
    poses = space.of_fits([fit])
    for stage in (*STAGES[2:], _FINEST):
        scores, poses = space.climbed(poses, stage)
    return space.fit(poses[0], scores[0])


def match_on(space: Poses, plane: Plane) -> float:
    poses = space.of_fits([Fit((plane,), 0.0)])
    return float(space.climbed(poses, _FINEST._replace(rounds=0))[0][0])


def search_alone(space: Poses, tilts: Array, count: int) -> Found:
    """Take it for a whole cross-section first, since that search is many times quicker."""
    (sheet,), levels, found = space.sheets, space.levels, []
    for radius in (space.scale and space.scale * sheet.radius, None):  # The size may be wrong.
        if len((views := _coarse.cross_sections(levels, sheet, tilts, radius)).frames):
            found.append(_from_coarse(space, [_coarse.Turned(sheet).poses(levels, views)], count))
            break
    return joined(found + _if_unconvinced(space, found, tilts, count))


def _if_unconvinced(space: Poses, found: list[Found], tilts: Array, count: int) -> list[Found]:
    """Search every place in the specimen, for which the section's size must be known."""
    if space.scale is None or found[0][0].max() >= _CONVINCING:
        return []
    (sheet,), levels = space.sheets, space.levels
    turned = _coarse.Turned(sheet, _coarse.GROWTHS)
    region = _coarse.region_of(levels, sheet.section.limits)
    views = _coarse.anywhere(region, tilts, space.scale * sheet.radius)
    return [_from_coarse(space, [turned.poses(levels, some) for some in views], count)]


def _from_coarse(space: Poses, found: list[Found], count: int) -> Found:
    scores, poses = joined(found)
    return space.narrowed(with_bends(poses[np.argsort(-scores)[:count], None]), STAGES, count)


def _largest_piece(space: Poses, whole: Fit) -> Poses | None:
    """A torn section's pieces may have drifted apart. The whole still tells its size."""
    section = space.sheets[0].section
    neck = round(_NECK * space.sheets[0].radius / section.image.grid.pixel)
    labels = ndimage.label(numerics.erode(section.tissue, neck))[0]
    counts = np.bincount(labels.ravel())[1:]
    if not _LEAST_PIECE < counts.max(initial=0) / (counts.sum() + 1) < 0.9:
        return None
    tissue = section.tissue & numerics.dilate(labels == counts.argmax() + 1, neck + 1)
    scale = space.scale or float(np.linalg.norm(whole.planes[0].matrix[:, :2], axis=0).mean())
    return Poses(
        space.levels, [Sheet.of(attrs.evolve(section, tissue=tissue), space.sheets[0].look)], scale
    )
