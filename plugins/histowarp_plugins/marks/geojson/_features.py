"""Takes the geometries out of features, and puts others in their places.

All else is kept as a JSON template with a placeholder for each geometry, so that members which
histowarp does not know pass through unchanged.
"""

import json
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from histowarp.plugin import Array, InputError
from histowarp.plugin.formats import Annotations, new_text, open_text
from histowarp_plugins.marks.geojson._geometry import shapes_of, texts_of
from histowarp_plugins.marks.geojson._measurements import resolve_tags, tag_measurements
from histowarp_plugins.marks.geojson._stream import Envelope, FeatureStream

MAX_NESTING = 64
_BLOCK = 2 * 2**20
_NEW_AT_ONCE = 20_000
_GEOMETRY_KEYS = ("geometry", "nucleusGeometry")
_PLACEHOLDER = uuid.uuid4().hex
"""The key that stands for a geometry's type and coordinates, and holds its number in the block."""
_PLACEHOLDERS = re.compile(f'"{_PLACEHOLDER}":(\\d+)')
_dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def read_features(path: Path) -> Iterator[Annotations]:
    with open_text(path) as file:
        stream, features, end = FeatureStream(file, path), [], _BLOCK
        try:
            for feature in stream:
                features.append(feature)
                if stream.characters > end:
                    yield _block(features, stream.envelope)
                    features, end = [], stream.characters + _BLOCK
            yield _block(features, stream.envelope)
        except InputError:
            raise
        except RecursionError as error:
            raise InputError(f"{path} nests deeper than the limit of {MAX_NESTING}") from error
        except (ValueError, TypeError, AttributeError, shapely.errors.GEOSException) as error:
            raise InputError(f"{path} is not valid GeoJSON: {error}") from error


def _block(features: list[Any], envelope: Envelope) -> Annotations:
    found = list(_geometries(features, {}, 0))
    shapes = shapes_of([member for _, member in found])
    classes, names, colours = [], [], []
    for number, (owner, member) in enumerate(found):
        # QuPath would redraw an upright ellipse, and a box would be stale.
        stale = ("type", "coordinates", "geometries", "isEllipse", "bbox")
        others = {key: value for key, value in member.items() if key not in stale}
        member.clear()
        member.update({_PLACEHOLDER: number}, **others)
        owner.pop("bbox", None)
        properties = owner.get("properties") or {}
        kind, colour = _class_of(properties)
        classes.append(None if member is owner.get("nucleusGeometry") else kind)
        names.append("" if properties.get("name") is None else str(properties["name"]))
        tag_measurements(properties, number)
        colours.append(colour)
    original = envelope, _dumps(features)
    return Annotations(shapes, tuple(classes), original, tuple(names), tuple(colours))


def _class_of(properties: dict[str, Any]) -> tuple[str, tuple[int, int, int] | None]:
    given, colour = properties.get("classification"), properties.get("color")
    if isinstance(given, dict):
        colour = colour or given.get("color")
        given = given.get("name") or ": ".join(given.get("names") or ())
    known = isinstance(colour, list) and [type(part) for part in colour] == [int] * 3
    return str(given or "Unclassified"), tuple(colour) if known else None  # type: ignore[arg-type]


@contextmanager
def new_features(path: Path) -> Iterator[Callable[[Annotations], None]]:
    envelope, written = Envelope(members={"type": "FeatureCollection"}), None

    def add(block: Annotations) -> None:
        nonlocal envelope
        if block.original:
            envelope, template = block.original
            write(resolve_tags(template, block.resized), block.shapes)
            return
        present = np.flatnonzero(~shapely.is_missing(block.shapes)).tolist()
        for first in range(0, len(present), _NEW_AT_ONCE):
            rows = present[first : first + _NEW_AT_ONCE]
            write(_dumps(_new_features(block, rows)), block.shapes[rows])

    def write(template: str, shapes: Array) -> None:
        nonlocal envelope, written
        texts = texts_of(shapes)
        if left_out := {number for number, text in enumerate(texts) if text is None}:
            features = _without(json.loads(template), left_out)[0]
            template = _dumps(features)
            if envelope.kind == "single" and len(features) != 1:
                envelope = Envelope()
        body = _PLACEHOLDERS.sub(lambda slot: texts[int(slot[1])] or "", template[1:-1])
        file.write((_opening(envelope) if written is None else "," * bool(written and body)) + body)
        written = bool(written or body)

    with new_text(path, ".geojson") as file:
        yield add
        file.write((_opening(envelope) if written is None else "") + _closing(envelope))


def _opening(envelope: Envelope) -> str:
    openings = {"collection": '{"type":"FeatureCollection","features":[', "list": "[", "single": ""}
    return openings[envelope.kind]


def _closing(envelope: Envelope) -> str:
    if envelope.kind != "collection":
        return "]" if envelope.kind == "list" else ""
    others = {k: value for k, value in envelope.members.items() if k not in ("type", "bbox")}
    return "]" + "," * bool(others) + _dumps(others)[1:]


def _new_features(block: Annotations, rows: list[int]) -> list[dict[str, Any]]:
    def feature(slot: int, number: int) -> dict[str, Any]:
        kind = block.classes[number]
        colour = {"color": c} if block.colours and (c := block.colours[number]) else {}
        name = {"name": block.names[number]} if block.names and block.names[number] else {}
        classed = kind and kind != "Unclassified"
        shown = {"classification": {"name": kind, **colour}} if classed else colour
        properties = {"objectType": "annotation", **name, **shown}
        return {"type": "Feature", "geometry": {_PLACEHOLDER: slot}, "properties": properties}

    return [feature(*entry) for entry in enumerate(rows)]


def _without(node: Any, members: set[int]) -> list[Any]:
    """Return what stands in a node's place: itself, or its children if its geometry is gone."""
    if isinstance(node, list):
        return [[kept for item in node for kept in _without(item, members)]]
    if "features" in node:
        return [node | {"features": _without(node["features"], members)[0]}]
    children, gone = [], node.get(_PLACEHOLDER) in members
    for holder in _holders(node):
        gone |= (holder.get("geometry") or {}).get(_PLACEHOLDER) in members
        if (holder.get("nucleusGeometry") or {}).get(_PLACEHOLDER) in members:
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
