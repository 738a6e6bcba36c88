"""The working image that algorithms see."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import attrs
import numpy as np

from histowarp.values.arrays import Array
from histowarp.values.frames import Frame
from histowarp.values.grid import Grid
from histowarp.values.source import ArraySource, ImageInfo

T = TypeVar("T")


@attrs.frozen(eq=False)
class Colours:
    """All the channels of a working image, with the values that its file holds.

    `pixels` is float32 (rows, columns, channels), and holds the `background` (channels,) where the
    image is not valid. `info` has the channels' names, the file's `dtype`, and `rgb`.
    """

    pixels: Array
    background: Array
    info: ImageInfo


@attrs.frozen(eq=False)
class Image:
    """Grey `pixels` (float32, 0 to 1) on a `grid`, and whether each is `valid` to match on.

    Both arrays are (rows, columns), and may not be changed. Pixels that are not valid hold the
    `background`, the tone of glass or wax. `rgb` says whether `colours` are red, green and blue.
    `frame` says which of the user's images it shows. Trust it over an argument's name, since
    `two-way` also calls its solver with the two swapped.
    """

    pixels: Array
    valid: Array
    grid: Grid
    background: float = attrs.field(default=0.0, kw_only=True)
    rgb: bool = attrs.field(default=False, kw_only=True)
    frame: Frame | None = attrs.field(default=None, kw_only=True)
    _colours: Callable[["Image"], Colours] | None = attrs.field(
        default=None, kw_only=True, repr=False
    )
    _derived: dict[Hashable, Any] = attrs.field(factory=dict, init=False, repr=False)
    _locks: dict[Hashable, threading.Lock] = attrs.field(factory=dict, init=False, repr=False)

    def colours(self) -> Colours:
        """Return the colours or channels on the same grid. They are read on the first call.

        If the user chose a channel, it is the only one. An image made from bare `pixels` has those.
        """
        return self.derive(self._colours or _grey_as_colours)

    def derive(self, compute: Callable[..., T], *arguments: Hashable) -> T:
        """Return `compute(self, *arguments)`, computed once however often it is asked for."""
        key = (compute, arguments)
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._derived:
                self._derived[key] = compute(self, *arguments)
            result: T = self._derived[key]
        return result


def _grey_as_colours(image: Image) -> Colours:
    return Colours(image.pixels[..., None], np.zeros(1, np.float32), ArraySource(image.pixels).info)
