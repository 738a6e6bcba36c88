"""An image source that behaves as a read-only array."""

import itertools
import operator
from typing import Any

import attrs
import numpy as np
from numpy.typing import DTypeLike

from histowarp import numerics
from histowarp.values.arrays import Array
from histowarp.values.errors import InputError, missing_extra
from histowarp.values.grid import Grid, Window
from histowarp.values.source import Channel, ImageSource

_CHUNK = 1024
_GAP = 128
"""Across a gap of fewer pixels, one read is quicker than two."""


@attrs.frozen(eq=False, repr=False)
class LazyImage:
    """An array of (rows, columns, channels) that computes only the pixels that are sliced.

    `grid` places it in the target image's world. It can be pickled, and opens its file again.
    """

    source: ImageSource
    grid: Grid
    level: int = 0

    ndim = 3

    @property
    def shape(self) -> tuple[int, int, int]:
        """(rows, columns, channels)."""
        return (*self.source.info.levels[self.level].shape, len(self.channels))

    @property
    def dtype(self) -> np.dtype[np.generic]:
        """The type of its values."""
        return self.source.info.dtype

    @property
    def size(self) -> int:
        """The number of its values."""
        return self.grid.size * len(self.channels)

    @property
    def channels(self) -> tuple[Channel, ...]:
        """Each channel's name and colour."""
        return self.source.info.channels

    @property
    def levels(self) -> list["LazyImage"]:
        """Itself, and then each of half the size. They are read from the source's own levels."""
        count = len(self.source.info.levels) - self.level
        halves = (
            LazyImage(self.source, self.grid.reduced(2**n), self.level + n) for n in range(1, count)
        )
        return [self, *halves]

    def to_dask(self, chunks: int = _CHUNK) -> Any:
        """Return a Dask array, in squares of so many pixels with all their channels."""
        try:
            from dask import array
        except ImportError as error:
            raise missing_extra("to_dask", "cluster") from error
        meta = np.empty((0, 0, 0), self.dtype)
        return array.from_array(self, (chunks, chunks, -1), name=False, fancy=False, meta=meta)  # type: ignore[no-untyped-call]

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

    def __getitem__(self, key: Any) -> Array:
        keys = list(key if isinstance(key, tuple) else (key,))
        if any(part is None or np.ndim(part) > 1 for part in keys):
            raise InputError("slice a lazy image by numbers, ranges or lists, and reshape after")
        gaps = [at for at, part in enumerate(keys) if part is Ellipsis] or [len(keys)]
        others = len(keys) - (gaps[0] < len(keys))
        keys[gaps[0] : gaps[0] + 1] = [slice(None)] * (3 - others)
        if len(keys) > self.ndim:
            raise IndexError(f"a lazy image has {self.ndim} axes, not {len(keys)}")
        channels, inner_channels = _wanted(keys[2], self.shape[2])
        if np.ndim(keys[0]) == np.ndim(keys[1]) == 1:
            rows, columns = np.broadcast_arrays(*map(_indices, keys[:2], self.shape))
            return np.asarray(
                self._at(rows, columns, channels)[np.arange(len(rows)), inner_channels]
            )
        (rows, inner_rows), (columns, inner_columns) = map(_wanted, keys[:2], self.shape)
        crossings = self._crossings(rows, columns, channels)
        return np.asarray(crossings[inner_rows, inner_columns, inner_channels])

    def _crossings(self, rows: Array, columns: Array, channels: Array) -> Array:
        """Return the pixels where ascending rows and columns cross, a block at a time."""
        pixels = np.empty((len(rows), len(columns), len(channels)), self.dtype)

        def fill(block: Window) -> None:
            down, across = rows[block[0]], columns[block[1]]
            found = self.source.read(self.level, (_span(down), _span(across)))
            for axis, wanted in enumerate((down - down[0], across - across[0], channels)):
                found = found if len(wanted) == found.shape[axis] else found.take(wanted, axis)
            pixels[block] = found

        numerics.parallel_map(fill, list(itertools.product(_runs(rows), _runs(columns))))
        return pixels

    def _at(self, rows: Array, columns: Array, channels: Array) -> Array:
        """Return the pixels at paired rows and columns. Neighbours are read together."""
        pixels = np.empty((len(rows), len(channels)), self.dtype)

        def fill(group: Array) -> None:
            down, across = rows[group], columns[group]
            found = self.source.read(self.level, (_span(down), _span(across)))
            pixels[group] = found[down - down.min(), across - across.min()][:, channels]

        squares = rows // _GAP * self.shape[1] + columns // _GAP
        order = np.argsort(squares)
        groups = np.split(order, np.flatnonzero(np.diff(squares[order])) + 1)
        numerics.parallel_map(fill, [group for group in groups if len(group)])
        return pixels

    def __repr__(self) -> str:
        return f"<LazyImage {self.shape} {self.dtype}>"


def _indices(key: Any, length: int) -> Array:
    """Return the indices from 0 that a list or a mask stands for."""
    return np.asarray(np.arange(length)[key])


def _wanted(key: Any, length: int) -> tuple[Array, Any]:
    """Return the indices that a key asks for, ascending, and the key that picks among those."""
    if isinstance(key, slice):
        wanted = range(length)[key]
        order = slice(None, None, 1 if wanted.step > 0 else -1)
        return np.arange(wanted.start, wanted.stop, wanted.step)[order], order
    if np.ndim(key) == 0:
        return np.array([range(length)[operator.index(key)]]), 0
    distinct, places = np.unique(_indices(key, length), return_inverse=True)
    return distinct, places


def _runs(indices: Array) -> list[slice]:
    """Split ascending indices at wide gaps and at the borders of chunks."""
    breaks = (np.diff(indices) > _GAP) | (np.diff(indices // _CHUNK) > 0)
    ends = [0, *(np.flatnonzero(breaks) + 1).tolist(), len(indices)]
    return [slice(start, stop) for start, stop in itertools.pairwise(ends) if stop > start]


def _span(indices: Array) -> slice:
    return slice(int(indices.min()), int(indices.max()) + 1)
