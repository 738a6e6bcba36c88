"""Components that turn files into images, and images into files."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Literal, TypeAlias

import attrs
import numpy as np

from histowarp.interfaces.component import Component
from histowarp.values.arrays import Array
from histowarp.values.errors import InputError
from histowarp.values.grid import Grid
from histowarp.values.place import Place
from histowarp.values.source import RGB, Channel, ImageSource


@attrs.frozen
class Selection:
    """Which image of a file is meant, counted from 1. None means that the user has not said."""

    scene: int | None = None
    plane: int | None = None

    def index(self, what: Literal["scene", "plane"], count: int, details: str = "") -> int:
        """Return the chosen index from 0, or ask for one where there is a choice."""
        chosen = self.scene if what == "scene" else self.plane
        if chosen is None and count > 1:
            raise InputError(
                f"it holds {count} {what}s{details}: choose one from 1 to {count} with "
                f"--fixed-{what} or --moving-{what} (for an image to warp, --{what})"
            )
        if chosen is not None and not 1 <= chosen <= count:
            raise InputError(f"it has no {what} {chosen}, only {count}")
        return (chosen or 1) - 1


def head_of(path: Path) -> bytes:
    """Return what `Reader.accepts` is shown of a file."""
    if path.is_dir():
        return b""
    with path.open("rb") as file:
        return file.read(512)


class Reader(Component, ABC):
    """Of the readers that accept a file, the one with the highest `priority` opens it."""

    kind: ClassVar[str] = "reader"
    priority: ClassVar[int] = 0

    @abstractmethod
    def accepts(self, path: Path, head: bytes) -> bool:
        """Decide quickly. `head` holds the file's first 512 bytes; a folder has none."""

    @abstractmethod
    def open(self, path: Path, selection: Selection) -> ImageSource:
        """Read the header, and leave the pixels for later."""


@attrs.frozen(kw_only=True, slots=False)
class Layout:
    """An image to be written. A volume has several `planes`, `plane_spacing` µm apart.

    `lossy` allows JPEG. The reduced levels of `labels` are picked, not averaged. The grid's
    origin counts from the target image's first pixel. A writer stores `place` for `--onto`,
    and `icc_profile` for viewers.
    """

    grid: Grid
    dtype: np.dtype[np.generic]
    channels: tuple[Channel, ...]
    lossy: bool = False
    labels: bool = False
    planes: int = 1
    plane_spacing: float | None = None
    tile: int = 512
    place: Place | None = None
    icc_profile: bytes | None = attrs.field(default=None, repr=False)

    @property
    def rgb(self) -> bool:
        """Whether the channels are red, green and blue."""
        return self.channels == RGB

    @cached_property
    def levels(self) -> list[Grid]:
        """The grid, halved until it fits one tile."""
        levels = [self.grid]
        while max(levels[-1].shape) > self.tile:
            levels.append(levels[-1].reduced(2))
        return levels


@attrs.frozen(eq=False)
class Tile:
    """`pixels` (rows, columns, channels) start at [top, left] of a level, and end with it."""

    plane: int
    level: int
    top: int
    left: int
    pixels: Array


TileSink: TypeAlias = Callable[[Tile], None]
"""What a writer yields: it is called with every tile."""


class Writer(Component, ABC):
    """The writer with the longest of the `endings` that match a name writes that file.

    One that can write JPEG, where a layout is `lossy`, sets `has_jpeg`. One that can store a
    colour profile sets `max_profile_bytes`.
    """

    kind: ClassVar[str] = "writer"
    endings: ClassVar[tuple[str, ...]]
    has_jpeg: ClassVar[bool] = False
    max_profile_bytes: ClassVar[int] = 0

    @abstractmethod
    def create(self, path: Path, layout: Layout) -> AbstractContextManager[TileSink]:
        """Yield a function that takes every tile of every level, in any order, from any thread.

        `path` is in a scratch folder; the core moves it into place once the block has ended.
        """
