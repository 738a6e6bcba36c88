"""Finds where a knife divided a section, as into quadrants.

A knife leaves long straight edges. They are the part's strongest feature, and the uncut block or
scan does not show them, so they must not be matched. They are the longest sides of the simplified
convex hull that have tissue all along them.
"""

import numpy as np

from histowarp.plugin import Array, Grid, Points

STRAIGHT = 0.04
"""A knife cut departs from a straight line by less than this share of the part's radius."""
_MOST_CUTS = 2
"""A quadrant has so many. A third straight edge is more likely the specimen's own outline."""
_ON_TISSUE = 0.7
"""Tissue runs along at least this share of a knife cut."""
_SHORTEST_CUT = 0.8
"""In radii. No rounded outline stays so straight for so long."""


def knife_cuts(tissue: Array, grid: Grid) -> Array:
    """Return the ends (n, 2, 2) of the cuts in the world, from a part's mask on a grid."""
    import shapely

    points = grid.to_world(np.argwhere(tissue)[:, ::-1])
    if len(points) < 3:
        return np.empty((0, 2, 2))
    middle = points.mean(axis=0)
    radius = np.percentile(np.hypot(*(points - middle).T), 99) + grid.pixel
    corners = shapely.get_coordinates(
        shapely.multipoints(points).convex_hull.simplify(STRAIGHT * radius)
    )
    edges = np.stack([corners[:-1], corners[1:]], axis=1)
    # The hull also bridges hollows of the true outline, along which there is no tissue.
    along = np.linspace(corners[:-1], corners[1:], 40, axis=1) - middle
    lengths = np.linalg.norm(along, axis=2, keepdims=True) + grid.pixel / 1000
    inwards = middle + along * (1 - STRAIGHT * radius / lengths)
    x, y = np.rint(grid.to_pixels(inwards.reshape(-1, 2))).astype(int).T
    inside = tissue[y.clip(0, grid.shape[0] - 1), x.clip(0, grid.shape[1] - 1)]
    sides = np.linalg.norm(np.diff(corners, axis=0), axis=1) / radius
    sides *= inside.reshape(len(edges), -1).mean(axis=1) > _ON_TISSUE
    longest = np.argsort(-sides)[:_MOST_CUTS]
    return np.asarray(edges[longest[sides[longest] > _SHORTEST_CUT]])


def distances_to(cuts: Array, points: Points) -> Array:
    """Return each point's distance from the nearest cut."""
    nearest = np.full(len(points), np.inf)
    for start, end in cuts:
        along = ((points - start) @ (end - start) / np.sum((end - start) ** 2)).clip(0, 1)
        nearest = np.minimum(
            nearest, np.hypot(*(points - start - along[:, None] * (end - start)).T)
        )
    return nearest
