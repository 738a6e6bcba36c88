"""Shapes carried through a transform, and drawn on a grid."""

from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np
import shapely

from histowarp.numerics.piecewise import NO_ROUTE, Piecewise, around_pieces, branches
from histowarp.numerics.territories import Territories
from histowarp.values.arrays import Array, Points, placed
from histowarp.values.errors import InputError
from histowarp.values.grid import Grid
from histowarp.values.marks import DECIMALS, Annotations, mended, united
from histowarp.values.transform import Transform

MAX_VERTICES = 20_000_000
"""For one block of a file."""


def carried(annotations: Annotations, transform: Transform) -> tuple[Annotations, Annotations]:
    """Return the shapes that a transform carries, and, as they were, those that it cannot.

    Edges that may bend gain vertices. A shape that spans a tear is cut there, and so is a margin of
    glass that would land on another piece. Each result has None in place of the other's shapes,
    and both have a shape that is only partly without a place.
    """
    given = annotations.shapes
    pointwise = (shapely.get_dimensions(given) == 0) & (around_pieces(transform) is not None)
    shapes, lost = _carried(np.where(pointwise, None, given), transform)  # type: ignore[call-overload]
    shapes, rows = _rounded(shapes), np.flatnonzero(pointwise)
    shapes[rows], kept = _carried_points(given[rows], transform)
    lost[rows[list(kept)]] = True
    moved = attrs.evolve(
        annotations, shapes=shapes, kept={int(rows[n]): own for n, own in kept.items()}
    )
    return moved, attrs.evolve(annotations, shapes=np.where(lost, given, None))  # type: ignore[call-overload]


def carried_whole(points: Points, outlines: Array, transform: Transform) -> Points:
    """Carry vertices, each by the piece that holds most of its outline, so that none is stretched.

    `outlines` (n,) numbers them from 0. An outline that is mostly without a place becomes NaN.
    """
    found, result = list(branches(transform, points)), np.full(points.shape, np.nan)
    count = outlines.max() + 1
    unplaced = np.bincount(outlines, placed(points), count)
    most, chosen = np.zeros(count), np.full(count, NO_ROUTE)
    for number, branch in enumerate(found):
        votes = np.bincount(outlines[branch.rows], minlength=count)
        chosen[votes > most] = number
        most, unplaced = np.maximum(most, votes), unplaced - votes
    chosen[unplaced > most] = NO_ROUTE
    for number, branch in enumerate(found):
        rows = (chosen[outlines] == number) & placed(points)
        result[rows] = branch.transform(points[rows])
    return result


def _carried_points(shapes: Array, transform: Transform) -> tuple[Array, dict[int, Array]]:
    """Sets of points keep their order. Also return which points remain of each that lost some."""
    if len(shapes) == 0:
        return shapes, {}
    points, owners = shapely.get_coordinates(shapes, return_index=True)
    points = transform(points).round(DECIMALS)
    result, kept = shapely.set_coordinates(shapes.copy(), points), {}
    for number in np.unique(owners[~placed(points)]).tolist():
        own = points[slice(*np.searchsorted(owners, [number, number + 1]))]
        kept[number] = placed(own)
        result[number] = shapely.multipoints(own[kept[number]]) if kept[number].any() else None
    return result, kept


def _carried(shapes: Array, transform: Transform) -> tuple[Array, Array]:
    if (found := around_pieces(transform)) is None:
        return _smoothly(shapes, transform), np.zeros(len(shapes), bool)
    before, pieces, after = found
    inner = mended(_smoothly(shapes, before))
    result, lost = np.full(len(shapes), None), np.zeros(len(shapes), bool)
    parts: dict[int, list[Any]] = {}
    for number, rows, cut in _by_route(inner, pieces):
        if number == NO_ROUTE:
            lost[rows] = True
            continue
        moved, gone = _carried(_along_route(cut, pieces, number), after)
        lost[rows] |= gone
        for row, shape in zip(rows.tolist(), moved, strict=True):
            if _exists(shape):
                parts.setdefault(row, []).append(shape)
    for row, own in parts.items():
        result[row] = own[0] if len(own) == 1 else united(mended(np.array(own, object)))
    return result, lost | (_exists(shapes) & ~_exists(result))


