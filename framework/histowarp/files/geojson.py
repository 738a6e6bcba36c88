"""QuPath's GeoJSON. Its origin is the first pixel's corner; ours is that pixel's centre."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import shapely

from histowarp.files.text import read_text
from histowarp.values.arrays import Array, Points
from histowarp.values.errors import InputError
from histowarp.values.grid import Grid

MAX_NESTING = 64
MAX_VERTICES = 200_000_000
_MAX_BYTES = 4 * 2**30
_GEOMETRY_KEYS = ("geometry", "nucleusGeometry")
_POLYGONS = (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON)


@attrs.frozen(eq=False)
class Annotations:
    """A document, and each of its geometries as a shape in pixels of the whole image.

    `owners[i]` is the feature that `members[i]`, and so `shapes[i]`, belongs to.
    """

    document: Any
    owners: list[dict[str, Any]]
    members: list[dict[str, Any]]
    shapes: Array

    @property
    def points(self) -> Points:
        return np.asarray(shapely.get_coordinates(self.shapes))

    def mapped(self, function: Callable[[Points], Points], longest_edge: float) -> "Annotations":
        """Carry every vertex, with more of them along edges that may bend. Polygons stay valid."""
        if shapely.length(self.shapes).sum() / longest_edge > MAX_VERTICES:
            raise InputError(f"the outlines need more than the limit of {MAX_VERTICES:,} vertices")
        shapes = self.shapes.copy()
        long = shapely.length(shapes) > longest_edge
        shapes[long] = shapely.segmentize(shapes[long], longest_edge)
        shapes = shapely.transform(shapes, lambda points: np.round(function(points), 3))
        return attrs.evolve(self, shapes=_valid(shapes))

    def render(self, viewer_origin: tuple[float, float]) -> str:
        """Return the document's text with these shapes. It updates the document in place."""
        shift = 0.5 - np.array(viewer_origin)
        shapes = _valid(shapely.transform(self.shapes, lambda points: np.round(points + shift, 3)))
        for member, text in zip(self.members, shapely.to_geojson(shapes), strict=True):
            # QuPath would redraw an upright ellipse, and a box would be stale.
            for key in ("isEllipse", "bbox", "coordinates", "geometries"):
                member.pop(key, None)
            member.update(json.loads(text))
        for holder in (*self.owners, self.document):
            if isinstance(holder, dict):
                holder.pop("bbox", None)
        return json.dumps(self.document, ensure_ascii=False, separators=(",", ":"))

    def regions(self) -> dict[str, Any]:
        """Return the area that each class covers."""
        by_class: dict[str, list[Any]] = {}
        for owner, member, shape in zip(
            self.owners, self.members, _valid(self.shapes), strict=True
        ):
            if member is not owner.get("nucleusGeometry") and shape.area > 0:
                by_class.setdefault(_class_of(owner), []).append(shape)
        return {name: shapely.union_all(shapes) for name, shapes in by_class.items()}


def read_annotations(path: Path, viewer_origin: tuple[float, float] = (0, 0)) -> Annotations:
    """Read a FeatureCollection, a list of features, one feature or a bare geometry."""
    try:
        document = json.loads(read_text(path, _MAX_BYTES))
        found = list(_geometries(document, {}, 0))
        texts = np.array([json.dumps(member) for _, member in found], object)
        shapes = shapely.from_geojson(texts, on_invalid="raise")
    except RecursionError as error:
        raise InputError(f"{path} nests deeper than the limit of {MAX_NESTING}") from error
    except (json.JSONDecodeError, shapely.errors.GEOSException, TypeError) as error:
        raise InputError(f"{path} is not valid GeoJSON: {error}") from error
    shapes = shapely.transform(shapes, lambda points: points + (np.array(viewer_origin) - 0.5))
    return Annotations(document, [o for o, _ in found], [m for _, m in found], shapes)


def rasterize(region: Any, grid: Grid) -> Array:
    """Return which pixel centres of a grid lie in a region of that grid's world."""
    inside = np.zeros(grid.shape, bool)
    for part in shapely.get_parts(region):
        window = grid.window(np.reshape(part.bounds, (2, 2)), 1)
        shapely.prepare(part)
        covered = shapely.intersects_xy(part, *grid.crop(window).points().T)
        inside[window] |= covered.reshape(inside[window].shape)
    return inside


def _geometries(
    node: Any, owner: dict[str, Any], depth: int
) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    if depth > MAX_NESTING:
        raise RecursionError
    if isinstance(node, list):
        for item in node:
            yield from _geometries(item, owner, depth + isinstance(item, list))
    elif not isinstance(node, dict):
        raise TypeError(f"a feature must be an object, not {str(node)[:40]!r}")
    elif "features" in node:
        yield from _geometries(node["features"], owner, depth + 1)
    elif "coordinates" in node or "geometries" in node:
        yield owner, node
    elif "geometry" in node:
        properties = node.get("properties")
        for holder in (node, properties) if isinstance(properties, dict) else (node,):
            yield from (
                (node, holder[k]) for k in _GEOMETRY_KEYS if isinstance(holder.get(k), dict)
            )
            yield from _geometries(holder.get("childObjects") or [], owner, depth + 1)
    else:
        raise TypeError("an object in it has no `features`, `geometry` or `coordinates`")


def _valid(shapes: Array) -> Array:
    broken = np.isin(shapely.get_type_id(shapes), _POLYGONS) & ~shapely.is_valid(shapes)
    mended = shapes.copy()
    mended[broken] = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
    # A polygon that a fold has flattened keeps a sliver, so that its feature is not lost.
    flat = broken & shapely.is_empty(mended)
    mended[flat] = shapely.buffer(shapely.convex_hull(shapes[flat]), 0.05, quad_segs=1)
    return mended


def _class_of(feature: dict[str, Any]) -> str:
    given = (feature.get("properties") or {}).get("classification")
    if isinstance(given, dict):
        given = given.get("name") or ": ".join(given.get("names", ()))
    return str(given or "Unclassified")
