"""PNG and plain TIFF, which are written in one piece."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from histowarp.plugin import Array, InputError, component
from histowarp.plugin.formats import Channel, Layout, Tile, TileSink, Writer
from histowarp_plugins._places import PLACE_KEY
from histowarp_plugins.writers._ome import (
    MAX_TAG_BYTES,
    fits_ome,
    narrowed,
    ome_metadata,
    place_tags,
)

_MAX_BYTES = 2**30
_PNG_HEADER = 33


@component("png")
class PngWriter(Writer):
    """Grey or RGB, with 8 or 16 bits. PNG keeps no pixel size."""

    endings = (".png",)
    max_profile_bytes = 2**20 - 1  # Pillow refuses a PNG with a larger one.

    @contextmanager
    def create(self, path: Path, layout: Layout) -> Iterator[TileSink]:
        import imagecodecs

        if layout.labels and layout.dtype.kind in "ui" and layout.dtype != np.uint8:
            layout = attrs.evolve(layout, dtype=np.dtype(np.uint16))
        plain = layout.rgb or len(layout.channels) == 1
        if not plain or layout.dtype not in (np.uint8, np.uint16) or layout.planes > 1:
            kind = f"{len(layout.channels)} channels of {layout.dtype}"
            raise InputError(f"PNG cannot hold {kind} in {layout.planes} planes: write .ome.tif")
        pixels, sink = _canvas(layout)
        yield sink
        data = bytes(imagecodecs.png_encode(pixels[0], level=3))
        path.write_bytes(data[:_PNG_HEADER] + _own_chunks(layout) + data[_PNG_HEADER:])


def _own_chunks(layout: Layout) -> bytes:
    chunks = []
    if layout.icc_profile:
        chunks.append(b"iCCPICC profile\0\0" + zlib.compress(layout.icc_profile))
    if layout.place:
        chunks.append(f"tEXt{PLACE_KEY}\0{layout.place.to_text()}".encode())
    return b"".join(
        (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) for chunk in chunks
    )


@component("tiff")
class TiffWriter(Writer):
    """Lossless and without a pyramid, described as ImageJ does it, or else as OME."""

    endings = ".tif", ".tiff"
    max_profile_bytes = MAX_TAG_BYTES

    @contextmanager
    def create(self, path: Path, layout: Layout) -> Iterator[TileSink]:
        import tifffile

        pixels, sink = _canvas(layout)
        yield sink
        options: dict[str, Any] = {"metadata": {"axes": "ZYXS" if layout.rgb else "ZCYX"}}
        if layout.dtype in ((np.uint8,) if layout.rgb else (np.uint8, np.uint16, np.float32)):
            options |= _for_imagej(layout, options["metadata"])
        elif fits_ome(layout):
            options |= {"ome": True, "metadata": ome_metadata(layout)}
        elif layout.grid.calibrated:
            per_centimetre = tuple(1e4 / side for side in layout.grid.spacing)
            options |= {"resolution": per_centimetre, "resolutionunit": "CENTIMETER"}
        tifffile.imwrite(
            path,
            pixels if layout.rgb else np.moveaxis(pixels, 3, 1),
            photometric="rgb" if layout.rgb else "minisblack",
            compression="zlib",
            extratags=place_tags(layout),
            iccprofile=layout.icc_profile,
            **options,
        )


def _for_imagej(layout: Layout, metadata: dict[str, Any]) -> dict[str, Any]:
    options: dict[str, Any] = {"imagej": True, "metadata": metadata}
    if layout.grid.calibrated:
        options["resolution"] = tuple(1 / side for side in layout.grid.spacing)
        metadata |= {"unit": "um", "spacing": layout.plane_spacing or 1.0}
    if not layout.rgb and layout.channels != (Channel(),):
        colours = [channel.colour or (255, 255, 255) for channel in layout.channels]
        metadata["Labels"] = [channel.name for channel in layout.channels] * layout.planes
        metadata["LUTs"] = [np.linspace(0, c, 256, axis=1).astype(np.uint8) for c in colours]
        metadata["mode"] = "composite" if len(colours) > 1 else "color"
    return options


def _canvas(layout: Layout) -> tuple[Array, TileSink]:
    shape = layout.planes, *layout.grid.shape, len(layout.channels)
    if np.prod(shape, dtype=float) * layout.dtype.itemsize > _MAX_BYTES:
        raise InputError(
            f"{shape[2]} x {shape[1]} pixels is past the limit of {_MAX_BYTES >> 30} GB for PNG "
            "and plain TIFF: write .ome.tif, or choose a larger --pixel-size"
        )
    pixels = np.empty(shape, layout.dtype)

    def add(tile: Tile) -> None:
        if tile.level == 0:
            rows, columns, _ = tile.pixels.shape
            fitted = narrowed(tile.pixels, layout.dtype, "PNG")
            pixels[tile.plane, tile.top :, tile.left :][:rows, :columns] = fitted

    return pixels, add
