"""The outline of the largest piece of tissue."""

import numpy as np
import shapely
from skimage.measure import find_contours

from histowarp import numerics
from histowarp.plugin import InputError, Points, Side

_MOST_ON_BORDER = 0.5
_CLOSING = 0.03
"""Gaps up to twice this share of the tissue's width are tears, not outline."""


def outline(side: Side, frame: str, count: int) -> Points:
    """Return evenly spaced world points, anticlockwise."""
    advice = f"give the tissue's outline with --{frame}-mask"
    if side.tissue is None:
        raise InputError(f"no tissue outline was found in the {frame} image: {advice}")
    grid = side.tissue.grid.fitted(1024)
    mask = np.pad(numerics.gaussian(side.tissue_on(grid), 1.0), 1)
    rings = [line[:, ::-1] - 1 for line in find_contours(mask, 0.5) if len(line) > 8]
    if not rings:
        raise InputError(f"the {frame} image's tissue is too small to outline: {advice}")
    ring = max(rings, key=lambda line: shapely.Polygon(line).area)
    on_border = ((ring < 1) | (ring > np.array(grid.shape[::-1]) - 2)).any(axis=1)
    if on_border.mean() > _MOST_ON_BORDER and side.mask is None:
        raise InputError(f"the tissue fills the {frame} image, so it has no outline: {advice}")
    piece = shapely.Polygon(grid.to_world(ring))
    gap = _CLOSING * np.sqrt(piece.area)
    closed = max(shapely.get_parts(piece.buffer(gap).buffer(-gap)), key=lambda part: part.area)
    edge = shapely.orient_polygons(closed).exterior
    points = shapely.line_interpolate_point(edge, np.arange(count) / count, normalized=True)
    return np.asarray(shapely.get_coordinates(points))
