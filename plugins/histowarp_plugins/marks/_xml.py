"""Reads and writes the XML of annotation formats."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from histowarp.plugin import InputError, Points, new_text, read_text

_MAX_BYTES = 256 * 2**20


@contextmanager
def reading(path: Path, program: str) -> Iterator[Element]:
    text = read_text(path, _MAX_BYTES)
    try:
        if "<!ENTITY" in text:
            raise ValueError("it defines entities")
        yield ElementTree.fromstring(text.lstrip())
    except (ElementTree.ParseError, ValueError, KeyError) as error:
        raise InputError(f"{path} is not valid {program} XML: {error}") from error


def write(path: Path, root: Element) -> None:
    ElementTree.indent(root)
    text = re.sub(r"[\x00-\x08\x0b-\x1f]", " ", ElementTree.tostring(root, "unicode"))
    with new_text(path) as file:
        file.write(f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n')


def coordinates(elements: Iterable[Element]) -> Points:
    """Both programs write the decimal mark of the user's language."""
    rows = [[float(at.attrib[axis].replace(",", ".")) for axis in "XY"] for at in elements]
    return np.array(rows).reshape(-1, 2)


def attributes(point: Iterable[float]) -> dict[str, str]:
    return {axis: f"{value:.10g}" for axis, value in zip("XY", point, strict=True)}


def emptied(parent: Element, tag: str) -> Element:
    """Return the child with this tag, without children of its own. It is made if need be."""
    child = parent.find(tag)
    child = ElementTree.SubElement(parent, tag) if child is None else child
    del child[:]
    return child
