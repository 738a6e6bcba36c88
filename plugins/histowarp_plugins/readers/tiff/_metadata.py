"""Where each kind of TIFF keeps its pixel size, and its channels' names and colours."""

import math
import re
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

import numpy as np

from histowarp.plugin import Array
from histowarp.plugin.formats import MICROMETRES_PER, Channel
from histowarp_plugins.readers.tiff._colours import eight_bit_table

_PER_RESOLUTION_UNIT = {2: 25_400.0, 3: 10_000.0, 4: 1000.0, 5: 1.0}
_JPEGS = "JPEG", "OJPEG", "ALT_JPEG", "JPEG_LOSSY"
_EIGHT_BITS = 255
_CODING_STYLE = b"\xff\x52"
_COARSEST_BARE_SIZE = 20.0
"""Bare resolution tags coarser than this many µm (1270 dpi) are a printer's or a screen's."""
_DEFAULT_DPI = 72, 96, 300
"""Converters copy these into real metadata, from files that were never calibrated."""


def pixel_size_of(file: Any, series: Any) -> tuple[tuple[float, float] | None, str]:
    """Return µm per pixel as (x, y), with where it stood; None where there is no calibration."""
    size, source = _stated_size(file, series)
    if size and all(math.isfinite(side) and side > 0 for side in size) and not _is_default(size):
        return (size[0], size[1]), source
    return None, ""


def fiji_pixel_size_of(file: Any, series: Any) -> tuple[float, float] | None:
    """Return a pixel's size in the unit that ImageJ's own reader gives it, if that reads it."""
    page = series.keyframe
    slide = file.is_ome or file.is_svs or file.is_ndpi or file.is_qpi or file.is_scn
    if slide or (steps := _steps(page)) is None:
        return None
    unit = file.imagej_metadata.get("unit") if file.is_imagej else None
    unit = unit or {2: "inch", 3: "cm"}.get(page.resolutionunit)
    if not unit or (unit == "inch" and steps[0] == 1 / 72):
        return 1.0, 1.0
    factor = 1e4 if unit == "cm" and steps[0] <= 1e-4 else 1  # It changes these to µm.
    return steps[0] * factor, steps[1] * factor


def plane_spacing_of(file: Any, series: Any) -> float | None:
    if "Z" not in series.axes or "T" in series.axes:
        return None
    step, unit = 0, ""
    if (pixels := _ome_pixels(file, series)) is not None:
        step, unit = pixels.get("PhysicalSizeZ", 0), pixels.get("PhysicalSizeZUnit", "um")  # type: ignore[assignment]
    elif file.is_imagej:
        step, unit = (file.imagej_metadata.get(key, 0) for key in ("spacing", "unit"))
    spacing = float(step) * MICROMETRES_PER.get(str(unit).replace("\\u00B5", "u"), 0)
    return spacing if spacing > 0 else None


def _steps(page: Any) -> list[float] | None:
    tags = [page.tags.valueof(f"{axis}Resolution") for axis in "XY"]
    known = all(isinstance(tag, tuple) and all(tag) for tag in tags)
    return [tag[1] / tag[0] for tag in tags] if known else None


def _is_default(size: list[float]) -> bool:
    return any(
        all(math.isclose(side * dpi, 25_400, rel_tol=1e-4) for side in size) for dpi in _DEFAULT_DPI
    )


def is_lossy(file: Any, page: Any) -> bool:
    """The codes of JPEG 2000 mean other things to each writer, so its own wavelet decides."""
    name = getattr(page.compression, "name", "")
    if not (wavelets := "2000" in name) or file.is_svs:
        return wavelets or name in _JPEGS
    file.filehandle.seek(page.dataoffsets[0])
    _, found, style = file.filehandle.read(1024).partition(_CODING_STYLE)
    return bool(found) and style[11] == 0


def white_of(file: Any, series: Any) -> float:
    """Return the brightest value that the camera gives: 4095 if 12 bits are stored in 16."""
    page = series.keyframe
    if page.dtype.kind == "f":
        return 1.0
    pixels = _ome_pixels(file, series)
    bits = int(pixels.get("SignificantBits", 0)) if pixels is not None else 0
    stated = np.max(page.tags.valueof("MaxSampleValue", 0)), 2**bits - 1
    stored = 2 ** (int(np.max(page.bitspersample)) - (page.dtype.kind == "i")) - 1
    return int(min([stored, *(value for value in stated if value > _EIGHT_BITS)]))


