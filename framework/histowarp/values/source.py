"""Lazy images: levels, channels and a read of one region."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from histowarp.values.arrays import Array
from histowarp.values.errors import InputError
from histowarp.values.grid import Grid, Window
from histowarp.values.place import Place

MAX_SIDE = 2_000_000
MAX_PIXELS = 200 * 10**9
MAX_CHANNELS = 512


def check_size(shape: tuple[int, int]) -> None:
    rows, columns = shape
    if max(shape) > MAX_SIDE or rows * columns > MAX_PIXELS:
        raise InputError(
            f"{columns} x {rows} pixels is past the limit of {MAX_SIDE:,} a side "
            f"and {MAX_PIXELS // 10**9} gigapixels"
        )


def usable_type(stored: np.dtype[np.generic]) -> np.dtype[np.generic]:
    """Return the type in which a source gives such pixels, since kernels take no other."""
    wider = {"bool": np.uint8, "float16": np.float32}
    return np.dtype(wider.get(stored.name, stored)).newbyteorder("=")


@attrs.frozen
class Channel:
    """A channel's name, and its (red, green, blue) from 0 to 255 if the file gives one.

    One that is named by its marker can also be chosen by its `dye`.
    """

    name: str = ""
    colour: tuple[int, int, int] | None = None
    dye: str = attrs.field(default="", eq=False, repr=False)


RGB = (Channel("red", (255, 0, 0)), Channel("green", (0, 255, 0)), Channel("blue", (0, 0, 255)))
"""The channels of a colour image."""


@attrs.frozen(kw_only=True)
class ImageInfo:
    """What is known of an image before a pixel is read.

    `levels` run from the full resolution down, each a grid in full-resolution pixels.
    `pixel_size` is (x, y) in µm, and None unless the file holds a real calibration.
    `viewer_origin` is the pixel (x, y) that QuPath shows at its top left corner.
    `fiji_pixel_size` is (x, y) in the unit that Fiji shows, where that is not `pixel_size`'s.
    `place` is what `warp` or `merge` stored. The file has so many `planes`, `plane_spacing` µm
    apart. `orientation` is the EXIF number by which pictures for people are turned. `files` are
    all the files and folders that hold its pixels, by default the one that was opened.
    `companions` are any others that it consists of, such as its metadata or its other scenes.
    `icc_profile` is the colour profile that the file holds. The density of a table's points has a
    `table_origin`: the (x, y) of its first pixel in the table's coordinates.
    """

    levels: tuple[Grid, ...]
    dtype: np.dtype[np.generic]
    channels: tuple[Channel, ...]
    lossy: bool = False
    pixel_size: tuple[float, float] | None = None
    pixel_size_source: str = ""
    viewer_origin: tuple[float, float] = (0.0, 0.0)
    fiji_pixel_size: tuple[float, float] | None = None
    place: Place | None = None
    planes: int = 1
    plane_spacing: float | None = None
    orientation: int = 1
    files: tuple[Path, ...] = ()
    companions: tuple[Path, ...] = ()
    icc_profile: bytes | None = attrs.field(default=None, repr=False)
    table_origin: tuple[float, float] | None = None

    def __attrs_post_init__(self) -> None:
        check_size(self.shape)
        if len(self.channels) > MAX_CHANNELS:
            raise InputError(f"{len(self.channels)} channels is past the limit of {MAX_CHANNELS}")
        if self.dtype.kind not in "uif":
            raise InputError(f"pixels of type {self.dtype} are not an image")

    @property
    def shape(self) -> tuple[int, int]:
        """(rows, columns) at full resolution."""
        return self.levels[0].shape

    @property
    def rgb(self) -> bool:
        """Whether the channels are red, green and blue."""
        return self.channels == RGB

    def channel_index(self, choice: str) -> int:
        """Find a channel by its name, in any letter case, or by its number from 1."""
        names = [channel.name.casefold() for channel in self.channels]
        for known in (names, [channel.dye.casefold() for channel in self.channels]):
            if known.count(choice.casefold()) == 1:
                return known.index(choice.casefold())
        if self.rgb and choice.casefold() in ("r", "g", "b"):
            return "rgb".index(choice.casefold())
        if choice.isdecimal() and 1 <= int(choice) <= len(names):
            return int(choice) - 1
        listed = ", ".join(f"{n} {c.name}".strip() for n, c in enumerate(self.channels, 1))
        raise InputError(f"no single channel is called {choice!r}; choose from: {listed}")


def rgb_if_so_named(channels: tuple[Channel, ...]) -> tuple[Channel, ...]:
    """Return `RGB` for channels that are called red, green and blue, or r, g and b."""
    names = [channel.name.casefold() for channel in channels]
    return RGB if names in (["red", "green", "blue"], ["r", "g", "b"]) else channels


class ImageSource(ABC):
    """An image that is read a region at a time, from any thread. A subclass sets `info`."""

    info: ImageInfo

    @abstractmethod
    def read(self, level: int, window: Window) -> Array:
        """Return (rows, columns, channels) for a window that lies inside the level."""

    def read_labels(self, window: Window) -> Array:
        """Return full-resolution values as stored: a palette's indices, and 0 where transparent."""
        return self.read(0, window)


class ArraySource(ImageSource):
    """An array of (rows, columns) or (rows, columns, channels). Three integer channels are RGB.

    `facts` are other fields of its `ImageInfo`, such as `pixel_size` and `channels`.
    """

    def __init__(self, pixels: Array, **facts: Any) -> None:
        if pixels.ndim not in (2, 3) or pixels.size == 0:
            raise InputError(
                f"an image must be (rows, columns) or (rows, columns, channels), not {pixels.shape}"
            )
        dtype = usable_type(pixels.dtype)
        self._pixels = np.atleast_3d(pixels.astype(dtype, copy=False))
        if self._pixels.shape[2] == 4 and dtype == np.uint8 and (pixels[..., 3] == 255).all():
            self._pixels = self._pixels[..., :3]  # Opaque RGBA.
        count = self._pixels.shape[2]
        facts.setdefault(
            "channels", RGB if count == 3 and pixels.dtype.kind == "u" else (Channel(),) * count
        )
        self.info = ImageInfo(levels=(Grid(pixels.shape[:2]),), dtype=self._pixels.dtype, **facts)

    def read(self, level: int, window: Window) -> Array:
        return self._pixels[window]
