"""What users mark on an image: rows of points, and shapes."""

from collections.abc import Callable, Mapping
from functools import partial, reduce
from pathlib import Path
from typing import Any, Literal, NamedTuple

import attrs
import numpy as np
from numpy.typing import ArrayLike

from histowarp.values.arrays import Array, Points, as_points
from histowarp.values.transform import Affine

DECIMALS = 3
_MANY_VERTICES = 10_000
_SLIVER = 0.05
"""Half the width, in pixels, that is left of a polygon which a fold has flattened."""


@attrs.frozen(kw_only=True)
class Counting:
    """A file's unit and origin. By default it counts pixels, with centres at whole numbers.

    The `unit` "fiji" is the one that Fiji shows the image in. "itk" is the physical space that
    ITK gives the image's file. `--point-units` replaces a unit that is not `stated` in the file.
    `corner` puts (0, 0) at the first pixel's top left corner. `bounds` counts from where a slide's
    scanned area begins, as QuPath does, and is None if the file does not show whether it does.

    Some programs relate their tables to their images in a third file. `on_image` takes an image's
    path, and returns the map from the coordinates to its pixels, or None for any other image.
    """

    unit: Literal["px", "um", "fiji", "itk"] = "px"
    stated: bool = False
    corner: bool = False
    bounds: bool | None = False
    on_image: Callable[[Path], Affine | None] | None = None


class ColumnPair(NamedTuple):
    """The `points` (n, 2) in a table's x and y columns of these `names`."""

    names: tuple[str, str]
    points: Points
    counting: Counting


@attrs.frozen(eq=False)
class PointFile:
    """Some rows of a file. `points` are (n, 2) as it has them, and NaN for a row without a place.

    `groups` names each row's group, such as "fiducial", if there are any. `paired` (n,) marks the
    rows that count as landmarks. `original` is whatever the format needs to write the rest of the
    rows again. `rewritten` is the counting in which they are written, if that differs from theirs.
    `added` are more numbers (n,) to write, by their column's name. `labels` returns the rows'
    classes and names, either of which may be empty, for when they become annotations.

    With `outlines`, the successive rows of one name are a polygon's vertices, and a block holds
    whole polygons. `parts` tells apart polygons that share a name, as a cell's nuclei do.

    `more` are the rows' further pairs of coordinates, which are carried too. If they were `guessed`
    from the header, each must roughly agree with `points`. `left` names columns that look like
    coordinates and are not carried, so that the user is told. If the table says so, `on_tissue`
    (n,) marks the rows that lie on tissue, as only some of Visium's spots do.
    """

    points: Points = attrs.field(converter=as_points)
    groups: tuple[str, ...] = ()
    paired: Array = attrs.field()
    original: Any = None
    counting: Counting = attrs.Factory(Counting)
    rewritten: Counting | None = None
    added: Mapping[str, Array] = attrs.Factory(dict)
    labels: Callable[[], tuple[tuple[str, ...], tuple[str, ...]]] | None = None
    outlines: bool = False
    parts: tuple[str, ...] = ()
    more: tuple[ColumnPair, ...] = ()
    guessed: bool = False
    left: tuple[str, ...] = ()
    on_tissue: Array | None = None

    @paired.default
    def _all_paired(self) -> Array:
        return np.ones(len(self.points), bool)

    def outline_numbers(self) -> Array | None:
        """Return which outline each row is a vertex of, counted from 0, if they are vertices."""
        names = self.labels()[1] if self.outlines and self.labels else ()
        if not names:
            return None
        keys = np.array([names, self.parts or names], object)
        return np.concatenate([[0], np.cumsum((keys[:, 1:] != keys[:, :-1]).any(axis=0))])


def _objects(shapes: ArrayLike) -> Array:
    return np.asarray(shapes, object)


@attrs.frozen(eq=False)
class Annotations:
    """Some of a file's annotations. `shapes` is an array of shapely geometries.

    A shape that is None is left out of a file. `classes` has each shape's class, or None for one
    that is part of another, as a cell's nucleus is. `original` is whatever the format needs to
    write the rest of the file again, and is None when another format read it. `names` and `colours`
    (red, green, blue) are for other formats, and may be left empty. `pixel_size` is in µm.

    Shapes that were carried say which of them are `resized` (n,), so that a format keeps no stale
    area. If a set of points lost some, `kept` marks those that remain, by the shape's number.
    """

    shapes: Array = attrs.field(converter=_objects)
    classes: tuple[str | None, ...]
    original: Any = None
    names: tuple[str, ...] = ()
    colours: tuple[tuple[int, int, int] | None, ...] = ()
    pixel_size: float | None = None
    resized: Array | None = None
    kept: Mapping[int, Array] = attrs.Factory(dict)

    @property
    def points(self) -> Points:
        """Every vertex, as (n, 2)."""
        import shapely

        return np.asarray(shapely.get_coordinates(self.shapes))

    def moved(self, function: Callable[[Points], Points]) -> "Annotations":
        """Map every vertex, to a thousandth of a pixel. Polygons stay valid."""
        import shapely

        shapes = shapely.transform(self.shapes, lambda at: np.round(function(at), DECIMALS))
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
    repaired = partial(shapely.make_valid, method="structure", keep_collapsed=False)
    large = broken & (shapely.get_num_coordinates(shapes) > _MANY_VERTICES)
    valid[broken & ~large] = repaired(shapes[broken & ~large])
    for row in np.flatnonzero(large):
        valid[row] = united(repaired(shapely.get_parts(shapes[row])))
    flat = broken & shapely.is_empty(valid)
    valid[flat] = shapely.buffer(shapely.convex_hull(shapes[flat]), _SLIVER, quad_segs=1)
    return valid


def united(shapes: Array) -> Any:
    """Return the union of valid shapes, with the largest joined last.

    GEOS unites their parts in a balanced tree, and goes over a large one again at every level.
    """
    import shapely

    if len(shapes) == 1:
        return shapes[0]
    parts = shapely.get_parts(shapes)
    all_polygons = len(parts) and (shapely.get_type_id(parts) == shapely.GeometryType.POLYGON).all()
    if all_polygons and (together := shapely.multipolygons(parts)).is_valid:
        return together
    counts = shapely.get_num_coordinates(shapes)
    large = counts > max(_MANY_VERTICES, counts.sum() / 8)
    small = [] if large.all() and large.any() else [shapely.union_all(shapes[~large])]
    return reduce(shapely.union, [*small, *shapes[large]])
