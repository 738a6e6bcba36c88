"""Carries a whole image into the other image's frame."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import attrs

from histowarp import numerics
from histowarp.inputs.images import ImageLike, grid_within
from histowarp.inputs.volumes import is_volume
from histowarp.outputs.canvas import Canvas, Crop, files_among
from histowarp.outputs.sources import Merged, Warped
from histowarp.outputs.writing import ImageFile, write_images
from histowarp.runs.opened import OpenRun, RunLike, open_run
from histowarp.values.errors import InputError
from histowarp.values.frames import Frame, other_frame
from histowarp.values.grid import Grid
from histowarp.values.paths import FilePath
from histowarp.values.progress import Progress, log, silent
from histowarp.values.source import ImageSource


def warp(
    run: RunLike,
    output: FilePath,
    image: ImageLike | None = None,
    *,
    to: Frame = "fixed",
    onto: ImageLike | None = None,
    pixel_size: str | None = None,
    crop: Crop | None = None,
    labels: bool = False,
    channels: str | Sequence[str | int] | None = None,
    compression: Literal["lossless", "jpeg"] | None = None,
    scene: int | None = None,
    plane: int | None = None,
    all_planes: bool = False,
    coverage: FilePath | None = None,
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
    opened = open_run(run)
    if all_planes and plane is not None:
        raise InputError("--all-planes leaves no plane to choose: drop --plane")

    def carried(number: int | None) -> Warped:
        source = source_to_warp(opened, image, to, scene, number, all_planes)
        return warped(
            opened, source, image, to, labels, onto=onto, pixel_size=pixel_size, crop=crop
        )

    first = carried(1 if all_planes else plane)
    canvas, info, shown = first.canvas, first.scan.source.info, with_channels(first, channels)
    options: dict[str, Any] = {"writer": writer, "overrides": overrides, "compression": compression}
    files = [ImageFile.of(Path(output), shown, canvas, opened.registry, labels=labels, **options)]
    if all_planes:
        files[0] = attrs.evolve(
            files[0],
            layout=attrs.evolve(
                files[0].layout, planes=info.planes, plane_spacing=info.plane_spacing
            ),
            plane=lambda number: with_channels(carried(number + 1), channels) if number else shown,
        )
    if coverage is not None:
        files.append(
            ImageFile.of(Path(coverage), first.coverage(), canvas, opened.registry, labels=True)
        )
    inputs = opened.own_files + opened.files_of(image, onto)
    write_images([file.path for file in files], files, inputs, overwrite, progress)
    advise(canvas, opened.folder, to, Path(output))
    return canvas.grid


def source_to_warp(
    run: OpenRun,
    image: ImageLike | None,
    to: Frame,
    scene: int | None,
    plane: int | None,
    any_plane: bool = False,
) -> ImageSource:
    if run.location and to == "fixed" and is_volume(image):
        raise InputError("a volume is carried from the scan onto the section: add --to moving")
    if image is not None:
        return run.open_other(other_frame(to), image, scene=scene, plane=plane)
    if scene is not None or (plane is not None and not any_plane):
        raise InputError("--scene and --plane are for an IMAGE; the run knows its own")
    return run.source(other_frame(to), plane=plane)


def warped(
    run: OpenRun, source: ImageSource, given: object, to: Frame, labels: bool, **grid: Any
) -> Warped:
    """`given` is what the source was opened from, and `grid` has the options of its canvas."""
    name = str(given) if files_among(given) else "the image to warp"
    scan = numerics.Scan(source, grid_within(source, getattr(run, other_frame(to)).grid, name))
    transform = run.transform if to == "fixed" else run.transform.inverse()
    canvas = Canvas.of(run, to, scan.grid, carried=[(scan.grid, transform)], **grid)
    return Warped(scan, transform, canvas, labels=labels)


def with_channels(source: ImageSource, channels: str | Sequence[str | int] | None) -> ImageSource:
    if channels is None:
        return source
    chosen = [source.info.channel_index(name) for name in listed_names(channels)]
    return Merged([(source, chosen)], tuple(source.info.channels[number] for number in chosen))


def listed_names(given: str | Sequence[str | int]) -> list[str]:
    names = [str(name).strip() for name in (given.split(",") if isinstance(given, str) else given)]
    if not any(names):
        raise InputError("--channels names no channel")
    return list(filter(None, names))


def advise(canvas: Canvas, folder: Path | None, to: Frame, output: Path) -> None:
    """Say how points get onto an output that has other pixels than its target."""
    if canvas.is_targets_own:
        return
    x, y = canvas.place.grid.corners[0] + 0.5
    if max(abs(x), abs(y)) > 1e-3:
        log.info(f"Its top left corner is at ({x:.2f}, {y:.2f}) in the {to} image.")
    words = [str(folder or "RUN"), "IN", "-o", "OUT", "--onto", str(output)]
    command = shlex.join(words + ["--to", to] * (to != "fixed"))
    log.info(f"Its pixels are not the {to} image's. For points on it: histowarp points {command}")
