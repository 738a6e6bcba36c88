"""Chooses a TIFF's scene and plane, and shows its samples as a viewer does."""

import logging
import math
import weakref
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import tifffile

from histowarp.plugin import Array, InputError, Window
from histowarp.plugin.formats import (
    RGB,
    Channel,
    ImageInfo,
    ImageSource,
    Place,
    Selection,
    level_grids,
    rgb_if_so_named,
    usable_type,
)
from histowarp_plugins._places import PLACE_TAG
from histowarp_plugins.readers._common import NOT_TISSUE, zero_where_transparent
from histowarp_plugins.readers.tiff._colours import Coding, Samples
from histowarp_plugins.readers.tiff._metadata import (
    channels_of,
    fiji_pixel_size_of,
    is_lossy,
    pixel_size_of,
    plane_spacing_of,
    viewer_origin_of,
    white_of,
)
from histowarp_plugins.readers.tiff._pages import PageReader
from histowarp_plugins.readers.tiff._sets import (
    companions_of,
    lacks_files,
    open_with_metadata,
    own_levels,
)

_PROBE_SIDE = 1024


def open_tiff(path: Path, selection: Selection) -> ImageSource:
    file = open_with_metadata(path)
    try:
        source = _TiffSource(file, selection)
        companions = companions_of(path, file, source.info.files)
        source.info = attrs.evolve(source.info, companions=companions)
    except BaseException:
        file.close()
        raise
    weakref.finalize(source, file.close)
    return source


def _scenes(file: Any) -> list[Any]:
    named = [s for s in file.series if (s.name or "").casefold() not in NOT_TISSUE]
    full = [s for s in named if not s.keyframe.is_reduced] or named or list(file.series)
    if not full:
        raise InputError("it holds no image; it may be truncated")
    # In a file without names, a smaller copy of the picture is a preview, not a scene.
    largest = max(full, key=lambda s: s.keyframe.imagewidth).keyframe

    def is_preview(page: Any) -> bool:
        ratio = page.imagewidth / largest.imagewidth
        return bool(ratio < 0.8 and abs(page.imagelength - ratio * largest.imagelength) < 2)

    return [s for s in full if s.kind == "ome" or not is_preview(s.keyframe)]


def _page_numbers(series: Any) -> Array:
    """Return [plane, page]: each plane has one page, or one for each channel."""
    sizes, key = dict(zip(series.axes, series.shape, strict=True)), series.keyframe
    if {sizes.get("Y", 1), sizes.get("X", 1)} != {key.imagelength, key.imagewidth}:
        raise InputError(
            f"its pages are not planes of its axes {series.axes}: save it with channels first"
        )
    leading = {axis: size for axis, size in sizes.items() if axis not in "YXS"}
    if key.samplesperpixel > 1 and "S" not in series.axes:
        leading.pop("C" if "C" in leading else next(reversed(leading)), None)
    numbers = np.arange(math.prod(leading.values())).reshape(tuple(leading.values()))
    by_plane = np.moveaxis(numbers, list(leading).index("C"), -1) if "C" in leading else numbers
    return by_plane.reshape(-1, leading.get("C", 1))


def _plane_pages(series: Any, selection: Selection) -> list[Any]:
    by_plane, key = _page_numbers(series), series.keyframe
    chosen = by_plane[selection.index("plane", len(by_plane))]
    if series.is_truncated:  # Above 4 GB, ImageJ describes the first page only.
        return [_following(key, number) for number in chosen.tolist()]
    return [series.pages[n] if n < len(series.pages) else None for n in chosen.tolist()]


def _present(file: Any, pages: list[Any]) -> list[int]:
    """Return the channels that are there. One file of a set serves for its own."""
    present = [number for number, page in enumerate(pages) if page is not None]
    if len(present) < len(pages) and not lacks_files(file):
        raise InputError("it is truncated: a plane that it declares is missing")
    if not present:
        raise InputError("this plane is in another file of its set, which is not beside it")
    if len(present) < len(pages):
        logging.getLogger("histowarp").warning(
            f"{file.filename} is one of a set: only {len(present)} of its {len(pages)} channels "
            "are beside it"
        )
    return present


