"""Large arrays whose memory is kept for the next ones.

The system takes such memory back at once, and clears it page by page for the next pair. That is a
seventh of a small registration's time.
"""

import math
import threading
import weakref

import numpy as np
from numpy.typing import DTypeLike

from histowarp.values.arrays import Array

_SMALLEST, _LARGEST, _KEPT = 2**18, 48 * 2**20, 160 * 2**20
_CACHE_LINE = 64

_free: list[Array] = []
_lock = threading.Lock()


def recycled(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Return what `numpy.empty` does. Up to 160 MB of such arrays' memory is used again."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if not _SMALLEST <= size <= _LARGEST:
        return _aligned_bytes(size).view(dtype).reshape(shape)
    with _lock:
        fitting = [n for n, block in enumerate(_free) if size <= len(block) <= 3 * size]
        block = _free.pop(fitting[-1]) if fitting else _aligned_bytes(size + size // 4)
        while sum(map(len, _free)) > _KEPT - _LARGEST:
            del _free[0]
    # Every view keeps `owner` alive, since numpy looks no further than an array over a buffer.
    owner = np.frombuffer(block.data[:size], dtype)
    weakref.finalize(owner, _free.append, block).atexit = False
    return owner.reshape(shape)


def _aligned_bytes(size: int) -> Array:
    """Start on a cache line, since a vector that lies across two takes twice as long to load."""
    spare = np.empty(size + _CACHE_LINE, np.uint8)
    return spare[-spare.ctypes.data % _CACHE_LINE :][:size]
