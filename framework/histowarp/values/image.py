"""The working image that algorithms see."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import attrs

from histowarp.values.arrays import Array
from histowarp.values.grid import Grid

T = TypeVar("T")


@attrs.frozen(eq=False)
class Image:
    """Grey `pixels` (float32, 0 to 1) on a grid, and whether each is `valid` to match on.

    Neither array may be changed. Pixels that are not valid hold the background.
    """

    pixels: Array
    valid: Array
    grid: Grid
    _derived: dict[Hashable, Any] = attrs.field(factory=dict, init=False, repr=False)
    _lock: threading.RLock = attrs.field(factory=threading.RLock, init=False, repr=False)

    def derive(self, compute: Callable[..., T], *arguments: Hashable) -> T:
        """Return `compute(self, *arguments)`, computed once however often it is asked for."""
        key = (compute, arguments)
        with self._lock:
            if key not in self._derived:
                self._derived[key] = compute(self, *arguments)
            result: T = self._derived[key]
        return result
