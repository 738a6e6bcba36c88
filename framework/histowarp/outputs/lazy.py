"""An image source that behaves as a read-only array."""

import operator
from typing import Any

import attrs
import numpy as np
from numpy.typing import DTypeLike

from histowarp.values.arrays import Array
from histowarp.values.errors import InputError, missing_extra
from histowarp.values.grid import Grid
from histowarp.values.source import Channel, ImageSource

_CHUNK = 1024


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
        (rows, inner_rows), (columns, inner_columns) = map(_span, keys[:2], self.shape)
        if rows.stop > rows.start and columns.stop > columns.start:
            pixels = self.source.read(self.level, (rows, columns))
        else:
            lengths = (side.stop - side.start for side in (rows, columns))
            pixels = np.empty((*lengths, len(self.channels)), self.dtype)
        return np.asarray(pixels[inner_rows, inner_columns, *keys[2:]])

    def __repr__(self) -> str:
        return f"<LazyImage {self.shape} {self.dtype}>"


def _span(key: Any, length: int) -> tuple[slice, Any]:
    """Return the stretch of an axis that holds what a key asks for, and the key within it."""
    if isinstance(key, slice):
        wanted = range(length)[key]
        first, last = sorted((wanted[0], wanted[-1])) if wanted else (0, -1)
        return slice(first, last + 1), slice(None, None, wanted.step)
    if np.ndim(key) == 0:
        at = range(length)[operator.index(key)]
        return slice(at, at + 1), 0
    listed = np.arange(length)[key]
    first, last = (int(listed.min()), int(listed.max())) if len(listed) else (0, -1)
    return slice(first, last + 1), listed - first
