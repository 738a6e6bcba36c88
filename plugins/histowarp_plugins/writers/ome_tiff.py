"""Pyramidal OME-TIFF, as QuPath and Bio-Formats open it."""

import itertools
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import attrs
import numpy as np

from histowarp.plugin import Array, Grid, component, option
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
        # tifffile takes tiles only in order, and ours come in any. So it writes pages without
        # pixels, the tiles are appended as they come, and the pages are then told where they lie.
        _write_empty_pages(path, layout)
        with path.open("ab") as file:
            tiles = _Tiles(file, layout, self)
            yield tiles.add
        _write_places(path, tiles.places)


class _Tiles:
    """Encodes tiles and appends them to a file.

    `places[level]` holds the offset and length of each, as (planes, pages, down, across, 2).
    """

    def __init__(self, file: IO[bytes], layout: Layout, options: OmeTiffWriter) -> None:
        self._options = options
        self._file = file
        self._layout = layout
        self._lock = threading.Lock()
        self.places = [np.zeros((*_tile_counts(layout, g), 2), np.int64) for g in layout.levels]

    def add(self, tile: Tile) -> None:
        side, (rows, columns, _) = self._layout.tile, tile.pixels.shape
        spare = (0, side - rows), (0, side - columns), (0, 0)
        pixels = narrowed(tile.pixels, self._layout.dtype, "OME-TIFF")
        # Repeating the edge keeps JPEG from ringing against black.
        pixels = np.pad(pixels, spare, "edge") if np.any(spare) else pixels
        pages = [pixels] if self._layout.rgb else channels_first(pixels)
        places = self.places[tile.level][tile.plane, :, tile.top // side, tile.left // side]
        for page, data in enumerate(map(self._encoded, pages)):
            with self._lock:
                places[page] = self._file.tell(), self._file.write(data)

    def _encoded(self, pixels: Array) -> bytes:
        import imagecodecs
        from isal import isal_zlib

        pixels = np.ascontiguousarray(pixels)
        if self._layout.lossy:
            return bytes(
                imagecodecs.jpeg8_encode(pixels, level=self._options.quality, subsampling=(2, 2))
            )
        if _has_predictor(self._layout):
            pixels = imagecodecs.delta_encode(pixels, axis=1)
        if self._options.effort == 1:  # ISA-L is three times as fast as libdeflate, and 5% larger.
            # Repeats from further back than the row above are rare in images, and slow to look for.
            window_bits = min(max(pixels[0].nbytes.bit_length(), 9), 15)
            return isal_zlib.compress(pixels.data, 2, window_bits)
        return bytes(imagecodecs.deflate_encode(pixels.tobytes(), level=self._options.effort))


def _has_predictor(layout: Layout) -> bool:
    """Say whether each value is stored as its difference from the one to its left."""
    return not layout.lossy and layout.dtype in (np.uint8, np.uint16)


def _tile_counts(layout: Layout, grid: Grid) -> tuple[int, int, int, int]:
    """Return a level's numbers of planes, of pages in a plane, and of tiles down and across."""
    down, across = (-(-side // layout.tile) for side in grid.shape)
    return layout.planes, 1 if layout.rgb else len(layout.channels), down, across


def _write_places(path: Path, places: list[Array]) -> None:
    import tifffile

    with tifffile.TiffFile(path, mode="r+", is_ome=False) as file:
        pages: Any = file.pages
        for number, first in enumerate(pages):
            for page, level in zip([first, *(first.pages or ())], places, strict=True):
                plane, channel = divmod(number, level.shape[1])
                offsets, lengths = level[plane, channel].reshape(-1, 2).T.tolist()
                page.tags["TileOffsets"].overwrite(offsets, dtype="Q")
                page.tags["TileByteCounts"].overwrite(lengths, dtype="I")


def _write_empty_pages(path: Path, layout: Layout) -> None:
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
                itertools.repeat(b"", math.prod(_tile_counts(layout, grid))),
                shape=(layout.planes, *shape),
                dtype=layout.dtype,
                tile=(layout.tile, layout.tile),
                photometric="rgb" if layout.rgb else "minisblack",
                compression="jpeg" if layout.lossy else "zlib",
                predictor=_has_predictor(layout),
                **options,
            )
