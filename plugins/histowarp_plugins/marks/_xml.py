"""Reads and writes the XML of annotation formats.

Vertices are most of such a file, and as elements they would take twenty times the memory. So they
are kept as numbers, by the element that lists them.
"""

import re
import sys
from array import array
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, TreeBuilder
from xml.parsers import expat

import numpy as np

from histowarp.plugin import InputError, Points
from histowarp.plugin.formats import MemoryBudget, new_text, open_text
from histowarp_plugins.marks._whole import BYTES_PER_VERTEX

_CHUNK = 2**20
_LONGEST_TAG = 4 * 2**20
_MAX_DEPTH = 64
_BYTES_PER_ELEMENT = 800
"""With the copy that is written, and the shape that it may stand for."""
_FORBIDDEN = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


class Document:
    """A file's `root`, without the elements that are called `vertex`."""

    def __init__(self, path: Path, vertex: str) -> None:
        self._vertex, self._tree = vertex, TreeBuilder()
        self._budget = MemoryBudget(str(path), "split it, or convert it to GeoJSON")
        self._open: list[Element] = []
        self._numbers: dict[Element, array[float]] = {}
        self._parse(path)
        self.root = self._tree.close()

    def vertices_in(self, parent: Element | None) -> Points:
        """Return the vertices that an element lists, by their `Order` if they state one."""
        numbers = self._numbers.pop(parent, ()) if parent is not None else ()
        rows = np.array(numbers, float).reshape(-1, 3)
        return rows[np.argsort(rows[:, 2], kind="stable"), :2]

    def _parse(self, path: Path) -> None:
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler, parser.EntityDeclHandler = self._text, _refuse_entity
        with open_text(path) as file:
            chunk, fed = file.read(_CHUNK).lstrip(), 0
            while chunk:
                parser.Parse(chunk)
                fed += len(chunk.encode())
                if fed - parser.CurrentByteIndex > _LONGEST_TAG:
                    raise ValueError(f"a tag is past the limit of {_LONGEST_TAG >> 20} MB")
                chunk = file.read(_CHUNK)
            parser.Parse("", True)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if len(self._open) == _MAX_DEPTH:
            raise ValueError(f"it nests deeper than the limit of {_MAX_DEPTH}")
        if tag == self._vertex and self._open:
            self._budget.spend(BYTES_PER_VERTEX)
            # Both programs write the decimal mark of the user's language.
            x, y = (float(attributes[axis].replace(",", ".")) for axis in "XY")
            numbers = self._numbers.setdefault(self._open[-1], array("d"))
            numbers.extend((x, y, float(attributes.get("Order", 0))))
            self._open.append(self._open[-1])
        else:
            texts = sum(map(sys.getsizeof, (tag, *attributes, *attributes.values())))
            self._budget.spend(_BYTES_PER_ELEMENT + texts)
            self._open.append(self._tree.start(tag, attributes))

    def _end(self, tag: str) -> None:
        self._open.pop()
        if tag != self._vertex or not self._open:
            self._tree.end(tag)

    def _text(self, text: str) -> None:
        if not text.isspace():
            self._budget.spend(4 * sys.getsizeof(text))
            self._tree.data(text)


def _refuse_entity(*declaration: object) -> None:
    raise ValueError("it defines entities")


@contextmanager
def reading(path: Path, program: str, vertex: str) -> Iterator[Document]:
    try:
        yield Document(path, vertex)
    except InputError:
        raise
    except (expat.ExpatError, ValueError, KeyError) as error:
        raise InputError(f"{path} is not valid {program} XML: {error}") from error


def write(path: Path, root: Element, vertices: Mapping[Element, Points], vertex: str) -> None:
    """`vertex` is the element of each of the `vertices`, with {x}, {y} and {order} to fill in."""
    from xml.sax.saxutils import escape, quoteattr  # It imports urllib, which slows every start.

    def lines(element: Element, indent: str) -> Iterator[str]:
        stated = "".join(f" {key}={quoteattr(value)}" for key, value in element.items())
        opening, text = f"{indent}<{element.tag}{stated}", escape(element.text or "")
        if len(element) == 0 and element not in vertices:
            yield f"{opening}>{text}</{element.tag}>" if text else f"{opening} />"
            return
        yield f"{opening}>{text}"
        for child in element:
            yield from lines(child, indent + "  ")
        for order, (x, y) in enumerate(vertices.get(element, ())):
            yield f"{indent}  " + vertex.format(x=f"{x:.10g}", y=f"{y:.10g}", order=order)
        yield f"{indent}</{element.tag}>"

    with new_text(path) as file:
        file.write('<?xml version="1.0" encoding="UTF-8"?>\n')
        file.writelines(_FORBIDDEN.sub(" ", line) + "\n" for line in lines(root, ""))


def emptied(parent: Element, tag: str) -> Element:
    """Return the child with this tag, without children of its own. It is made if need be."""
    child = parent.find(tag)
    child = SubElement(parent, tag) if child is None else child
    del child[:]
    return child
