"""Zeiss's CZI, through their own library."""

import math
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from histowarp.plugin import Array, Grid, InputError, Window, component
from histowarp.plugin.formats import (
    RGB,
    Channel,
    ImageInfo,
    ImageSource,
    Reader,
    Selection,
    missing_extra,
)

_TYPES = {
    "Gray8": "u1",
    "Gray16": "u2",
    "Gray32Float": "f4",
    "Bgr24": "u1",
    "Bgr48": "u2",
    "Bgr96Float": "f4",
}
_CACHE = 96 * 2**20
_LOSSY = "JpgXr", "Jpg"


@component("czi")
class CziReader(Reader):
    """Brightfield and fluorescence CZI, with mosaics. Each scene has its own origin."""

    def accepts(self, path: Path, head: bytes) -> bool:
        return head.startswith(b"ZISRAWFILE")

    def open(self, path: Path, selection: Selection) -> ImageSource:
        return _CziSource(path, selection)


class _CziSource(ImageSource):
    def __init__(self, path: Path, selection: Selection) -> None:
        try:
            from pylibCZIrw import czi
        except ImportError as error:
            raise missing_extra("CZI", "czi") from error

        self._file = file = czi.CziReader(
            str(path), cache_options=czi.CacheOptions(max_memory_usage=_CACHE)
        )
        scenes = sorted(file.scenes_bounding_rectangle_no_pyramid.items())
        scenes = scenes or [(None, file.total_bounding_rectangle_no_pyramid)]
        sizes = ", ".join(f"{box.w} x {box.h}" for _, box in scenes[:8])
        self._scene, self._box = scenes[selection.index("scene", len(scenes), f" ({sizes})")]
        ranges = {axis: range(*ends) for axis, ends in file.total_bounding_box.items()}
        others = {axis: span for axis, span in ranges.items() if axis not in "XYC"}
        count = math.prod(map(len, others.values()))
        at = np.unravel_index(
            selection.index("plane", count), [len(span) for span in others.values()]
        )
        plane = {axis: span[n] for (axis, span), n in zip(others.items(), at, strict=True)}
        self._planes = [plane | {"C": channel} for channel in ranges.get("C", [0])]
        kinds = [file.get_channel_pixel_type(own["C"]) for own in self._planes]
        if unknown := set(kinds) - _TYPES.keys():
            raise InputError(f"its pixels are {unknown.pop()}: export it from ZEN as OME-TIFF")
        root = ElementTree.fromstring(file.raw_metadata or "<none/>")
        x, y, z = (_step(root, axis) for axis in "XYZ")
        full = Grid((self._box.h, self._box.w))
        self.info = ImageInfo(
            levels=tuple(map(full.reduced, _factors(root, full))),
            dtype=np.result_type(*(_TYPES[kind] for kind in kinds)),
            channels=_channels(root, kinds),
            lossy=root.findtext(".//OriginalCompressionMethod") in _LOSSY
            and float(root.findtext(".//OriginalEncodingQuality") or 0) < 100,
            pixel_size=(x, y) if x and y else None,
            pixel_size_source="CZI metadata",
            planes=count,
            plane_spacing=z if len(others.get("Z", ())) == count else None,
        )
        # Where a mosaic has no tile, brightfield is white and all else has no signal.
        self._gap = (_white(root, self.info.dtype) if self.info.rgb else 0.0,) * 3

    def read(self, level: int, window: Window) -> Array:
        rows, columns = window
        factor = round(self.info.levels[level].spacing[0])
        height, width = rows.stop - rows.start, columns.stop - columns.start
        corner = self._box.x + columns.start * factor, self._box.y + rows.start * factor
        spare = factor // 2  # The library rounds a reduced size down.
        region = *corner, width * factor + spare, height * factor + spare
        parts = [
            self._file.read(region, plane, self._scene, 1 / factor, background_pixel=self._gap)
            for plane in self._planes
        ]
        # Its colours are blue, green and red.
        return np.concatenate([p[:height, :width, ::-1] for p in parts], 2, dtype=self.info.dtype)


def _white(root: Any, dtype: np.dtype[Any]) -> float:
    """Return the camera's brightest value as a share of the type's, as the library takes it."""
    bits = int(root.findtext("Metadata/Information/Image//ComponentBitCount") or 0)
    return float((2**bits - 1) / (2**16 - 1)) if dtype == np.uint16 and 8 <= bits < 16 else 1.0


def _step(root: Any, axis: str) -> float | None:
    metres = float(root.findtext(f"Metadata/Scaling/Items/Distance[@Id='{axis}']/Value") or 0)
    return float(f"{metres * 1e6:.9g}") if 0 < metres < math.inf else None


def _factors(root: Any, full: Grid) -> list[int]:
    """Without a pyramid the library would pick pixels, which aliases, so there is one level."""
    layers = max(
        (int(at.text) for at in root.iterfind(".//PyramidInfo/PyramidLayersCount")), default=0
    )
    factor = max(int(root.findtext(".//PyramidInfo/MinificationFactor") or 2), 2)
    return [factor**n for n in range(min(layers, 20) + 1) if n == 0 or factor**n < max(full.shape)]


def _channels(root: Any, kinds: list[str]) -> tuple[Channel, ...]:
    if len(kinds) == 1 and kinds[0].startswith("Bgr"):
        return RGB
    described = root.findall("Metadata/Information/Image/Dimensions/Channels/Channel")
    displayed = root.findall("Metadata/DisplaySetting/Channels/Channel")
    channels: list[Channel] = []
    for number, kind in enumerate(kinds):
        entries = [some[number] for some in (displayed, described) if number < len(some)]
        name = next((entry.get("Name") for entry in reversed(entries) if entry.get("Name")), "")
        stated = next((text for entry in entries if (text := entry.findtext("Color"))), "")
        red, green, blue = bytes.fromhex(stated[-6:] or "000000")
        if kind.startswith("Bgr"):
            channels += [Channel(f"{name} {part.name}".strip(), part.colour) for part in RGB]
        else:
            channels.append(Channel(name, (red, green, blue) if stated else None))
    return tuple(channels)