def _following(first: Any, number: int) -> Any:
    offsets = tuple(offset + number * first.nbytes for offset in first.dataoffsets)
    return tifffile.TiffFrame(
        first.parent,
        number,
        keyframe=first,
        dataoffsets=offsets,
        databytecounts=first.databytecounts,
    )


class _TiffSource(ImageSource):
    def __init__(self, file: Any, selection: Selection) -> None:
        scenes = _scenes(file)
        sizes = ", ".join(f"{s.keyframe.imagewidth} x {s.keyframe.imagelength}" for s in scenes[:8])
        series = scenes[selection.index("scene", len(scenes), f" ({sizes})")]
        self.first = first = series.keyframe
        declared = [_plane_pages(level, selection) for level in series.levels]
        present = _present(file, declared[0])
        pages = [[level[number] for number in present] for level in declared]
        if series.is_multifile or len(present) < len(declared[0]):
            pages = own_levels(pages[0])
        if any(page is None for level in pages for page in level):
            raise InputError("it is truncated: a level that it declares is missing")
        shapes = [(page.keyframe.imagelength, page.keyframe.imagewidth) for page, *_ in pages]
        slide = file.is_svs or file.is_ndpi or file.is_qpi or file.is_ome
        held_in = (page.parent.filehandle.path for page in series.pages if page is not None)
        levels = level_grids(shapes)
        self._reader = PageReader(pages)
        middle = levels[-1].window(levels[-1].centre[None], _PROBE_SIDE // 2)
        self._samples = Samples.of(
            first, len(pages[0]), lambda: self._reader.read(len(levels) - 1, middle)
        )
        self._white = white_of(file, series)
        size, size_source = pixel_size_of(file, series)
        self.info = ImageInfo(
            levels=levels,
            dtype=usable_type(
                np.dtype("u1") if self._samples.coding == Coding.PALETTE else first.dtype
            ),
            channels=self._channels(file, series, declared[0], present),
            lossy=is_lossy(file, first),
            viewer_origin=viewer_origin_of(file, first),
            orientation=1 if slide else int(first.tags.valueof("Orientation", 1)),
            files=tuple(map(Path, dict.fromkeys(held_in)))
            if series.is_multifile
            else (Path(file.filehandle.path),),
            pixel_size=size,
            pixel_size_source=size_source,
            fiji_pixel_size=fiji_pixel_size_of(file, series),
            place=Place.from_text(first.tags.valueof(PLACE_TAG), shapes[0]),
            planes=len(_page_numbers(series)),
            plane_spacing=plane_spacing_of(file, series),
            icc_profile=first.iccprofile,
        )

    def read(self, level: int, window: Window) -> Array:
        # Scanners leave out the tiles of empty glass.
        glass = self._samples.coding == Coding.RGB and self.info.rgb and not self._samples.alpha
        pixels = self._samples.shown(self._stored(level, window, self._white if glass else 0))
        return pixels[..., : len(self.info.channels)].astype(self.info.dtype, copy=False)

    def read_labels(self, window: Window) -> Array:
        pixels = self._stored(0, window, missing=0)
        if self._samples.alpha:
            return zero_where_transparent(pixels)
        if self._samples.coding == Coding.PALETTE:
            return pixels
        if self._samples.coloured:
            pixels = self._samples.shown(pixels)[..., :3]
        return pixels.astype(self.info.dtype, copy=False)

    def _stored(self, level: int, window: Window, missing: float) -> Array:
        pixels = self._reader.read(level, window, missing)
        return pixels * np.uint8(255) if pixels.dtype == bool else pixels

    def _channels(
        self, file: Any, series: Any, pages: list[Any], present: list[int]
    ) -> tuple[Channel, ...]:
        if not self._samples.coloured:
            count = len(pages) * (self.first.samplesperpixel - self._samples.alpha)
            channels = channels_of(file, series, pages, count)
            if len(present) < len(pages):
                return tuple(channels[number] for number in present)
            return rgb_if_so_named(channels) if self.first.dtype == np.uint8 else channels
        # Three deep fluorescence channels may be stored as RGB, with names of their own.
        deep = file.is_ome and self.first.bitspersample > 8
        stated = channels_of(file, series, pages, 3) if deep else RGB
        return rgb_if_so_named(stated) if len({c.name for c in stated}) == 3 else RGB
