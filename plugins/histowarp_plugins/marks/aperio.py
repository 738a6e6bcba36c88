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

from histowarp.plugin import Points, component
from histowarp.plugin.formats import AnnotationFormat, Annotations, Counting
from histowarp_plugins.marks import _curves, _outlines, _xml
from histowarp_plugins.marks._outlines import Annotation
from histowarp_plugins.marks._whole import gathering

_FREEHAND, _RECTANGLE, _ELLIPSE, _ARROW, _RULER, _POINT = "012345"
_STALE = "Length", "Area", "LengthMicrons", "AreaMicrons"
_GREEN = 0, 255, 0
_PIXEL_SIZE = "MicronsPerPixel"
_VERTEX = '<Vertex X="{x}" Y="{y}" Z="0" />'
_HEAD = re.compile(rb"<Annotations(\s[^>]*MicronsPerPixel|[^>]*>\s*<Annotation\s[^>]*\bId=)")


@component("aperio")
class Aperio(AnnotationFormat):
    """ImageScope's XML. Layers are classes, and a negative region is a hole."""

    endings = (".xml",)
    counting = Counting(corner=True)

    def accepts(self, path: Path, head: bytes) -> bool:
        return bool(_HEAD.search(head.replace(b"\0", b"")))

    def read(self, path: Path) -> Iterator[Annotations]:
        with _xml.reading(path, "Aperio", "Vertex") as document:
            root = document.root
            layers = enumerate(root.iterfind("Annotation"))
            annotations = [
                annotation for n, layer in layers for annotation in _annotations(document, layer, n)
            ]
        for regions in root.iterfind("Annotation/Regions"):
            regions[:] = [child for child in regions if child.tag != "Region"]
        stated = root.attrib.pop(_PIXEL_SIZE, "").replace(",", ".")
        size = float(stated) if re.fullmatch(r"\d{0,9}\.?\d+", stated) else None
        yield attrs.evolve(_outlines.as_block(annotations, root), pixel_size=size or None)

    def create(self, path: Path) -> AbstractContextManager[Callable[[Annotations], None]]:
        return gathering(partial(_write, path))


def _annotations(document: _xml.Document, layer: Element, number: int) -> list[Annotation]:
    """Each one's `original` is its layer's number, its region, and the negative regions in it."""
    red, green, blue, _ = (int(layer.get("LineColor", 0xFF00)) % 2**32).to_bytes(4, "little")
    kind = layer.get("Name") or f"Layer {layer.get('Id', number + 1)}"
    drawn: list[Annotation] = []
    holes: list[Annotation] = []
    for region in layer.iterfind("Regions/Region"):
        shape = _shape(region.get("Type"), document.vertices_in(region.find("Vertices")))
        annotation = Annotation(
            shape, kind, region.get("Text", ""), (red, green, blue), (number, region, [])
        )
        (holes if region.get("NegativeROA") == "1" else drawn).append(annotation)
    return _without_holes(drawn, holes) if holes else drawn


def _without_holes(annotations: list[Annotation], holes: list[Annotation]) -> list[Annotation]:
    """Cut negative regions out of those around them. One that cuts nothing stays, with no class."""
    import shapely

    tree = shapely.STRtree([annotation.shape for annotation in annotations])
    for hole in holes:
        area = shapely.make_valid(hole.shape, method="structure")
        around = [
            n
            for n in tree.query(area, "intersects").tolist()
            if not area.covers(annotations[n].shape) and annotations[n].shape.area > 0 < area.area
        ]
        for n in around:
            cut = shapely.make_valid(annotations[n].shape, method="structure").difference(area)
            annotations[n] = attrs.evolve(annotations[n], shape=cut)
            annotations[n].original[2].append(hole.original[1])
        if not around:
            annotations.append(
                attrs.evolve(hole, kind=None, name=f"{hole.name} (negative)".strip())
            )
    return annotations


def _shape(kind: str | None, vertices: Points) -> Any:
    """ImageScope repeats the first vertex of a closed outline. Any other stroke is open."""
    if kind == _ELLIPSE and len(vertices) == 2:
        vertices = _curves.ellipse(vertices)
    elif kind == _RECTANGLE and len(vertices) == 2:
        vertices = np.column_stack([vertices[[0, 1, 1, 0], 0], vertices[[0, 0, 1, 1], 1]])
    returns = kind not in (_ARROW, _RULER) and np.array_equal(vertices[:1], vertices[-1:])
    return _outlines.shape_of(vertices, closed=returns or kind in (_RECTANGLE, _ELLIPSE))


def _write(path: Path, blocks: list[Annotations]) -> None:
    own = blocks and blocks[0].original
    root = copy.deepcopy(own[0]) if own else Element("Annotations")
    layers: dict[Any, Element] = dict(enumerate(root.iterfind("Annotation")))
    vertices = {}

    def draw(layer: Element, like: Element, part: Any) -> Element:
        region, points = _drawn(like, part)
        layer.findall("Regions")[0].append(region)
        vertices[_xml.emptied(region, "Vertices")] = points
        return region

    for annotation in _outlines.annotations_in(blocks):
        new = Element("Region", Id="", Type=_FREEHAND, Text=annotation.name, NegativeROA="0")
        key, region, holes = annotation.original or (annotation.kind, new, [])
        if key not in layers:
            layers[key] = _new_layer(root, annotation)
        for part in _parts(annotation.shape):
            draw(layers[key], region, part)
            for n, ring in enumerate(getattr(part, "interiors", ())):
                hole = draw(layers[key], holes[n] if n < len(holes) else region, ring)
                hole.set("NegativeROA", "1")
    for layer in layers.values():
        _give_unique_ids(layer.findall("Regions/Region"))
    size = blocks[0].pixel_size if blocks else None
    if size or not layers:  # A file without layers is known by this attribute alone.
        root.set(_PIXEL_SIZE, f"{size:.6f}" if size else "")
    _xml.write(path, root, vertices, _VERTEX)


def _new_layer(root: Element, annotation: Annotation) -> Element:
    colour = int.from_bytes([part % 256 for part in annotation.colour or _GREEN], "little")
    facts = {"Id": str(len(root) + 1), "Name": annotation.kind or "", "LineColor": str(colour)}
    layer = SubElement(root, "Annotation", facts | {"Type": "4", "Visible": "1"})
    SubElement(layer, "Regions")
    return layer


def _parts(shape: Any) -> Iterator[Any]:
    for part in _outlines.simple_parts(shape):
        yield from getattr(part, "geoms", [part])


def _drawn(like: Element, part: Any) -> tuple[Element, Points]:
    region, vertices = copy.deepcopy(like), _outlines.vertices_of(part)
    if part.geom_type in ("Polygon", "LinearRing"):
        vertices = np.vstack([vertices, vertices[:1]])
    if len(vertices) > 1 and like.get("Type") in (_ARROW, _RULER):
        vertices = vertices[[0, -1]]
    else:
        region.set("Type", _POINT if len(vertices) == 1 else _FREEHAND)
    region.attrib = {key: value for key, value in region.attrib.items() if key not in _STALE}
    return region, vertices


def _give_unique_ids(regions: list[Element]) -> None:
    ids = [region.get("Id", "") for region in regions]
    last, seen = max((int(own) for own in ids if own.isdecimal()), default=0), {""}
    for region, own in zip(regions, ids, strict=True):
        if own in seen:
            region.set("Id", str(last := last + 1))
        seen.add(own)
