"""Turns the rows of a table into annotations."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np
import shapely

from histowarp.values.arrays import placed
from histowarp.values.marks import Annotations, Counting, PointFile


def shapes_of_rows(blocks: Iterable[PointFile]) -> Iterator[tuple[Annotations, Counting]]:
    """Yield a point for each row, or a polygon for each outline."""
    held: list[tuple[str, str, list[float]]] = []
    for rows in blocks:
        classes, names = rows.labels() if rows.labels else ((), ())
        classes = classes or ("",) * len(rows.points)
        if rows.outlines and names:
            held += zip(names, classes, rows.points.tolist(), strict=True)
            *whole, held = (list(own) for _, own in groupby(held, lambda row: row[0]))
            yield _polygons(whole), rows.counting  # The last may go on in the next block.
        else:
            shapes = np.where(placed(rows.points), shapely.points(rows.points), None)
            yield Annotations(shapes, classes, names=names), rows.counting
    if held:
        yield _polygons([held]), rows.counting


def _polygons(outlines: list[list[tuple[str, str, list[float]]]]) -> Annotations:
    shapes = np.full(len(outlines), None)
    for number, rows in enumerate(outlines):
        ring = np.array([point for *_, point in rows])
        if len(ring := ring[placed(ring)]):
            shapes[number] = shapely.polygons(ring) if len(ring) > 2 else shapely.multipoints(ring)
    names, classes = tuple(rows[0][0] for rows in outlines), tuple(rows[0][1] for rows in outlines)
    return Annotations(shapes, classes, names=names)
