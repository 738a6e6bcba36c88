"""Tells tissue from glass pixel by pixel, and recognises the cores of a microarray."""

import attrs
import numpy as np
from scipy import ndimage

from histowarp.plugin import Array, Grid, Image, Side, Transform

_GLASS = 0.22
"""A pixel whose tone is nearer to the background's than this share of the tissue's is glass."""
_CROPPED = 0.1
"""An image is a crop if tissue reaches this share of its frame."""
_FEWEST_CORES = 6
_CRUMB = 0.25
"""A body below this share of the usual one's area is not a core."""
_ROUND, _MOSTLY = 0.9, 0.6
"""In a microarray the second share of the tissue is in bodies that are at least so round."""


def solid(side: Side, image: Image, tissue: Array) -> Array:
    """Return where there is anything but glass, with every tear and hole left open."""
    ink = np.abs(image.pixels - side.appearance.background_tone)
    return np.asarray(ink > _GLASS * np.median(ink[tissue][::3]))


def cores_in(inside: Array) -> Array | None:
    """Number a microarray's cores from 1, or return None for any other tissue."""
    labels, count = ndimage.label(inside)
    if count < _FEWEST_CORES or np.bincount(labels[inside]).max() > inside.sum() / 3:
        return None
    glass = ndimage.label(np.pad(~inside, 1, constant_values=True))[0]
    labels = ndimage.label(glass[1:-1, 1:-1] != glass[0, 0])[0]
    y, x = np.nonzero(labels)
    own = labels[y, x] - 1
    areas = np.bincount(own)
    spreads = sum(np.bincount(own, at * at) - np.bincount(own, at) ** 2 / areas for at in (x, y))
    roundness = areas**2 / (2 * np.pi * (spreads + areas / 6))
    cores = areas > _CRUMB * np.median(areas[own])
    discs = cores & (roundness > _ROUND)
    if discs.sum() < _FEWEST_CORES or areas[discs].sum() < _MOSTLY * areas.sum():
        return None
    return np.asarray(np.append(0, np.cumsum(cores) * cores)[labels])


def out_of_view(other: Side, grid: Grid, away: Transform, tissue: Array) -> Array:
    """Return the tissue that only goes on past the other image's frame, where that cuts its own."""
    shown = other.tissue_on(other.grid.with_shape((48, 48)))
    if np.concatenate([shown[0], shown[-1], shown[:, 0], shown[:, -1]]).mean() < _CROPPED:
        return np.zeros_like(tissue)
    frame = attrs.evolve(other, tissue=None).tissue_on(grid, away)
    labels = ndimage.label(tissue)[0]
    return np.asarray(tissue & ~frame & np.isin(labels, labels[tissue & frame]))
