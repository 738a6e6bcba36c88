"""What ASAP, Aperio and ImageJ share: they hold only plain outlines, lines and points."""

from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from histowarp.plugin import Array, Points
from histowarp.plugin.formats import Annotations


@attrs.frozen
class Annotation:
    """One shape, and the `original` that its own format read it from.

    `kept` marks the points that remain of a set that lost some.
    """

    shape: Any
    kind: str | None
    name: str = ""
    colour: tuple[int, int, int] | None = None
    original: Any = None
    kept: Array | None = None


def as_block(annotations: Sequence[Annotation], document: Any = None) -> Annotations:
    shapes = np.full(len(annotations), None)
    shapes[:] = [annotation.shape for annotation in annotations]
    return Annotations(
        shapes,
        tuple(annotation.kind for annotation in annotations),
        (document, [annotation.original for annotation in annotations]),
        tuple(annotation.name for annotation in annotations),
        tuple(annotation.colour for annotation in annotations),
    )


def annotations_in(blocks: Sequence[Annotations]) -> Iterator[Annotation]:
    """Yield the shapes that are to be written."""
    for block in blocks:
        for n, (shape, kind) in enumerate(zip(block.shapes, block.classes, strict=True)):
            if shape is not None and not shape.is_empty:
                name, colour = (some[n] if some else None for some in (block.names, block.colours))
                original = block.original and block.original[1][n]
                kept = block.kept.get(n)
                yield Annotation(shape, kind, name or "", colour, original, kept)  # type: ignore[arg-type]


def shape_of(vertices: Points, *, closed: bool) -> Any:
    """Return a polygon, or a line or point where there are too few vertices for one."""
    import shapely

    if not np.isfinite(vertices).all():
        raise ValueError("a coordinate is not a number")
    if len(vertices) < 2:
        return shapely.Point(vertices[0]) if len(vertices) else None
    enough = closed and len(np.unique(vertices, axis=0)) > 2
    return shapely.Polygon(vertices) if enough else shapely.LineString(vertices)


def simple_parts(shape: Any) -> Iterator[Any]:
    """Yield polygons, lines, points and sets of points."""
    if hasattr(shape, "geoms") and shape.geom_type != "MultiPoint":
        for part in shape.geoms:
            yield from simple_parts(part)
    elif not shape.is_empty:
        yield shape


def vertices_of(part: Any) -> Points:
    """Return a simple part's vertices; those of a polygon's outside, with the first one once."""
    import shapely

    if part.geom_type in ("Polygon", "LinearRing"):
        return np.asarray(shapely.get_coordinates(getattr(part, "exterior", part))[:-1])
    return np.asarray(shapely.get_coordinates(part))


def with_holes_slit(polygon: Any) -> Points:
    """Return one outline that reaches each hole along a slit of no width."""
    import shapely

    polygon = shapely.orient_polygons(polygon)
    outline = vertices_of(polygon)
    for hole in map(vertices_of, polygon.interiors):
        at = int(np.hypot(*(outline - hole[0]).T).argmin())
        outline = np.vstack([outline[: at + 1], hole, hole[:1], outline[at:]])
    return outline
