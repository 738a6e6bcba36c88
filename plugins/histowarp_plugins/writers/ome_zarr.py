"""OME-Zarr 0.4, the version that the most viewers open."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from histowarp.plugin import component, option
from histowarp.plugin.formats import Layout, Tile, TileSink, Writer
from histowarp_plugins._places import PLACE_KEY
from histowarp_plugins.writers._ome import channels_first, fits_ome, ome_metadata


@component("ome-zarr")
class ZarrWriter(Writer):
    """A multiscale image with the axes c, z, y, x. It is always lossless."""

    endings = (".zarr",)

    effort: int = option(1, "Of zstd. More is smaller and slower.", minimum=0, maximum=9)

    @contextmanager
    def create(self, path: Path, layout: Layout) -> Iterator[TileSink]:
        import zarr

        volume = _is_volume(layout)
        leading = (len(layout.channels), layout.planes)[: 1 + volume]
        group: Any = zarr.open_group(path, mode="w", zarr_format=2)
        for level, grid in enumerate(layout.levels):
            group.create_array(
                str(level),
                shape=(*leading, *grid.shape),
                chunks=(*(1 for _ in leading), layout.tile, layout.tile),
                dtype=layout.dtype,
                fill_value=0,
                compressors={"id": "blosc", "cname": "zstd", "clevel": self.effort, "shuffle": 1},
                chunk_key_encoding={"name": "v2", "separator": "/"},
            )
        extremes = []

        def add(tile: Tile) -> None:
            _write_chunks(path, layout, tile, self.effort)
            if tile.level == len(layout.levels) - 1:
                finite = np.nan_to_num(tile.pixels, posinf=0, neginf=0)
                extremes.extend([finite.min(axis=(0, 1)), finite.max(axis=(0, 1))])

        yield add
        display = _display(layout, np.transpose(extremes).tolist())
        group.attrs.update(multiscales=[_multiscale(layout)], omero=display)
        if layout.place:
            group.attrs[PLACE_KEY] = layout.place.to_text()
        if layout.labels and layout.dtype.kind in "ui" and len(layout.channels) == 1:
            group.attrs["image-label"] = {"version": "0.4"}
        if fits_ome(layout):  # QuPath takes the pixel size and the channels from here alone.
            group.create_group("OME")
            (path / "OME" / "METADATA.ome.xml").write_text(_ome_xml(layout), "utf-8")


def _write_chunks(path: Path, layout: Layout, tile: Tile, effort: int) -> None:
    """Write a tile as one chunk for each channel. A chunk of zeros needs no file.

    zarr would pass each chunk through its one event loop, which takes longer than compressing it.
    """
    from imagecodecs import blosc_encode

    side, (rows, columns, _) = layout.tile, tile.pixels.shape
    spare = (0, side - rows), (0, side - columns), (0, 0)
    pixels = np.pad(tile.pixels, spare) if np.any(spare) else tile.pixels
    place = *(tile.plane,) * _is_volume(layout), tile.top // side, tile.left // side
    for channel, chunk in enumerate(channels_first(pixels.astype(layout.dtype, copy=False))):
        if chunk.view(np.uint8).max():
            file = path.joinpath(*map(str, (tile.level, channel, *place)))
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(blosc_encode(chunk, effort, compressor="zstd", shuffle=1))


def _is_volume(layout: Layout) -> bool:
    return layout.planes > 1 or layout.plane_spacing is not None


def _ome_xml(layout: Layout) -> str:
    from tifffile import OmeXml

    planes, channels, shape = layout.planes, len(layout.channels), layout.grid.shape
    metadata = ome_metadata(layout, by_channel=True) | {"axes": "CZYX"}
    document = OmeXml()
    stored = planes * channels, 1, 1, *shape, 1
    document.addimage(layout.dtype, (channels, planes, *shape), stored, **metadata)
    return re.sub("<TiffData[^>]*/>", "<MetadataOnly/>", document.tostring(declaration=True))


def _multiscale(layout: Layout) -> dict[str, Any]:
    unit = {"unit": "micrometer"} if layout.grid.calibrated else {}
    axes = [{"name": "c", "type": "channel"}, *({"name": a, "type": "space", **unit} for a in "yx")]
    leading = [1.0]
    if _is_volume(layout):
        known = {"unit": "micrometer"} if layout.plane_spacing else {}
        axes.insert(1, {"name": "z", "type": "space", **known})
        leading.append(layout.plane_spacing or 1.0)
    pixel, origin = np.array([layout.grid.spacing, layout.grid.origin])[:, ::-1]

    def dataset(level: int) -> dict[str, Any]:
        shift = origin + pixel * (0 if layout.labels else (2**level - 1) / 2)
        steps = [
            {"type": "scale", "scale": [*leading, *(pixel * 2**level).tolist()]},
            {"type": "translation", "translation": [0.0] * len(leading) + shift.tolist()},
        ]
        return {"path": str(level), "coordinateTransformations": steps}

    datasets = [dataset(level) for level in range(len(layout.levels))]
    return {"version": "0.4", "name": "image", "axes": axes, "datasets": datasets}


def _display(layout: Layout, extremes: list[list[float]]) -> dict[str, Any]:
    channels = []
    for channel, seen in zip(layout.channels, extremes, strict=True):
        low = min(0, *seen)
        top = 255 if layout.rgb and layout.dtype == np.uint8 else max(seen)
        top = top if top > low else low + 1
        window = {"min": low, "max": top, "start": low, "end": top}
        colour = bytes(channel.colour or (255, 255, 255)).hex().upper()
        channels.append({"label": channel.name, "color": colour, "active": True, "window": window})
    return {"channels": channels}
