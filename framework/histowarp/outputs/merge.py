"""Writes the slides of a case as the channels of one image."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import attrs

from histowarp import numerics
from histowarp.composition.registry import Registry
from histowarp.inputs.images import ImageLike
from histowarp.outputs.canvas import Canvas
from histowarp.outputs.cases import Slide, cases_of, slide_names, slides_of, stem_of
from histowarp.outputs.sources import Merged, Stains, Warped
from histowarp.outputs.warp import advise, listed_names
from histowarp.outputs.writing import ImageFile, write_images
from histowarp.runs.opened import RunLike
from histowarp.values.errors import InputError
from histowarp.values.paths import FilePath
from histowarp.values.progress import Progress, log, silent
from histowarp.values.source import Channel, ImageSource
from histowarp.values.transform import IDENTITY


def merge(
    runs: RunLike | Sequence[RunLike],
    output: FilePath,
    *,
    stains: bool = False,
    channels: str | Sequence[str] | None = None,
    onto: ImageLike | None = None,
    pixel_size: str | None = None,
    crop: Literal["tissue"] | None = None,
    coverage: FilePath | None = None,
    allow_failed: bool = False,
    writer: Any = None,
    overrides: Mapping[str, Any] | None = None,
    registry: Registry | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> list[Path]:
    """Write the fixed image's channels and then each run's as one file, and return its path.

    A run may be a batch's folder. If that has several fixed images, each gets a file with its name
    after the output's. The options are those of `histowarp merge`.
    """
    cases = cases_of(slides_of(runs, registry, allow_failed=allow_failed))
    tags = _tags(cases)
    paths = [_tagged(Path(output), tag) for tag in tags]
    masks = [_tagged(Path(coverage), tag) for tag in tags] if coverage else []

    def files() -> Iterator[ImageFile]:
        """One case is open at a time."""
        for number, case in enumerate(cases):
            first, names = case[0].run, slide_names(case)
            canvas = Canvas.of(first, "fixed", None, pixel_size=pixel_size, crop=crop, onto=onto)
            layers = layers_of(case, canvas)
            if stains and not any(layer.info.rgb for layer in layers):
                log.warning("--stains does nothing here, since no slide is in colour")
            image = _merged(
                list(map(_separated, layers, names)) if stains else layers, names, channels
            )
            planned = [
                ImageFile.of(
                    paths[number], image, canvas, first.registry, writer=writer, overrides=overrides
                )
            ]
            if masks:
                mask = Merged([(one.coverage(), [0]) for one in layers], tuple(map(Channel, names)))
                planned.append(
                    ImageFile.of(masks[number], mask, canvas, first.registry, labels=True)
                )
            yield from planned
            advise(canvas, first.folder if len(case) == 1 else None, "fixed", paths[number])

    inputs = [file for case in cases for slide in case for file in slide.run.own_files]
    write_images(
        paths + masks, files(), inputs + cases[0][0].run.files_of(onto), overwrite, progress
    )
    return paths


def layers_of(case: Sequence[Slide], canvas: Canvas) -> list[Warped]:
    """Return the fixed image and each moving one on a canvas in the first run's fixed world."""
    first = case[0].run
    layers = [Warped(numerics.Scan(first.source("fixed"), first.fixed.grid), IDENTITY, canvas)]
    for run in (slide.run for slide in case):
        transform = run.transform
        if run.fixed.grid != first.fixed.grid:  # It was given another pixel size.
            transform = first.fixed.grid.to_pixels.then(run.fixed.grid.to_world).then(transform)
        layers.append(
            Warped(numerics.Scan(run.source("moving"), run.moving.grid), transform, canvas)
        )
    return layers


def _separated(layer: Warped, name: str) -> ImageSource:
    if layer.info.rgb and layer.glass is None:
        log.warning(f"{name} keeps its colours, since it is too dark to be brightfield")
    return Stains(layer, layer.glass) if layer.info.rgb and layer.glass is not None else layer


def _merged(
    layers: Sequence[ImageSource], names: Sequence[str], wanted: str | Sequence[str] | None
) -> Merged:
    """A channel is chosen by its full name, by its own in any slide, or by its slide's."""
    entries = [
        (layer, number, attrs.evolve(channel, name=f"{slide} {own}"), {slide, own, channel.name})
        for layer, slide in zip(layers, names, strict=True)
        for number, (channel, own) in enumerate(
            zip(layer.info.channels, _own_names(layer), strict=True)
        )
    ]
    if wanted is not None:
        keys = [
            {name.casefold() for name in (channel.name, *more)} for *_, channel, more in entries
        ]
        for name in (asked := listed_names(wanted)):
            if not any(name.casefold() in own for own in keys):
                listed = ", ".join(channel.name for *_, channel, _ in entries)
                raise InputError(f"no channel or slide is called {name!r}; choose from: {listed}")
        chosen = {name.casefold() for name in asked}
        entries = [entry for entry, own in zip(entries, keys, strict=True) if own & chosen]
    parts = [(layer, [n for own, n, *_ in entries if own is layer]) for layer in layers]
    return Merged(parts, tuple(channel for *_, channel, _ in entries))


def _own_names(layer: ImageSource) -> list[str]:
    names = [channel.name for channel in layer.info.channels]
    return [
        name if name and names.count(name) == 1 else f"{name} {number}".strip()
        for number, name in enumerate(names, 1)
    ]


def _tags(cases: Sequence[Sequence[Slide]]) -> list[str]:
    if len(cases) == 1:
        return [""]
    stems = [stem_of(case[0].run.fixed.path or Path("fixed")) for case in cases]
    distinct = len(set(map(str.casefold, stems))) == len(stems)
    return [f"-{tag}" for tag in (stems if distinct else (case[0].row for case in cases))]


def _tagged(path: Path, tag: str) -> Path:
    stem = stem_of(path)
    return path.with_name(stem + tag + path.name[len(stem) :])
