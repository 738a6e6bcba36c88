"""Reads windows of TIFF pages by decoding only the tiles or strips that they touch."""

import math
import threading
from functools import lru_cache, partial
from itertools import product
from typing import Any

import numpy as np

from histowarp.plugin import Array, InputError, Window
from histowarp_plugins.readers._common import MAX_DECODED_BYTES, brightest

_TILE_CACHE = 96 * 2**20
_STRIP_CACHE = 2**30
"""A turned window crosses many strips, and its neighbours cross the same ones."""


class PageReader:
    """`pages[level]` lists the pages whose samples are stacked as channels."""

    def __init__(self, pages: list[list[Any]]) -> None:
        self._pages = pages
        for page in pages[0]:
            _check(page)
        first = pages[0][0].keyframe
        budget = _TILE_CACHE if first.is_tiled else _STRIP_CACHE
        kept = max(budget // _segment_bytes(first), len(pages[0]) * first.shaped[0])
        self._segment = lru_cache(kept)(partial(_decode, pages, threading.Lock()))

    def read(self, level: int, window: Window, *, white: bool = False) -> Array:
        """Tiles that the file leaves out are zero, or else `white`."""
        numbers = range(len(self._pages[level]))
        parts = [self._read_page(level, number, window, white) for number in numbers]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)

    def _read_page(self, level: int, number: int, window: Window, white: bool) -> Array:
        page = self._pages[level][number]
        key, (rows, columns) = page.keyframe, window
        planes, _, height, width, samples = key.shaped
        if key.is_final:
            stored = np.dtype(page.parent.byteorder + key.dtype.char)
            shape = planes, height, width, samples
            mapped = np.memmap(page.parent.filehandle.path, stored, "r", page.dataoffsets[0], shape)
            return np.concatenate(list(np.asarray(mapped[:, rows, columns])), 2, dtype=key.dtype)
        tall, wide = _segment_shape(key)
        down, across = -(-height // tall), -(-width // wide)
        size = rows.stop - rows.start, columns.stop - columns.start
        result = np.empty((*size, planes * samples), key.dtype)
        missing = brightest(result) if white else 0
        for plane, i, j in product(range(planes), _touched(rows, tall), _touched(columns, wide)):
            segment = self._segment(level, number, (plane * down + i) * across + j)
            (to_y, from_y), (to_x, from_x) = _overlap(rows, i, tall), _overlap(columns, j, wide)
            part = result[to_y, to_x, plane * samples : (plane + 1) * samples]
            part[:] = missing if segment is None else segment[0, from_y, from_x]
        return result


def _check(page: Any) -> None:
    key = page.keyframe
    if key.dtype is None or key.shaped[1] != 1:
        raise InputError("its samples are of a kind that cannot be read")
    ends = np.add(page.dataoffsets, page.databytecounts, dtype=np.float64)
    if len(ends) == 0 or ends.max() > page.parent.filehandle.size:
        raise InputError("it is truncated: its pixels run past the end of the file")
    if not key.is_final and _segment_bytes(key) > MAX_DECODED_BYTES:
        raise InputError(
            f"one strip or tile is past the limit of {MAX_DECODED_BYTES >> 30} GB: "
            "convert it to a tiled TIFF"
        )
    if not key.is_contiguous and len(ends) < math.prod(key.chunked):
        raise InputError("it is damaged: it lists fewer tiles or strips than its size needs")


def _segment_shape(key: Any) -> tuple[int, int]:
    if key.is_tiled:
        return key.tilelength, key.tilewidth
    return min(key.rowsperstrip or key.imagelength, key.imagelength), key.imagewidth


def _segment_bytes(key: Any) -> int:
    return int(math.prod(_segment_shape(key)) * key.shaped[4] * key.dtype.itemsize)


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
    tables = {"jpegtables": page.jpegtables, "jpegheader": page.keyframe.jpegheader}
    segment: Array = decode(data, index, **tables)[0]
    return segment
