"""Shapes carried through a transform, and drawn on a grid."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
import shapely

from histowarp.values.arrays import Array, Points
from histowarp.values.errors import InputError
from histowarp.values.grid import Grid
from histowarp.values.marks import Annotations

MAX_VERTICES = 200_000_000


def carried(
    annotations: Annotations, function: Callable[[Points], Points], longest_edge: float
) -> Annotations:
    """Carry every vertex, with more of them along edges that may bend."""
    shapes = annotations.shapes.copy()
    lengths = np.nan_to_num(shapely.length(shapes))
    if lengths.sum() / longest_edge > MAX_VERTICES:
        raise InputError(f"the outlines need more than the limit of {MAX_VERTICES:,} vertices")
    long = lengths > longest_edge
    shapes[long] = shapely.segmentize(shapes[long], longest_edge)
    return attrs.evolve(annotations, shapes=shapes).moved(function)


def rasterize(region: Any, grid: Grid) -> Array:
    """Return which pixel centres of a grid lie in a region of that grid's world."""
    inside = np.zeros(grid.shape, bool)
    for part in shapely.get_parts(region):
        window = grid.window(np.reshape(part.bounds, (2, 2)), 1)
        shapely.prepare(part)
        covered = shapely.intersects_xy(part, *grid.crop(window).points().T)
        inside[window] |= covered.reshape(inside[window].shape)
    return inside
