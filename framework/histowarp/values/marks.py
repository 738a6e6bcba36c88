"""What users mark on an image: rows of points, and shapes."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from histowarp.values.arrays import Array, Points, as_points

_DECIMALS = 3
_SLIVER = 0.05
"""Half the width, in pixels, that is left of a polygon which a fold has flattened."""


@attrs.frozen(eq=False)
class PointFile:
    """`points` are (n, 2) as the file has them, and NaN for a row without a place.

    `groups` names each row's group, such as "fiducial". `paired` (n,) marks the rows that count as
    landmarks. `original` is whatever the format needs to write the rest of the file again.
    """

    points: Points = attrs.field(converter=as_points)
    groups: tuple[str, ...] = attrs.field()
    paired: Array = attrs.field()
    original: Any = None

    @groups.default
    def _no_groups(self) -> tuple[str, ...]:
        return ("",) * len(self.points)

    @paired.default
    def _all_paired(self) -> Array:
        return np.ones(len(self.points), bool)


def _objects(shapes: ArrayLike) -> Array:
    return np.asarray(shapes, object)


@attrs.frozen(eq=False)
class Annotations:
    """`shapes` is an array of shapely geometries, in pixels whose centres are at whole numbers.

    A shape that is None is left out of a file. `classes` has each shape's class, or None for one
    that is part of another, as a cell's nucleus is. `original` is whatever the format needs to
    write the rest of the file again, and is None when another format read it.
    """

    shapes: Array = attrs.field(converter=_objects)
    classes: tuple[str | None, ...]
    original: Any = None

    @property
    def points(self) -> Points:
        """Every vertex, as (n, 2)."""
        import shapely

        return np.asarray(shapely.get_coordinates(self.shapes))

    def moved(self, function: Callable[[Points], Points]) -> "Annotations":
        """Map every vertex, to a thousandth of a pixel. Polygons stay valid."""
        import shapely

        shapes = shapely.transform(self.shapes, lambda at: np.round(function(at), _DECIMALS))
        return attrs.evolve(self, shapes=mended(shapes))

    def regions(self) -> dict[str, Any]:
        """Return the area that each class covers, as one geometry."""
        import shapely

        by_class: dict[str, list[Any]] = {}
        for name, shape in zip(self.classes, mended(self.shapes), strict=True):
            if name is not None and shape is not None and shape.area > 0:
                by_class.setdefault(name, []).append(shape)
        return {name: shapely.union_all(shapes) for name, shapes in by_class.items()}


def mended(shapes: Array) -> Array:
    """Return a copy in which every polygon is valid."""
    import shapely

    polygons = shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON
    broken = np.isin(shapely.get_type_id(shapes), polygons) & ~shapely.is_valid(shapes)
    valid = shapes.copy()
    valid[broken] = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
    flat = broken & shapely.is_empty(valid)
    valid[flat] = shapely.buffer(shapely.convex_hull(shapes[flat]), _SLIVER, quad_segs=1)
    return valid
