"""QuPath's GeoJSON. Its origin is the first pixel's corner; ours is that pixel's centre."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from histowarp.plugin import AnnotationFormat, Annotations, InputError, component, read_text

MAX_NESTING = 64
_MAX_BYTES = 4 * 2**30
_GEOMETRY_KEYS = ("geometry", "nucleusGeometry")


@component("geojson")
class GeoJson(AnnotationFormat):
    """A FeatureCollection, a list of features, one feature or a bare geometry, as in QuPath."""

    endings = ".geojson", ".json"

    def accepts(self, path: Path, head: bytes) -> bool:
        return path.name.lower().endswith(self.endings)

    def read(self, path: Path, viewer_origin: tuple[float, float]) -> Annotations:
        import shapely

        text = read_text(path, _MAX_BYTES)
        try:
            found = list(_geometries(json.loads(text), {}, 0))
            texts = np.array([json.dumps(member) for _, member in found], object)
            shapes = shapely.from_geojson(texts, on_invalid="raise")
        except RecursionError as error:
            raise InputError(f"{path} nests deeper than the limit of {MAX_NESTING}") from error
        except (json.JSONDecodeError, shapely.errors.GEOSException, TypeError) as error:
            raise InputError(f"{path} is not valid GeoJSON: {error}") from error
        shift = np.array(viewer_origin) - 0.5
        classes = (
            None if m is owner.get("nucleusGeometry") else _class_of(owner) for owner, m in found
        )
        return Annotations(shapely.transform(shapes, lambda at: at + shift), tuple(classes), text)

    def write(
        self, path: Path, annotations: Annotations, viewer_origin: tuple[float, float]
    ) -> None:
        import shapely

        shift = 0.5 - np.array(viewer_origin)
        texts = shapely.to_geojson(annotations.moved(lambda points: points + shift).shapes)
        original = annotations.original
        document = json.loads(original) if original else _collection(annotations.classes)
        left_out = set()
        for (owner, member), text in zip(list(_geometries(document, {}, 0)), texts, strict=True):
            # QuPath would redraw an upright ellipse, and a box would be stale.
            for key in ("isEllipse", "bbox", "coordinates", "geometries"):
                member.pop(key, None)
            owner.pop("bbox", None)
            if text is None:
                left_out.add(id(member))
            else:
                member.update(json.loads(text))
        kept = _without(document, left_out) if left_out else [document]
        document = kept[0] if len(kept) == 1 else {"type": "FeatureCollection", "features": kept}
        if isinstance(document, dict):
            document.pop("bbox", None)
        path.write_text(json.dumps(document, ensure_ascii=False, separators=(",", ":")), "utf-8")


def _collection(classes: tuple[str | None, ...]) -> dict[str, Any]:
    def feature(name: str | None) -> dict[str, Any]:
        classification = {"classification": {"name": name}} if name else {}
        properties = {"objectType": "annotation", **classification}
        return {"type": "Feature", "geometry": {}, "properties": properties}

    return {"type": "FeatureCollection", "features": [feature(name) for name in classes]}


def _without(node: Any, members: set[int]) -> list[Any]:
    """Return what stands in a node's place: itself, or its children if its geometry is gone."""
    if isinstance(node, list):
        return [[kept for item in node for kept in _without(item, members)]]
    if "features" in node:
        return [node | {"features": _without(node["features"], members)[0]}]
    children, gone = [], id(node) in members
    for holder in _holders(node):
        gone |= id(holder.get("geometry")) in members
        if id(holder.get("nucleusGeometry")) in members:
            del holder["nucleusGeometry"]
        if holder.get("childObjects"):
            holder["childObjects"] = _without(holder["childObjects"], members)[0]
            children += holder["childObjects"]
    return children if gone else [node]


def _holders(feature: dict[str, Any]) -> list[dict[str, Any]]:
    properties = feature.get("properties")
    return [feature, properties] if isinstance(properties, dict) else [feature]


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
        for holder in _holders(node):
            yield from (
                (node, holder[k]) for k in _GEOMETRY_KEYS if isinstance(holder.get(k), dict)
            )
            yield from _geometries(holder.get("childObjects") or [], owner, depth + 1)
    else:
        raise TypeError("an object in it has no `features`, `geometry` or `coordinates`")


def _class_of(feature: dict[str, Any]) -> str:
    given = (feature.get("properties") or {}).get("classification")
    if isinstance(given, dict):
        given = given.get("name") or ": ".join(given.get("names", ()))
    return str(given or "Unclassified")
