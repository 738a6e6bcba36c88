"""ASAP's XML."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement

from histowarp.plugin import Points, component
from histowarp.plugin.formats import AnnotationFormat, Annotations, Counting
from histowarp_plugins.marks import _outlines, _xml
from histowarp_plugins.marks._outlines import Annotation
from histowarp_plugins.marks._whole import gathering

_NO_GROUP = "None", "Unclassified", "", None
_USUAL_COLOUR = 244, 250, 88
_VERTEX = '<Coordinate Order="{order}" X="{x}" Y="{y}" />'


@component("asap")
class Asap(AnnotationFormat):
    """ASAP's XML. Groups are classes. It has no holes, so an outline reaches each by a slit."""

    endings = (".xml",)
    counting = Counting(corner=True)

    def accepts(self, path: Path, head: bytes) -> bool:
        return b"<ASAP_Annotations" in head.replace(b"\0", b"")

    def read(self, path: Path) -> Iterator[Annotations]:
        with _xml.reading(path, "ASAP", "Coordinate") as document:
            root = document.root
            groups = {at.get("Name"): _colour(at) for at in root.iterfind("AnnotationGroups/Group")}
            found = [
                _annotation(element, document.vertices_in(element.find("Coordinates")), groups)
                for element in root.iterfind("Annotations/Annotation")
            ]
        _xml.emptied(root, "Annotations")
        yield _outlines.as_block(found, root)

    def create(self, path: Path) -> AbstractContextManager[Callable[[Annotations], None]]:
        return gathering(partial(_write, path))


def _annotation(element: Element, vertices: Points, groups: Mapping[str | None, Any]) -> Annotation:
    """ASAP draws an annotation in its group's colour, and only one without a group in its own."""
    import shapely

    kind, group = element.get("Type"), element.get("PartOfGroup")
    shape = _outlines.shape_of(vertices, closed=kind not in ("Measurement", "Dot"))
    return Annotation(
        shapely.MultiPoint(vertices) if kind == "PointSet" else shape,
        "Unclassified" if group in _NO_GROUP else group,
        element.get("Name", ""),
        groups.get(group) or _colour(element) or _USUAL_COLOUR,
        element,
    )


def _colour(element: Element) -> tuple[int, int, int] | None:
    """It may be #RRGGBB, or a name such as magenta."""
    from PIL import ImageColor

    try:
        red, green, blue, *_ = ImageColor.getrgb(element.get("Color", ""))
    except ValueError:
        return None
    return red, green, blue


def _write(path: Path, blocks: list[Annotations]) -> None:
    own = blocks and blocks[0].original
    root = copy.deepcopy(own[0]) if own else Element("ASAP_Annotations")
    annotations, vertices = _xml.emptied(root, "Annotations"), {}
    groups: dict[str, str] = {}
    for annotation in _outlines.annotations_in(blocks):
        colour = "#" + bytes(c % 256 for c in annotation.colour or _USUAL_COLOUR).hex().upper()
        group = "None" if annotation.kind in _NO_GROUP else str(annotation.kind)
        if annotation.colour or group not in groups:
            groups[group] = colour
        for part in _outlines.simple_parts(annotation.shape):
            name = annotation.name or f"Annotation {len(annotations)}"
            new = Element("Annotation", Name=name, Type="", PartOfGroup=group, Color=colour)
            annotations.append(
                new if annotation.original is None else copy.deepcopy(annotation.original)
            )
            vertices[_xml.emptied(annotations[-1], "Coordinates")] = _draw(annotations[-1], part)
    if not own:
        listed = _xml.emptied(root, "AnnotationGroups")
        for group in filter(lambda name: name != "None", groups):
            new = SubElement(listed, "Group", Name=group, PartOfGroup="None", Color=groups[group])
            SubElement(new, "Attributes")
    _xml.write(path, root, vertices, _VERTEX)


def _draw(element: Element, part: Any) -> Points:
    """Give an annotation its type, and return its vertices."""
    vertices, kind = _outlines.vertices_of(part), "Polygon"
    if part.geom_type == "Polygon":
        vertices = _outlines.with_holes_slit(part) if part.interiors else vertices
        kind = "Spline" if element.get("Type") == "Spline" else kind
    elif part.geom_type != "LineString":
        kind = "Dot" if part.geom_type == "Point" else "PointSet"
    elif element.get("Type") == "Measurement" or len(vertices) == 2:
        vertices, kind = vertices[[0, -1]], "Measurement"
    else:  # ASAP has no open line, so it is drawn there and back.
        vertices = vertices[[*range(len(vertices)), *range(len(vertices) - 2, 0, -1)]]
    element.set("Type", kind)
    return vertices
