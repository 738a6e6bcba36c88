"""Corrects each image's map of the specimen by what the match has shown to be tissue.

Where the other image's specimen lands, this image shows what its tissue looks like. Whatever else
its map holds must look like that and adjoin it, or else be a solid, textured body of its own, as
control tissue is.
"""

from collections.abc import Sequence

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, Side, Transform
from histowarp_plugins._masks import parts_touching
from histowarp_plugins._tones import lengths, tones

_SIDE = 384
_DENSE = 0.5
"""Tissue is at least this share as far from the ground as the matched tissue typically is."""
_SAME_HUE = 0.9
"""The cosine between a pixel's offset from the ground and the matched tissue's."""
_TONES = 8
"""The matched tissue is summed up by so many tones."""
_MOSTLY = 0.6
"""A body is tissue as a whole if this share of it has one of those tones."""
_THIN = 0.03
"""What is thinner than twice this share of the matched tissue's width is an edge or a scratch."""


def learned(side: Side, candidates: Sequence[Side], other: Side, to_other: Transform) -> Side:
    """`side` is the candidate that matched, or has no map if the whole frame was searched."""
    if side.tissue is None and candidates[0].clutter is None:
        return candidates[0]
    if other.tissue is None:
        return side if side.tissue else candidates[0]
    landed = to_other.inverse()(other.tissue_points)
    if side.tissue is None:
        grid = side.grid.around(landed, np.ptp(landed, axis=0).max() / 64 + side.grid.pixel)
        brought = other.tissue_on(grid, to_other)
        holding = (c for c in candidates if (c.tissue_on(grid) & brought).sum() > brought.sum() / 4)
        side = next(holding, side)
    if side.mask is not None or (side.tissue is not None and side.clutter is None):
        return side  # It showed nothing besides its specimen.
    if side.tissue is not None and all(side.clutter is not c.clutter for c in candidates):
        return side  # Its knife cuts are hidden, and must stay so.
    reach = np.vstack([landed, side.tissue_points if side.tissue else landed])
    margin = round(0.1 * np.ptp(reach, axis=0).max() / side.grid.pixel)
    grid = side.grid.crop(side.grid.window(reach, margin)).fitted(_SIDE)
    image = attrs.evolve(side, clutter=None).image(grid)
    brought = other.tissue_on(grid, to_other) & image.valid
    own = side.tissue_on(grid) if side.tissue else brought
    matched = brought & own if (brought & own).sum() > brought.sum() / 2 else brought
    thin = max(round(_THIN * np.sqrt(matched.sum())), 1)
    ring = numerics.dilate(brought, 4 * thin) & ~numerics.dilate(brought, 2 * thin) & image.valid
    if not (ring.any() and matched.any()):
        return side if side.tissue else candidates[0]
    colours = np.array([numerics.gaussian(plane, thin / 2) for plane in tones(image)])
    tissue = np.median(colours[:, matched], axis=1)
    # The ring may run over more tissue, so the ground is its half that is least like tissue.
    unlike = lengths(colours[:, ring] - tissue[:, None])
    ground = np.median(colours[:, ring][:, unlike >= np.median(unlike)], axis=1)
    offsets, tissue = colours - ground[:, None, None].astype(np.float32), tissue - ground
    along, size = np.tensordot(tissue, offsets, 1), np.linalg.norm(tissue)
    dense = lengths(offsets) > _DENSE * size
    alike = dense & (along > _SAME_HUE * size * lengths(offsets))
    labels, _ = numerics.label(own)
    apart = own & ~parts_touching(own, brought)
    detail = numerics.gaussian(np.abs(image.pixels - numerics.gaussian(image.pixels, 1.5)), thin)
    textured = detail > _DENSE * np.percentile(detail[matched], 25)  # Glare is not.
    matching = brought & (own | alike)
    specimen = parts_touching(matching | _opened(own & alike, thin), matching)
    specimen |= _opened(dense & apart & textured, 2 * thin)
    # A body that is mostly of the matched tissue's several colours is tissue wherever it shows.
    familiar = _familiar(colours, matched, ground)
    whole = np.bincount(labels.ravel(), familiar.ravel()) > _MOSTLY * np.bincount(labels.ravel())
    specimen |= _opened(own & whole[labels] & (familiar | alike) & (textured | ~apart), thin)
    return side.with_specimen(specimen, grid) if specimen.any() else candidates[0]


def _familiar(colours: Array, matched: Array, ground: Array) -> Array:
    """Say which pixels are far nearer to one of the matched tissue's tones than the ground is."""
    samples = colours[:, matched]
    groups = np.array_split(samples[:, np.argsort(samples[0])], min(_TONES, matched.sum()), axis=1)
    found = np.zeros(matched.shape, bool)
    for tone in (np.median(some, axis=1) for some in groups):
        found |= lengths(colours - tone[:, None, None]) < np.linalg.norm(tone - ground) / 3
    return found


def _opened(inside: Array, radius: int) -> Array:
    closed = numerics.erode(numerics.dilate(inside, 1), 1)
    return np.asarray(closed & numerics.dilate(numerics.erode(closed, radius), 2 * radius))
