"""Operations on masks, and on the values under them."""

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, Grid, Points, Side

_SAMPLE = 6000
_MOST_PIXELS = 1024


def parts_touching(mask: Array, seeds: Array) -> Array:
    """Return the connected parts of a mask that have a true seed on them."""
    labels, areas = numerics.label(mask)
    touched = np.zeros(len(areas), bool)
    touched[labels[seeds & mask]] = True
    return np.asarray(touched.take(labels))


def hiding(side: Side, mask: Array, grid: Grid) -> Side:
    """Return a side whose clutter also holds a mask."""
    if side.clutter is None:
        return attrs.evolve(side, clutter=numerics.Scan.of(mask, grid))
    both = grid.around(side.grid.corners, grid.pixel).fitted(_MOST_PIXELS)
    shares = np.maximum(side.clutter.on(both), numerics.Scan.of(mask, grid).on(both))
    return attrs.evolve(side, clutter=numerics.Scan.of(shares[..., 0], both))


def rim(shape: tuple[int, ...]) -> Array:
    """Return a mask of the outermost pixels."""
    outermost = np.ones(shape, bool)
    outermost[1:-1, 1:-1] = False
    return outermost


def box_around(mask: Array, grid: Grid) -> Points:
    """Return the world's box around the centres of a mask's pixels, of which there must be one."""
    x, y = (np.flatnonzero(mask.any(axis=axis))[[0, -1]] for axis in (0, 1))
    return grid.to_world(np.column_stack([x, y]))


def sample(values: Array) -> Array:
    """Return a few thousand of the values, evenly spread, which is enough for their statistics."""
    return values.ravel()[:: values.size // _SAMPLE | 1]


def quantile(values: Array, share: float) -> float:
    """Return the value that this share of a `sample` lies below."""
    few = sample(values)
    return float(np.partition(few, rank := round(share * (len(few) - 1)))[rank])
