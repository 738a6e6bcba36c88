"""Opens images through the reader plugins."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from histowarp import numerics
from histowarp.composition.choosing import reader_for
from histowarp.composition.registry import Registry
from histowarp.files.tables.finding import is_named_as_table
from histowarp.inputs.density import open_density
from histowarp.inputs.gap_filling import GapFilled
from histowarp.inputs.unsupported import CONVERT, is_unsupported, unsupported_kind
from histowarp.inputs.xarrays import XarraySource, is_xarray
from histowarp.interfaces.formats import Reader, Selection, head_of
from histowarp.values.arrays import Array
from histowarp.values.errors import HistowarpError, InputError, PluginError
from histowarp.values.grid import Grid, Window
from histowarp.values.paths import FilePath, refuse_address
from histowarp.values.source import ArraySource, ImageSource

ImageLike: TypeAlias = FilePath | Array | ImageSource


class UnreadableError(InputError):
    """An image file is at fault, and the message names it."""


def open_image(
    image: ImageLike,
    *,
    scene: int | None = None,
    plane: int | None = None,
    registry: Registry | None = None,
) -> ImageSource:
    """Open a file lazily, by its content, or wrap an array or an xarray image.

    Scenes and planes count from 1. A table of cells or spots opens as the density of its points.
    """
    if isinstance(image, ImageSource):
        return image
    if is_xarray(image):
        return XarraySource(image, Selection(scene, plane))
    if not isinstance(image, str | PathLike):
        return ArraySource(np.asarray(image))
    path = Path(image)
    registry = registry or Registry.installed()
    with naming(path):
        head = head_of(path)
        if not (head or path.is_dir()):
            raise InputError("it is empty")
        reader = reader_for(Reader, path, head, registry)
        if reader is None and is_named_as_table(path):
            return open_density(path, registry)
        if reader is None:
            names = ", ".join(sorted(cls.name for cls in registry.all_of(Reader)))
            unknown = f"it is not an image that any reader knows ({names})"
            raise InputError(unsupported_kind(path, head) or unknown)
    with naming(path, reader):
        return _NamedSource(reader, path, Selection(scene, plane))


def image_files(path: Path, registry: Registry, scene: int | None = None) -> list[Path]:
    """Return every file and folder that an image consists of, as far as it can be opened."""
    with suppress(InputError):
        info = open_image(path, scene=scene or 1, plane=1, registry=registry).info
        return list(dict.fromkeys([path, *info.files, *info.companions]))
    return [path]


@contextmanager
def naming(path: Path, reader: Reader | None = None) -> Iterator[None]:
    """Name the file in any error, since decoders fail in more ways than can be listed."""
    refuse_address(path)
    try:
        yield
    except (PluginError, MemoryError):
        raise
    except Exception as error:
        known = isinstance(error, HistowarpError) or getattr(error, "strerror", None)
        cause = getattr(error, "strerror", None) or error
        source = f"reader {reader.name!r} says: " if reader else ""
        if not known and is_unsupported(error):
            cause = f"it is of a kind that cannot be read ({source}{cause}): {CONVERT}"
        elif not known:
            cause = f"it is damaged or truncated ({source}{cause})"
        raise UnreadableError(f"cannot read {path}: {cause}") from error


class _NamedSource(ImageSource):
    """Names the file in errors of later reads, and holds its reader to the contract."""

    def __init__(self, reader: Reader, path: Path, selection: Selection) -> None:
        self._reader = reader
        self._path, self._absolute = path, path.absolute()
        self._selection = selection
        self._source = reader.open(path, selection)
        self.info = self._source.info

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process opens the file again."""
        return type(self), (self._reader, self._absolute, self._selection)

    def read(self, level: int, window: Window) -> Array:
        with naming(self._path, self._reader):
            pixels = self._source.read(level, window)
        shape = *(side.stop - side.start for side in window), len(self.info.channels)
        if pixels.shape != shape or pixels.dtype != self.info.dtype:
            raise PluginError(
                f"reader {self._reader.name!r} returned {pixels.dtype} {pixels.shape} from "
                f"{self._path}, not {self.info.dtype} {shape}"
            )
        return pixels

    def read_labels(self, window: Window) -> Array:
        with naming(self._path, self._reader):
            return self._source.read_labels(window)


def with_channel(scan: "numerics.Scan", channel: str | None) -> "numerics.Scan":
    """Return the chosen channel, or all of them, with the coarse levels kept in memory."""
    if scan.source.info.dtype.kind == "f":
        scan = numerics.Scan(GapFilled(scan.source), scan.grid)
    if not channel:
        return scan.with_overview()
    info = scan.source.info
    return scan.mixed(np.eye(len(info.channels))[info.channel_index(str(channel))].tolist())


def open_on(image: ImageLike, grid: Grid, *, registry: Registry | None = None) -> "numerics.Scan":
    """Open an image that shows at any size what `grid` shows, such as a side's labels or mask.

    The scan lies in that grid's world, so give a side's own `grid`.
    """
    source = open_image(image, registry=registry)
    name = str(image) if isinstance(image, str | PathLike) else "the array"
    return numerics.Scan(source, grid_within(source, grid, name))


def grid_within(source: ImageSource, grid: Grid, name: str) -> Grid:
    """Place an image that shows what `grid` shows at any size, or that was warped onto it."""
    (rows, columns), (height, width), place = source.info.shape, grid.shape, source.info.place
    if place and place.within == grid.shape:
        spacing = np.multiply(place.grid.spacing, grid.spacing)
        return Grid((rows, columns), spacing, grid.to_world([place.grid.origin])[0], grid.unit)
    if (rows, columns) == (height, width):
        return grid
    if source.info.table_origin is not None:
        raise InputError(f"{name} is a table of points, not an image: `points` carries tables")
    if place and not np.allclose(place.grid.extent, place.within[::-1], 0, 2 * place.grid.pixel):
        raise InputError(
            f"{name} is a crop of an image of {place.within[1]} x {place.within[0]} pixels, "
            f"not of this one of {width} x {height}"
        )
    slack = 0.005 + 1.5 / min(rows, columns, height, width)
    if grid.calibrated and (size := source.info.pixel_size):
        extent = np.multiply(size, (columns, rows))
        if np.abs(np.log(extent / grid.extent)).max() > slack:
            own, wanted = (
                "{:.4g} x {:.4g} mm".format(*np.divide(e, 1000)) for e in (extent, grid.extent)
            )
            raise InputError(
                f"{name} covers {own} by its own pixel size, and its image {wanted}: "
                "it is a crop, or its pixel size is wrong"
            )
        return Grid((rows, columns), size, grid.corners[0] + np.divide(size, 2), grid.unit)
    # Its pixels are shaped like the image's own, or they are square, as `warp` writes them.
    aspects = np.array([width / height, grid.extent[0] / grid.extent[1]])
    if np.abs(np.log(aspects * rows / columns)).min() > slack:
        raise InputError(
            f"{name} has {columns} x {rows} pixels, which is not the shape of its image, "
            f"{width} x {height}, at any size"
        )
    return grid.with_shape((rows, columns))
