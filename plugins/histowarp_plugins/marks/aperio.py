"""The XML of Aperio's ImageScope."""

import copy
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement

import attrs
import numpy as np

from histowarp.plugin import AnnotationFormat, Annotations, Counting, component
from histowarp_plugins.marks import _outlines, _xml
from histowarp_plugins.marks._outlines import Entry
from histowarp_plugins.marks._whole import gathering

_FREEHAND, _RECTANGLE, _ELLIPSE, _ARROW, _RULER, _POINT = "012345"
_STALE = "Length", "Area", "LengthMicrons", "AreaMicrons"
_GREEN = 0, 255, 0
_HEAD = re.compile(rb"<Annotations(\s[^>]*MicronsPerPixel|[^>]*>\s*<Annotation\s[^>]*\bId=)")


@component("aperio")
class Aperio(AnnotationFormat):
    """ImageScope's XML. Layers are classes, and a negative region is a hole."""

    endings = (".xml",)
    counting = Counting(corner=True)

    def accepts(self, path: Path, head: bytes) -> bool:
        return bool(_HEAD.search(head.replace(b"\0", b"")))

    def read(self, path: Path) -> Iterator[Annotations]:
        with _xml.reading(path, "Aperio") as root:
            layers = enumerate(root.iterfind("Annotation"))
            entries = [entry for number, layer in layers for entry in _entries(layer, number)]
        for regions in root.iterfind("Annotation/Regions"):
            regions[:] = [child for child in regions if child.tag != "Region"]
        root.attrib.pop("MicronsPerPixel", None)
        yield _outlines.as_block(entries, root)

    def create(self, path: Path) -> AbstractContextManager[Callable[[Annotations], None]]:
        return gathering(partial(_write, path))


def _entries(layer: Element, number: int) -> list[Entry]:
    """An entry's `original` is its layer's number, its region, and the negative ones in it."""
    import shapely

    red, green, blue, _ = (int(layer.get("LineColor", 0xFF00)) % 2**32).to_bytes(4, "little")
    kind = layer.get("Name") or f"Layer {layer.get('Id', number + 1)}"
    entries = [
        Entry(_shape(at), kind, at.get("Text", ""), (red, green, blue), (number, at, []))
        for at in layer.iterfind("Regions/Region")
    ]
    negative = [entry for entry in entries if entry.original[1].get("NegativeROA") == "1"]
    entries = [entry for entry in entries if entry.original[1].get("NegativeROA") != "1"]
    for hole in negative:
        area = shapely.make_valid(hole.shape, method="structure")
        around = [
            n
            for n, entry in enumerate(entries)
            if entry.kind
            and shapely.intersects(entry.shape, area)
            and not area.covers(entry.shape)
            and entry.shape.area > 0 < area.area
        ]
        for n in around:
            cut = shapely.make_valid(entries[n].shape, method="structure").difference(area)
            entries[n] = attrs.evolve(entries[n], shape=cut)
            entries[n].original[2].append(hole.original[1])
        entries += (
            []
            if around
            else [attrs.evolve(hole, kind=None, name=f"{hole.name} (negative)".strip())]
        )
    return entries


def _shape(region: Element) -> Any:
    vertices, kind = _xml.coordinates(region.iterfind("Vertices/Vertex")), region.get("Type")
    if kind == _ELLIPSE and len(vertices) == 2:
        vertices = _outlines.ellipse(vertices)
    elif kind == _RECTANGLE and len(vertices) == 2:
        vertices = np.column_stack([vertices[[0, 1, 1, 0], 0], vertices[[0, 0, 1, 1], 1]])
    return _outlines.shape_of(vertices, closed=kind not in (_ARROW, _RULER))


def _write(path: Path, blocks: list[Annotations]) -> None:
    own = blocks and blocks[0].original
    root = copy.deepcopy(own[0]) if own else Element("Annotations", MicronsPerPixel="")
    layers: dict[Any, Element] = dict(enumerate(root.iterfind("Annotation")))
    for entry in _outlines.entries_of(blocks):
        new = Element("Region", Id="", Type=_FREEHAND, Text=entry.name, NegativeROA="0")
        key, region, holes = entry.original or (entry.kind, new, [])
        if key not in layers:
            layers[key] = _new_layer(root, entry)
        (regions,) = layers[key].findall("Regions")[:1]
        for part in _parts(entry.shape):
            regions.append(_drawn(region, part))
            for n, ring in enumerate(getattr(part, "interiors", ())):
                regions.append(_drawn(holes[n] if n < len(holes) else region, ring))
                regions[-1].set("NegativeROA", "1")
    for layer in layers.values():
        _give_unique_ids(layer.findall("Regions/Region"))
    _xml.write(path, root)


def _new_layer(root: Element, entry: Entry) -> Element:
    colour = int.from_bytes([part % 256 for part in entry.colour or _GREEN], "little")
    facts = {"Id": str(len(root) + 1), "Name": entry.kind or "", "LineColor": str(colour)}
    layer = SubElement(root, "Annotation", facts | {"Type": "4", "Visible": "1"})
    SubElement(layer, "Regions")
    return layer


def _parts(shape: Any) -> Iterator[Any]:
    for part in _outlines.simple_parts(shape):
        yield from getattr(part, "geoms", [part])


def _drawn(like: Element, part: Any) -> Element:
    region, vertices = copy.deepcopy(like), _outlines.vertices_of(part)
    if part.geom_type in ("Polygon", "LinearRing"):
        vertices = np.vstack([vertices, vertices[:1]])
    if len(vertices) > 1 and like.get("Type") in (_ARROW, _RULER):
        vertices = vertices[[0, -1]]
    else:
        region.set("Type", _POINT if len(vertices) == 1 else _FREEHAND)
    region.attrib = {key: value for key, value in region.attrib.items() if key not in _STALE}
    listed = _xml.emptied(region, "Vertices")
    for point in vertices.tolist():
        SubElement(listed, "Vertex", _xml.attributes(point), Z="0")
    return region


def _give_unique_ids(regions: list[Element]) -> None:
    ids = [region.get("Id", "") for region in regions]
    last, seen = max((int(own) for own in ids if own.isdecimal()), default=0), {""}
    for region, own in zip(regions, ids, strict=True):
        if own in seen:
            region.set("Id", str(last := last + 1))
        seen.add(own)
