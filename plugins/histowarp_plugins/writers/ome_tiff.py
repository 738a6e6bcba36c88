"""Pyramidal OME-TIFF, as QuPath and Bio-Formats open it."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import attrs
import numpy as np

from histowarp.plugin import Array, component, option
from histowarp.plugin.formats import Layout, Tile, TileSink, Writer
from histowarp_plugins.writers._ome import (
    MAX_TAG_BYTES,
    channels_first,
    fits_ome,
    narrowed,
    ome_metadata,
    place_tags,
)


@component("ome-tiff")
class OmeTiffWriter(Writer):
    """Tiled BigTIFF with deflate, or JPEG where loss is allowed."""

    endings = ".ome.tif", ".ome.tiff"
    has_jpeg = True
    max_profile_bytes = MAX_TAG_BYTES

    quality: int = option(90, "Of JPEG. More is truer and larger.", minimum=1, maximum=100)
    effort: int = option(1, "Of deflate. More is smaller and slower.", minimum=0, maximum=12)

    @contextmanager
    def create(self, path: Path, layout: Layout) -> Iterator[TileSink]:
        if not fits_ome(layout):
            layout = attrs.evolve(layout, dtype=np.dtype(f"{layout.dtype.kind}4"))
        # A TIFF takes its levels one after another, so encoded tiles wait in a spool beside it.
        with tempfile.TemporaryFile(dir=path.parent) as file:
            spool = _Spool(file, layout, self)
            yield spool.add
            _assemble(path, layout, spool)


class _Spool:
    def __init__(self, file: IO[bytes], layout: Layout, options: OmeTiffWriter) -> None:
        self._options = options
        self._file = file
        self._layout = layout
        self._lock = threading.Lock()
        self._places: dict[tuple[int, ...], tuple[int, int]] = {}
        self.predicted = not layout.lossy and layout.dtype in (np.uint8, np.uint16)

    def add(self, tile: Tile) -> None:
        rows, columns, _ = tile.pixels.shape
        spare = (0, self._layout.tile - rows), (0, self._layout.tile - columns), (0, 0)
        pixels = narrowed(tile.pixels, self._layout.dtype, "OME-TIFF")
        # Repeating the edge keeps JPEG from ringing against black.
        pixels = np.pad(pixels, spare, "edge") if np.any(spare) else pixels
        pages = [pixels] if self._layout.rgb else channels_first(pixels)
        for page, data in enumerate(map(self._encoded, pages)):
            with self._lock:
                key = tile.level, tile.plane, page, tile.top, tile.left
                self._places[key] = self._file.tell(), self._file.write(data)

    def level(self, level: int) -> Iterator[bytes]:
        for key in sorted(key for key in self._places if key[0] == level):
            offset, length = self._places[key]
            self._file.seek(offset)
            yield self._file.read(length)

    def _encoded(self, pixels: Array) -> bytes:
        import imagecodecs
        from isal import isal_zlib

        pixels = np.ascontiguousarray(pixels)
        if self._layout.lossy:
            return bytes(
                imagecodecs.jpeg8_encode(pixels, level=self._options.quality, subsampling=(2, 2))
            )
        steps = imagecodecs.delta_encode(pixels, axis=1) if self.predicted else pixels
        if self._options.effort == 1:  # ISA-L is twice as fast as libdeflate, and 3% larger.
            return isal_zlib.compress(steps.tobytes(), 2)
        return bytes(imagecodecs.deflate_encode(steps.tobytes(), level=self._options.effort))


def _assemble(path: Path, layout: Layout, spool: _Spool) -> None:
    import tifffile

    with tifffile.TiffWriter(path, bigtiff=True, ome=True) as file:
        for level, grid in enumerate(layout.levels):
            shape = (*grid.shape, 3) if layout.rgb else (len(layout.channels), *grid.shape)
            options: dict[str, Any] = {"subfiletype": 1, "metadata": None}
            if level == 0:
                options = {"subifds": len(layout.levels) - 1, "metadata": ome_metadata(layout)}
                options |= {"extratags": place_tags(layout), "iccprofile": layout.icc_profile}
            if grid.calibrated:
                per_centimetre = 1e4 / grid.spacing[0], 1e4 / grid.spacing[1]
                options |= {"resolution": per_centimetre, "resolutionunit": "CENTIMETER"}
            file.write(
                spool.level(level),
                shape=(layout.planes, *shape),
                dtype=layout.dtype,
                tile=(layout.tile, layout.tile),
                photometric="rgb" if layout.rgb else "minisblack",
                compression="jpeg" if layout.lossy else "zlib",
                predictor=spool.predicted,
                **options,
            )
