"""Writes lazy images on a canvas, each with its mask of coverage, and says how they lie."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from histowarp.composition.choosing import writer_for
from histowarp.composition.registry import Registry
from histowarp.files.output import new_file
from histowarp.interfaces.formats import Layout, Writer
from histowarp.outputs.canvas import Canvas
from histowarp.outputs.pyramid import write_planes
from histowarp.values.errors import InputError
from histowarp.values.length import format_pixel_size
from histowarp.values.progress import Progress, log
from histowarp.values.source import ImageInfo, ImageSource

_LARGE_PIXEL = 32
"""Pixels of more bytes go in smaller tiles, since several of each level are held at once."""
_COLOUR_SPACE = slice(16, 20)
"""Where an ICC profile's header names the kind of pixels that it is for."""


@attrs.frozen
class ImageFile:
    """A file to be written: `plane(n)` opens each plane as its turn comes."""

    path: Path
    writer: Writer
    layout: Layout
    plane: Callable[[int], ImageSource]

    @classmethod
    def of(
        cls,
        path: Path,
        first: ImageSource,
        canvas: Canvas,
        registry: Registry,
        *,
        writer: Any = None,
        overrides: Mapping[str, Any] | None = None,
        compression: str | None = None,
        labels: bool = False,
    ) -> "ImageFile":
        chosen, info = writer_for(Writer, path, registry, writer, overrides), first.info
        if compression not in (None, "lossless", "jpeg"):
            raise InputError(f"--compression must be lossless or jpeg, not {compression!r}")
        if compression == "jpeg" and not chosen.has_jpeg:
            raise InputError(f"{path} cannot hold JPEG: drop --compression, or write .ome.tif")
        photograph = info.rgb and info.dtype == np.uint8 and not labels
        if compression == "jpeg" and not photograph:
            raise InputError("--compression jpeg is for 8-bit RGB images, and never for labels")
        layout = Layout(
            grid=canvas.stated,
            dtype=info.dtype,
            channels=info.channels,
            lossy=compression == "jpeg" or (compression is None and photograph and info.lossy),
            labels=labels,
            place=canvas.place,
            icc_profile=None if labels else _profile(info, chosen, path),
            tile=512 if len(info.channels) * info.dtype.itemsize <= _LARGE_PIXEL else 256,
        )
        return cls(path, chosen, layout, lambda _: first)


def _profile(info: ImageInfo, writer: Writer, path: Path) -> bytes | None:
    """Return the image's colour profile, if it describes these pixels and the file can hold it.

    That of a CMYK file, for one, does not describe the red, green and blue that are read from it.
    """
    space = b"RGB " if info.rgb else b"GRAY" if len(info.channels) == 1 else None
    if not info.icc_profile or info.icc_profile[_COLOUR_SPACE] != space:
        return None
    if len(info.icc_profile) > writer.max_profile_bytes:
        log.warning(f"{path} cannot hold this image's colour profile: write .ome.tif to keep it")
        return None
    return info.icc_profile


def write_images(
    paths: Sequence[Path],
    files: Iterable[ImageFile],
    inputs: Collection[Path],
    overwrite: bool,
    progress: Progress,
) -> None:
    """None of the `files` appears before all are written. Their `paths` are checked first."""
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("--coverage needs another name than the output")
    with ExitStack() as outputs:
        new = partial(new_file, overwrite=overwrite, inputs=inputs)
        drafts = {path: outputs.enter_context(new(path)) for path in paths}
        for file in files:
            _write(file, drafts[file.path], progress)


def _write(file: ImageFile, draft: Path, progress: Progress) -> None:
    grid = file.layout.grid
    size = f" of {format_pixel_size(grid.spacing)}" if grid.calibrated else ""
    log.info(f"Writing {grid.shape[1]} x {grid.shape[0]} pixels{size} to {file.path}")
    write_planes(
        draft, file.layout, lambda n: partial(file.plane(n).read, 0), file.writer, progress
    )
