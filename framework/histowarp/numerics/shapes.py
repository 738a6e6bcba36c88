"""Shapes carried through a transform, and drawn on a grid."""

from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np
import shapely

from histowarp.numerics.piecewise import NO_ROUTE, Piecewise, around_pieces
from histowarp.numerics.territories import Territories
from histowarp.values.arrays import Array, Points
from histowarp.values.errors import InputError
from histowarp.values.grid import Grid
from histowarp.values.marks import DECIMALS, Annotations, mended
from histowarp.values.transform import Transform

MAX_VERTICES = 20_000_000
"""For one block of a file."""


def carried(annotations: Annotations, transform: Transform) -> tuple[Annotations, Annotations]:
    """Return the shapes that a transform carries, and, as they were, those that it cannot.

    Edges that may bend gain vertices. A shape that spans a tear is cut there. Each result has None
    in place of the other's shapes, and both have a shape that is only partly without a place.
    """
    shapes, lost = _carried(annotations.shapes, transform)
    moved = attrs.evolve(annotations, shapes=mended(shapes))
    return moved, attrs.evolve(annotations, shapes=np.where(lost, annotations.shapes, None))  # type: ignore[call-overload]


def _carried(shapes: Array, transform: Transform) -> tuple[Array, Array]:
    if (found := around_pieces(transform)) is None:
        return _smoothly(shapes, transform, DECIMALS), np.zeros(len(shapes), bool)
    before, pieces, after = found
    inner = _smoothly(shapes, before)
    result, lost = np.full(len(shapes), None), np.zeros(len(shapes), bool)
    parts: dict[int, list[Any]] = {}
    for number, rows, cut in _by_route(inner, pieces):
        if number == NO_ROUTE:
            lost[rows] = True
            continue
        moved, gone = _carried(cut, pieces.routes[number].transform.then(after))
        lost[rows] |= gone
        for row, shape in zip(rows.tolist(), moved, strict=True):
            parts.setdefault(row, []).append(shape)
    for row, own in parts.items():
        result[row] = own[0] if len(own) == 1 else shapely.union_all(mended(np.array(own, object)))
    return result, lost


def _smoothly(shapes: Array, transform: Transform, decimals: int = 9) -> Array:
    lengths, longest = np.nan_to_num(shapely.length(shapes)), transform.detail
    if lengths.sum() / longest > MAX_VERTICES:
        raise InputError(f"the outlines need more than the limit of {MAX_VERTICES:,} vertices")
    dense = shapes.copy()
    dense[lengths > longest] = shapely.segmentize(shapes[lengths > longest], longest)
    return np.asarray(shapely.transform(dense, lambda at: transform(at).round(decimals)))


def _by_route(shapes: Array, pieces: Piecewise) -> Iterator[tuple[int, Array, Array]]:
    """Yield a route's number, the rows of the shapes that take it, and their parts that do."""
    present = np.flatnonzero(~(shapely.is_missing(shapes) | shapely.is_empty(shapes)))
    if len(present) == 0:
        return
    extent = shapely.total_bounds(shapes).reshape(2, 2)
    tree = shapely.STRtree(shapes[present])
    for number in np.unique(pieces.route_of[list(pieces.source.windows)]).tolist():
        labels = tuple(label for label in pieces.source.windows if pieces.route_of[label] == number)
        region = _polygon(pieces.source, labels, extent)
        shapely.prepare(region)
        rows = present[tree.query(region, "intersects")]
        cut, spanning = shapes[rows], ~shapely.covers(region, shapes[rows])
        cut[spanning] = [_part_in(shape, region) for shape in mended(cut[spanning])]
        kept = ~shapely.is_empty(cut)
        yield number, rows[kept], cut[kept]


def _part_in(shape: Any, region: Any) -> Any:
    """Leave out where a shape only touches the region, as a polygon may along a line."""
    parts = shapely.get_parts(shapely.intersection(shape, region))
    if shape.geom_type != "GeometryCollection":
        parts = parts[shapely.get_dimensions(parts) == shapely.get_dimensions(shape)]
    return shapely.union_all(parts)


def _polygon(territories: Territories, labels: tuple[int, ...], extent: Points) -> Any:
    """Return some territories as a polygon. Those at the grid's edge go on past `extent`."""
    from contourpy import FillType, contour_generator

    inside, grid = territories.mask(labels)
    far = np.ptp(np.vstack([extent, grid.corners]), axis=0).max()
    x, y = (
        grid.origin[axis] + grid.spacing[axis] * np.arange(grid.shape[1 - axis]) for axis in (0, 1)
    )
    x, y = (np.concatenate([[at[0] - far], at, [at[-1] + far]]) for at in (x, y))
    contours = contour_generator(
        x, y, np.pad(inside, 1, "edge").astype(float), fill_type=FillType.OuterOffset
    )
    filled: Any = contours.filled(0.5, 2)
    outlines, offsets = filled
    rings = (
        np.split(points, starts[1:-1]) for points, starts in zip(outlines, offsets, strict=True)
    )
    return shapely.union_all(
        mended(np.array([shapely.Polygon(own[0], own[1:]) for own in rings], object))
    )


def rasterize(region: Any, grid: Grid) -> Array:
    """Return which pixel centres of a grid lie in a region of that grid's world."""
    inside = np.zeros(grid.shape, bool)
    for part in shapely.get_parts(region):
        window = grid.window(np.reshape(part.bounds, (2, 2)), 1)
        shapely.prepare(part)
        covered = shapely.intersects_xy(part, *grid.crop(window).points().T)
        inside[window] |= covered.reshape(inside[window].shape)
    return inside
