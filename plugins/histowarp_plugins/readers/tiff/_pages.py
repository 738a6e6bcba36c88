"""Reads windows of TIFF pages by decoding only the tiles or strips that they touch."""

import math
import tempfile
import threading
import weakref
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import product
from typing import Any

import imagecodecs
import numpy as np
from tifffile import COMPRESSION

from histowarp.plugin import Array, InputError, Window
from histowarp_plugins.readers._common import decoding_guard

_CACHE, _LARGEST_CACHE = 64 * 2**20, 384 * 2**20
_KEPT_TILES = 12
"""The cache grows to hold so many tiles of each channel, since neighbouring windows share them."""


class PageReader:
    """`pages[level]` lists the pages whose samples are stacked as channels."""

    def __init__(self, pages: list[list[Any]]) -> None:
        self._pages = pages
        for page in pages[0]:
            _check(page)
        self._guard = decoding_guard(max(map(_held_bytes, pages)), "one strip or tile")
        first = pages[0][0].keyframe
        count, size = len(pages[0]) * first.shaped[0], _segment_bytes(first)
        wanted = _KEPT_TILES * count * size if first.is_tiled else 0
        kept = max(min(max(wanted, _CACHE), _LARGEST_CACHE) // size, count)
        self._decode = partial(_decode, pages, threading.Lock())
        self._segment = lru_cache(kept)(self._decode)
        self._spools: dict[tuple[int, int], _Spool] = {}

    def read(self, level: int, window: Window, missing: float = 0) -> Array:
        """Tiles that the file leaves out have the value `missing`."""
        numbers = range(len(self._pages[level]))
        with self._guard:
            parts = [self._read_page(level, number, window, missing) for number in numbers]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)

    def _read_page(self, level: int, number: int, window: Window, missing: float) -> Array:
        page = self._pages[level][number]
        key, (rows, columns) = page.keyframe, window
        planes, _, height, width, samples = key.shaped
        if key.is_final:
            stored = np.dtype(page.parent.byteorder + key.dtype.char)
            return _mapped(page.parent.filehandle.path, page.dataoffsets[0], stored, key, window)
        tall, wide = _segment_shape(key)
        if not key.is_tiled and tall < height and key.nbytes * len(self._pages[level]) > _CACHE:
            spool = self._spools.get((level, number)) or self._spools.setdefault(
                (level, number), _Spool(key, partial(self._decode, level, number))
            )
            return spool.read(window)
        down, across = -(-height // tall), -(-width // wide)
        size = rows.stop - rows.start, columns.stop - columns.start
        result = np.empty((*size, planes * samples), key.dtype)
        for plane, i, j in product(range(planes), _touched(rows, tall), _touched(columns, wide)):
            segment = self._segment(level, number, (plane * down + i) * across + j)
            (to_y, from_y), (to_x, from_x) = _overlap(rows, i, tall), _overlap(columns, j, wide)
            part = result[to_y, to_x, plane * samples : (plane + 1) * samples]
            part[:] = missing if segment is None else segment[0, from_y, from_x]
        return result


class _Spool:
    """Keeps decoded strips in a temporary file, since each of a row's windows crosses them all."""

    def __init__(self, key: Any, decode: Callable[[int], Array | None]) -> None:
        self._key, self._decode = key, decode
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the image
        weakref.finalize(self, self._file.close)
        self._file.truncate(key.nbytes)
        self._lock = threading.Lock()
        self._missing = np.ones((key.shaped[0], -(-key.imagelength // key.rowsperstrip)), bool)

    def read(self, window: Window) -> Array:
        key, strips = self._key, _touched(window[0], self._key.rowsperstrip)
        row_bytes = key.imagewidth * key.shaped[4] * key.dtype.itemsize
        with self._lock:
            wanted = np.argwhere(self._missing[:, strips]) + np.array([0, strips.start])
            for plane, strip in wanted.tolist():
                top = strip * key.rowsperstrip
                if (pixels := self._decode(plane * self._missing.shape[1] + strip)) is not None:
                    self._file.seek((plane * key.imagelength + top) * row_bytes)
                    self._file.write(np.ascontiguousarray(pixels[0, : key.imagelength - top]).data)
                self._missing[plane, strip] = False
            self._file.flush()
            return _mapped(self._file, 0, key.dtype, key, window)


def _mapped(file: Any, offset: int, stored: np.dtype[Any], key: Any, window: Window) -> Array:
    """The map is dropped at once, so that its pages do not add up in memory."""
    planes, _, height, width, samples = key.shaped
    mapped = np.asarray(np.memmap(file, stored, "r", offset, (planes, height, width, samples)))
    return np.concatenate(list(mapped[:, *window]), 2, dtype=key.dtype)


def _check(page: Any) -> None:
    key = page.keyframe
    if key.dtype is None or key.shaped[1] != 1:
        raise InputError("its samples are of a kind that cannot be read: export it as OME-TIFF")
    ends = np.add(page.dataoffsets, page.databytecounts, dtype=np.float64)
    if len(ends) == 0 or ends.max() > page.parent.filehandle.size:
        raise InputError("it is truncated: its pixels run past the end of the file")
    if not key.is_contiguous and len(ends) < math.prod(key.chunked):
        raise InputError("it is damaged: it lists fewer tiles or strips than its size needs")


def _segment_shape(key: Any) -> tuple[int, int]:
    if key.is_tiled:
        return key.tilelength, key.tilewidth
    return min(key.rowsperstrip or key.imagelength, key.imagelength), key.imagewidth


def _segment_bytes(key: Any) -> int:
    return int(math.prod(_segment_shape(key)) * key.shaped[4] * key.dtype.itemsize)


def _held_bytes(pages: list[Any]) -> int:
    """Return what a read of one pixel decodes: a segment of each of a level's channels."""
    packed = (page.keyframe for page in pages if not page.keyframe.is_final)
    return sum(_segment_bytes(key) * key.shaped[0] for key in packed)


def _touched(side: slice, length: int) -> range:
    return range(side.start // length, (side.stop - 1) // length + 1)


def _overlap(side: slice, index: int, length: int) -> tuple[slice, slice]:
    """Return the shared stretch, in the window's and in the segment's own indices."""
    first = index * length
    start, stop = max(side.start, first), min(side.stop, first + length)
    return slice(start - side.start, stop - side.start), slice(start - first, stop - first)


def _decode(
    pages: list[list[Any]], lock: threading.Lock, level: int, number: int, index: int
) -> Array | None:
    page = pages[level][number]
    if not page.databytecounts[index]:
        return None
    handle = page.parent.filehandle
    with lock:
        if handle.closed:  # tifffile closes the other files of an OME set.
            handle.open()
        handle.seek(page.dataoffsets[index])
        data = handle.read(page.databytecounts[index])
        decode = page.keyframe.decode
    key = page.keyframe
    if key.compression == COMPRESSION.JPEG and key.shaped[0] > 1:
        # Bio-Formats tags these as YCbCr, but each is a grey JPEG of red, green or blue.
        return np.asarray(imagecodecs.jpeg8_decode(data, tables=page.jpegtables))[None, ..., None]
    tables = {"jpegtables": page.jpegtables, "jpegheader": page.keyframe.jpegheader}
    segment: Array = decode(data, index, **tables)[0]
    return segment