def _along_route(shapes: Array, pieces: Piecewise, number: int) -> Array:
    """Carry shapes by one route, and keep what lands on its own territories, as `warp` does."""
    moved = mended(_smoothly(shapes, pieces.routes[number].transform))
    labels = np.array(list(pieces.target.windows))
    own = tuple(labels[pieces.owns(number, labels)].tolist())
    return _within(moved, _polygon(pieces.target, own, shapely.total_bounds(moved).reshape(2, 2)))


def _rounded(shapes: Array) -> Array:
    """Return valid shapes with few decimals.

    A shape keeps more if rounding would make its edges cross. That happens to a slide's outline on
    a far coarser image, and mending each crossing would lose detail and take minutes.
    """
    result = shapely.transform(shapes, lambda at: at.round(DECIMALS))
    broken = _exists(result) & ~shapely.is_valid(result)
    result[broken] = mended(shapes[broken])
    return np.asarray(result)


def _exists(shapes: Any) -> Any:
    return ~(shapely.is_missing(shapes) | shapely.is_empty(shapes))


def _smoothly(shapes: Array, transform: Transform) -> Array:
    lengths, longest = np.nan_to_num(shapely.length(shapes)), transform.detail
    if lengths.sum() / longest > MAX_VERTICES:
        raise InputError(f"the outlines need more than the limit of {MAX_VERTICES:,} vertices")
    dense, long = shapes.copy(), np.flatnonzero(lengths > longest)
    points, owners = shapely.get_coordinates(shapes[long], return_index=True)
    long = long[np.unique(owners[1:][np.hypot(*np.diff(points, axis=0).T) > longest])]
    dense[long] = shapely.segmentize(shapes[long], longest)
    return np.asarray(shapely.transform(dense, lambda at: transform(at).round(9)))


def _by_route(shapes: Array, pieces: Piecewise) -> Iterator[tuple[int, Array, Array]]:
    """Yield a route's number, the rows of the shapes that take it, and their parts that do."""
    present = np.flatnonzero(_exists(shapes))
    if len(present) == 0:
        return
    extent = shapely.total_bounds(shapes).reshape(2, 2)
    tree = shapely.STRtree(shapes[present])
    for number in np.unique(pieces.route_of[list(pieces.source.windows)]).tolist():
        labels = tuple(label for label in pieces.source.windows if pieces.route_of[label] == number)
        region = _polygon(pieces.source, labels, extent)
        rows = present[tree.query(region, "intersects")]
        cut = _within(shapes[rows], region)
        if (kept := _exists(cut)).any():
            yield number, rows[kept], cut[kept]


def _within(shapes: Array, region: Any) -> Array:
    """Cut valid shapes to a region."""
    shapely.prepare(region)
    cut, spanning = shapes.copy(), ~shapely.covers(region, shapes)
    cut[spanning] = [_part_in(shape, region) for shape in shapes[spanning]]
    return cut


def _part_in(shape: Any, region: Any) -> Any:
    """Leave out where a shape only touches the region, as a polygon may along a line."""
    parts = shapely.get_parts(shapely.intersection(shape, region))
    if shape.geom_type != "GeometryCollection":
        parts = parts[shapely.get_dimensions(parts) == shapely.get_dimensions(shape)]
    return united(parts)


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


def region_of(mask: Array, grid: Grid) -> Any:
    """Return the region of the grid's world where a mask of booleans is true."""
    return _polygon(Territories(grid, mask.astype(np.uint8)), (1,), grid.corners)


def rasterize(region: Any, grid: Grid) -> Array:
    """Return which pixel centres of a grid lie in a region of that grid's world."""
    inside = np.zeros(grid.shape, bool)
    for part in shapely.get_parts(region):
        window = grid.window(np.reshape(part.bounds, (2, 2)), 1)
        shapely.prepare(part)
        covered = shapely.intersects_xy(part, *grid.crop(window).points().T)
        inside[window] |= covered.reshape(inside[window].shape)
    return inside
