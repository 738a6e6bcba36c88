"""Where each kind of TIFF keeps its pixel size, and its channels' names and colours."""

import math
import re
from typing import Any
from xml.etree import ElementTree

from histowarp.plugin import MICROMETRES_PER, Channel

_PER_RESOLUTION_UNIT = {2: 25_400.0, 3: 10_000.0, 4: 1000.0, 5: 1.0}
_COARSEST_BARE_SIZE = 20.0
"""Bare resolution tags coarser than this many µm (1270 dpi) are a printer's or a screen's."""


def pixel_size_of(file: Any, series: Any) -> tuple[tuple[float, float] | None, str]:
    """Return µm per pixel as (x, y), with where it stood; None where there is no calibration."""
    size, source = _stated_size(file, series)
    if size and all(math.isfinite(side) and side > 0 for side in size):
        return (size[0], size[1]), source
    return None, ""


def channels_of(file: Any, series: Any, pages: list[Any], count: int) -> tuple[Channel, ...]:
    found: list[Channel] = []
    if (pixels := _ome_pixels(file, series)) is not None:
        found = [_ome_channel(element) for element in pixels.findall("{*}Channel")]
    elif file.is_qpi:
        found = [_qpi_channel(page.aspage().description) for page in pages]
    elif file.is_imagej:
        labels, tables = (file.imagej_metadata.get(key, []) for key in ("Labels", "LUTs"))
        names = labels if isinstance(labels, list) and len(labels) == count else [""] * count
        listed = isinstance(tables, list) and len(tables) == count
        colours = [tuple(t[:, -1].tolist()) for t in tables] if listed else [None] * count
        found = [Channel(*pair) for pair in zip(names, colours, strict=True)]
    return tuple(found) if len(found) == count else (Channel(),) * count


def _stated_size(file: Any, series: Any) -> tuple[list[float] | None, str]:
    page = series.keyframe
    if (pixels := _ome_pixels(file, series)) is not None:
        return [
            float(pixels.get(f"PhysicalSize{axis}", 0))
            * MICROMETRES_PER.get(pixels.get(f"PhysicalSize{axis}Unit", "um"), 0)
            for axis in "XY"
        ], "OME metadata"
    if file.is_svs and (stated := re.search(r"\|MPP = (\d*[.,]?\d+)", page.description)):
        return [float(stated[1].replace(",", "."))] * 2, "Aperio description"
    tags = [page.tags.valueof(f"{axis}Resolution") for axis in "XY"]
    if not all(isinstance(tag, tuple) and tag[0] for tag in tags):
        return None, ""
    steps = [tag[1] / tag[0] for tag in tags]
    if file.is_imagej and "unit" in file.imagej_metadata:
        unit = str(file.imagej_metadata["unit"]).replace("\\u00B5", "u").lower()
        return [step * MICROMETRES_PER.get(unit, 0) for step in steps], "ImageJ calibration"
    size = [step * _PER_RESOLUTION_UNIT.get(page.resolutionunit, 0) for step in steps]
    real = file.is_ndpi or file.is_qpi or max(size) < _COARSEST_BARE_SIZE
    return size if real else None, "TIFF resolution tags"


def _ome_pixels(file: Any, series: Any) -> ElementTree.Element | None:
    if not file.is_ome:
        return None
    images = ElementTree.fromstring(file.ome_metadata).findall("{*}Image/{*}Pixels")
    width = str(series.keyframe.imagewidth)
    if len(images) == len(file.series):
        return images[[id(other) for other in file.series].index(id(series))]
    return next((image for image in images if image.get("SizeX") == width), None)


def _ome_channel(element: ElementTree.Element) -> Channel:
    packed = element.get("Color")
    red, green, blue, _ = (int(packed or 0) & 0xFFFFFFFF).to_bytes(4)
    return Channel(element.get("Name", ""), (red, green, blue) if packed else None)


def _qpi_channel(description: str) -> Channel:
    root = ElementTree.fromstring(description)
    colour = [int(part) for part in re.findall(r"\d+", root.findtext("Color", ""))]
    name = root.findtext("Name", "")
    return Channel(name, (colour[0], colour[1], colour[2]) if len(colour) == 3 else None)
