"""Carries a whole image into the other image's frame."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import attrs
import numpy as np

from histowarp import numerics
from histowarp.composition.choosing import writer_for
from histowarp.files.output import new_file
from histowarp.inputs.images import ImageLike, open_image, same_extent
from histowarp.interfaces.formats import Layout, Writer
from histowarp.outputs.pyramid import write_planes
from histowarp.runs.opened import OpenRun, RunLike, open_run
from histowarp.values.errors import InputError
from histowarp.values.frames import Frame, other_frame
from histowarp.values.grid import Grid
from histowarp.values.length import format_pixel_size, parse_pixel_size
from histowarp.values.paths import FilePath
from histowarp.values.progress import Progress, log, silent
from histowarp.values.source import Channel, check_size

_SAME_SCALE = 1.25
"""Without both pixel sizes, pixels within this factor of the target's are taken to be its size."""


def warp(
    run: RunLike,
    output: FilePath,
    image: ImageLike | None = None,
    *,
    to: Frame = "fixed",
    pixel_size: str | None = None,
    crop: Literal["tissue"] | None = None,
    labels: bool = False,
    compression: Literal["lossless", "jpeg"] | None = None,
    scene: int | None = None,
    plane: int | None = None,
    writer: Any = None,
    overrides: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Grid:
    """Write the registered image, or another of its extent, in the frame `to`.

    Returns the output's grid in that frame's world. The name's ending chooses the format, unless
    `writer` does: a name, a table or a component. `overrides` are the writer's options, as in
    `{"quality": 95}`. The others are those of `histowarp warp`.
    """
    run = open_run(run)
    origin = other_frame(to)
    target = Path(output)
    chosen = writer_for(Writer, target, run.registry, writer, overrides)
    if not chosen.has_jpeg and compression == "jpeg":
        raise InputError(f"{target} cannot hold JPEG: drop --compression, or write .ome.tif")
    named = [Path(image)] if isinstance(image, str | PathLike) else []
    if image is None:
        if scene is not None or plane is not None:
            raise InputError("--scene and --plane are for an IMAGE; the run knows its own")
        source = run.source(origin)
    else:
        source = open_image(image, scene=scene, plane=plane, registry=run.registry)
    name = str(named[0]) if named else "the image to warp"
    scan = numerics.Scan(source, same_extent(source, getattr(run, origin).grid, name))
    transform = run.transform if to == "fixed" else run.transform.inverse()
    frame = getattr(run, to)
    grid, stated = _grids(frame.grid, scan.grid, _scale(run, to), pixel_size)
    if crop is not None:
        grid = grid.crop(_tissue_window(grid, frame.tissue, crop))
    layout = _layout(scan, attrs.evolve(stated, shape=grid.shape), labels, compression)
    resampler = scan.resampler(
        grid, transform, fill=0 if labels else scan.background(), labels=labels
    )
    with new_file(target, overwrite=overwrite, inputs=run.own_files + named) as path:
        size = f" of {format_pixel_size(stated.spacing)}" if stated.calibrated else ""
        log.info(f"Writing {grid.shape[1]} x {grid.shape[0]} pixels{size} to {target}")
        if crop is not None:
            x, y = frame.grid.to_pixels(grid.corners[:1])[0] + 0.5
            log.info(f"Its top left corner is at ({x:.2f}, {y:.2f}) in the {to} image.")
        write_planes(path, layout, lambda _: lambda at: resampler(at)[0], chosen, progress)
    return grid


def _scale(run: OpenRun, to: Frame) -> float:
    """Return the source world's units for each of the target's."""
    scale = numerics.nearest_affine(run.transform, run.grid).scale
    return scale if to == "fixed" else 1 / scale


def _grids(target: Grid, source: Grid, scale: float, pixel_size: str | None) -> tuple[Grid, Grid]:
    """Return the output's grid in the target's world, and a grid with the pixel size to state."""
    both = target.calibrated and source.calibrated
    if pixel_size is not None:
        if not (target.calibrated or source.calibrated):
            raise InputError("--pixel-size needs a run in which an image's pixel size is known")
        spacing = np.array(parse_pixel_size(pixel_size)) / (1 if target.calibrated else scale)
    else:
        spacing = np.full(2, min(source.spacing)) / (1 if both else scale)
        alike = abs(np.log(spacing[0] / target.pixel)) < np.log(1.001 if both else _SAME_SCALE)
        spacing = np.array(target.spacing) if alike else spacing
    grid = target.with_spacing((spacing[0], spacing[1]))
    check_size(grid.shape)
    if target.calibrated or not source.calibrated:
        return grid, grid
    return grid, Grid(grid.shape, spacing * scale, unit="um")


def _tissue_window(grid: Grid, box: tuple[float, ...] | None, crop: str) -> tuple[slice, slice]:
    if crop != "tissue":
        raise InputError(f"--crop must be 'tissue', not {crop!r}")
    if box is None:
        raise InputError("--crop tissue needs a run that found the tissue, or was given a mask")
    corners = np.reshape(box, (2, 2))
    return grid.window(corners, int(0.04 * np.ptp(corners, axis=0).max() / grid.pixel) + 1)


def _layout(scan: "numerics.Scan", grid: Grid, labels: bool, compression: str | None) -> Layout:
    info = scan.source.info
    dtype, channels = info.dtype, info.channels
    if labels:
        sample = scan.source.read_labels((slice(0, 1), slice(0, 1)))
        dtype = sample.dtype
        channels = channels if sample.shape[2] == len(channels) else (Channel(),)
    if compression not in (None, "lossless", "jpeg"):
        raise InputError(f"--compression must be lossless or jpeg, not {compression!r}")
    photograph = info.rgb and dtype == np.uint8 and not labels
    if compression == "jpeg" and not photograph:
        raise InputError("--compression jpeg is for 8-bit RGB images, and never for labels")
    lossy = compression == "jpeg" or (compression is None and photograph and info.lossy)
    return Layout(grid=grid, dtype=dtype, channels=channels, lossy=lossy, labels=labels)
