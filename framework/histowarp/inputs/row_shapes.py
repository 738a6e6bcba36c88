"""Turns the rows of a table into annotations."""

from collections.abc import Iterable, Iterator

import numpy as np
import shapely

from histowarp.values.arrays import Points, placed
from histowarp.values.marks import Annotations, Counting, PointFile

_SHAPES_IN_A_BLOCK = 20_000
"""A shape takes many times the memory of its row."""


def shapes_of_rows(blocks: Iterable[PointFile]) -> Iterator[tuple[Annotations, Counting]]:
    """Yield a point for each row, or a polygon for each outline."""
    for rows in blocks:
        classes, names = rows.labels() if rows.labels else ((), ())
        outlines, count = rows.outline_numbers(), len(rows.points)
        starts = np.arange(count) if outlines is None else np.unique(outlines, return_index=True)[1]
        stops = np.append(starts[1:], count)
        for first in range(0, len(starts), _SHAPES_IN_A_BLOCK):
            own, ends = (at[first : first + _SHAPES_IN_A_BLOCK].tolist() for at in (starts, stops))
            if outlines is None:
                points = rows.points[own]
                shapes = np.asarray(shapely.points(points))
                shapes[~placed(points)] = None
            else:
                shapes = np.full(len(own), None)
                shapes[:] = [_polygon(rows.points[a:b]) for a, b in zip(own, ends, strict=True)]
            kinds = tuple(classes[row] if classes else "" for row in own)
            called = tuple(names[row] for row in own) if names else ()
            yield Annotations(shapes, kinds, names=called), rows.counting


def _polygon(vertices: Points) -> object:
    if len(ring := vertices[placed(vertices)]) == 0:
        return None
    return shapely.polygons(ring) if len(ring) > 2 else shapely.multipoints(ring)