def viewer_origin_of(file: Any, page: Any) -> tuple[float, float]:
    """QuPath crops a TIFF whose empty tiles are left out to the bounds that OpenSlide finds."""
    if file.is_ome or not page.is_tiled or all(page.databytecounts):
        return 0.0, 0.0
    import openslide

    with suppress(openslide.OpenSlideError), openslide.OpenSlide(file.filehandle.path) as slide:
        x, y = (float(slide.properties.get(f"openslide.bounds-{axis}", 0)) for axis in "xy")
        return x, y
    return 0.0, 0.0


def channels_of(file: Any, series: Any, pages: list[Any], count: int) -> tuple[Channel, ...]:
    found: list[Channel] = []
    if (pixels := _ome_pixels(file, series)) is not None:
        found = [_ome_channel(element) for element in pixels.findall("{*}Channel")]
    elif file.is_qpi:
        found = [_qpi_channel(page.aspage().description) for page in pages]
    elif file.is_imagej:
        found = _imagej_channels(file.imagej_metadata, count)
    channels = tuple(found) if len(found) == count else (Channel(),) * count
    if count == 1 and channels[0].colour is None and series.keyframe.colormap is not None:
        return (Channel(channels[0].name, _last_colour(eight_bit_table(series.keyframe).T)),)
    return channels


def _imagej_channels(metadata: Any, count: int) -> list[Channel]:
    """tifffile gives a single label or table bare. Each slice of a stack has a label."""
    labels, tables = (metadata.get(key, []) for key in ("Labels", "LUTs"))
    labels, tables = (some if isinstance(some, list) else [some] for some in (labels, tables))
    names = labels[:count] if labels and len(labels) % count == 0 else [""] * count
    colours = list(map(_last_colour, tables)) if len(tables) == count else [None] * count
    return [Channel(*pair) for pair in zip(names, colours, strict=True)]


def _last_colour(table: Array) -> tuple[int, int, int]:
    red, green, blue = table[:, -1].tolist()
    return red, green, blue


def _stated_size(file: Any, series: Any) -> tuple[list[float] | None, str]:
    page = series.keyframe
    if (pixels := _ome_pixels(file, series)) is not None and "PhysicalSizeX" in pixels.attrib:
        return [
            float(pixels.get(f"PhysicalSize{axis}", 0))
            * MICROMETRES_PER.get(pixels.get(f"PhysicalSize{axis}Unit", "um"), 0)
            for axis in "XY"
        ], "OME metadata"
    if file.is_svs and (stated := re.search(r"\|MPP *= *(\d*[.,]?\d+)", page.description)):
        return [float(stated[1].replace(",", "."))] * 2, "Aperio description"
    if (steps := _steps(page)) is None:
        return None, ""
    per_unit = _PER_RESOLUTION_UNIT.get(page.resolutionunit, 0)
    if file.is_imagej and (unit := file.imagej_metadata.get("unit")):
        units = [
            str(u).replace("\\u00B5", "u").lower()
            for u in (unit, file.imagej_metadata.get("yunit", unit))
        ]
        if not units[0].startswith("inch"):  # ImageJ takes inches over from print settings.
            size = [step * MICROMETRES_PER.get(u, 0) for step, u in zip(steps, units, strict=True)]
            return size, "ImageJ calibration"
        per_unit = 25_400
    size = [step * per_unit for step in steps]
    real = file.is_ndpi or file.is_qpi or max(size) < _COARSEST_BARE_SIZE
    return size if real else None, "TIFF resolution tags"


def _ome_pixels(file: Any, series: Any) -> ElementTree.Element | None:
    if not file.is_ome:
        return None
    images = ElementTree.fromstring(file.ome_metadata).findall("{*}Image[{*}Pixels]")
    if len(images) == len(file.series):
        images = [images[[id(other) for other in file.series].index(id(series))]]
    else:  # tifffile leaves out the images whose files are missing.
        images = [image for image in images if image.get("Name", "") == (series.name or "")]
    return images[0].find("{*}Pixels") if len(images) == 1 else None


def _ome_channel(element: ElementTree.Element) -> Channel:
    packed = element.get("Color")
    red, green, blue, _ = (int(packed or 0) & 0xFFFFFFFF).to_bytes(4)
    return Channel(element.get("Name", ""), (red, green, blue) if packed else None)


def _qpi_channel(description: str) -> Channel:
    root = ElementTree.fromstring(description)
    colour = [int(part) for part in re.findall(r"\d+", root.findtext("Color", ""))]
    dye, marker = (root.findtext(key, "").strip() for key in ("Name", "Biomarker"))
    name = dye if marker.casefold() in ("", "-", "--", "none", "blank", "empty") else marker
    return Channel(name, (colour[0], colour[1], colour[2]) if len(colour) == 3 else None, dye)
