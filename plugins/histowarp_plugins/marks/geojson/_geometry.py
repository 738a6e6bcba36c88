"""GeoJSON's geometries as shapely's and back. Polygons, which cells are, convert in bulk."""

import json
from itertools import chain, pairwise
from typing import Any

import msgspec
import numpy as np
import shapely

from histowarp.plugin import Array


def shapes_of(members: list[dict[str, Any]]) -> Array:
    shapes = np.full(len(members), None)
    bulk = np.array([_is_flat_polygon(member) for member in members], bool)
    if bulk.any():
        shapes[bulk] = _polygons(
            [m["coordinates"] for m, on in zip(members, bulk, strict=True) if on]
        )
    others = [json.dumps(member) for member, on in zip(members, bulk, strict=True) if not on]
    shapes[~bulk] = shapely.from_geojson(np.array(others, object), on_invalid="raise")
    return shapes


def texts_of(shapes: Array) -> list[str | None]:
    """Return each geometry's JSON without its braces, or None for a missing one."""
    texts = np.full(len(shapes), None)
    bulk = (shapely.get_type_id(shapes) == shapely.GeometryType.POLYGON) & ~shapely.is_empty(shapes)
    texts[~bulk] = [text and text[1:-1] for text in shapely.to_geojson(shapes[~bulk])]
    if bulk.any():
        _, points, (ring_starts, starts) = shapely.to_ragged_array(shapes[bulk], include_z=False)
        rings = [points[start:stop] for start, stop in pairwise(ring_starts.tolist())]
        texts[bulk] = [
            '"type":"Polygon","coordinates":'
            + msgspec.json.encode([ring.tolist() for ring in rings[start:stop]]).decode()
            for start, stop in pairwise(starts.tolist())
        ]
    return list(texts)


def _is_flat_polygon(member: dict[str, Any]) -> bool:
    rings = (member.get("coordinates") or []) if member.get("type") == "Polygon" else []
    return bool(rings) and all(len(ring) > 3 and len(ring[0]) == 2 for ring in rings)


def _polygons(polygons: list[list[Any]]) -> Any:
    rings = list(chain.from_iterable(polygons))
    starts, ring_starts = (np.cumsum([0, *map(len, some)]) for some in (polygons, rings))
    numbers = np.fromiter(chain.from_iterable(chain.from_iterable(rings)), float)
    if len(numbers) != 2 * ring_starts[-1] or not np.isfinite(numbers).all():
        raise ValueError("a polygon's vertex is not two numbers")
    kind = shapely.GeometryType.POLYGON
    return shapely.from_ragged_array(kind, numbers.reshape(-1, 2), (ring_starts, starts))
