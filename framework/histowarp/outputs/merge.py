"""Writes the slides of a case as the channels of one image, or its parts as one mosaic."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import attrs

from histowarp.composition.registry import Registry
from histowarp.inputs.images import ImageLike
from histowarp.outputs.canvas import Canvas, Crop
from histowarp.outputs.cases import Slide, cases_of, slide_names, slides_of, stem_of
from histowarp.outputs.layers import Layer, fixed_layer, moving_layers
from histowarp.outputs.mosaic import Mosaic
from histowarp.outputs.separation import GivenColours, StainColours, separated
from histowarp.outputs.sources import Merged
from histowarp.outputs.warp import advise, listed_names, with_channels
from histowarp.outputs.writing import ImageFile, write_images
from histowarp.runs.opened import RunLike
from histowarp.values.errors import InputError
from histowarp.values.paths import FilePath
from histowarp.values.progress import Progress, log, silent
from histowarp.values.source import Channel, ImageSource


def merge(
    runs: RunLike | Sequence[RunLike],
    output: FilePath,
    *,
    mosaic: bool = False,
    stains: bool = False,
    stain_colours: StainColours | None = None,
    channels: str | Sequence[str] | None = None,
    onto: ImageLike | None = None,
    pixel_size: str | None = None,
    crop: Crop | None = None,
    compression: Literal["lossless", "jpeg"] | None = None,
    coverage: FilePath | None = None,
    allow_failed: bool = False,
    writer: Any = None,
    overrides: Mapping[str, Any] | None = None,
    registry: Registry | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> list[Path]:
    """Write the fixed image's channels and then each run's as one file, and return its path.

    With `mosaic`, the moving images are parts of one section, and are joined into one image.
    A run may be a batch's folder. If that has several fixed images, each gets a file with its name
    after the output's. `stain_colours` is a table, as in `{"haematoxylin": (0.65, 0.7, 0.29),
    "DAB": "#8b5a2b"}`. The options are those of `histowarp merge`.
    """
    cases = cases_of(slides_of(runs, registry, allow_failed=allow_failed))
    tags = _tags(cases)
    paths = [_tagged(Path(output), tag) for tag in tags]
    masks = [_tagged(Path(coverage), tag) for tag in tags] if coverage else []
    named = [] if mosaic else [name for case in cases for name in slide_names(case)]
    colours = GivenColours.of(stain_colours or {}, named) if stains or stain_colours else None
    options: dict[str, Any] = {"writer": writer, "overrides": overrides, "compression": compression}

    def files() -> Iterator[ImageFile]:
        """One case is open at a time."""
        for number, case in enumerate(cases):
            first = case[0].run
            canvas = _canvas(case, mosaic, pixel_size=pixel_size, crop=crop, onto=onto)
            image, mask = (_as_mosaic if mosaic else _as_channels)(case, canvas, colours, channels)
            planned = partial(ImageFile.of, canvas=canvas, registry=first.registry)
            mask_files = [planned(masks[number], mask, labels=True)] if masks else []
            yield from [planned(paths[number], image, **options), *mask_files]
            advise(canvas, first.folder if len(case) == 1 else None, "fixed", paths[number])

    inputs = [file for case in cases for slide in case for file in slide.run.own_files]
    write_images(
        paths + masks, files(), inputs + cases[0][0].run.files_of(onto), overwrite, progress
    )
    return paths


def _canvas(case: Sequence[Slide], mosaic: bool, **options: Any) -> Canvas:
    """It has the fixed image's pixels by default, and for a mosaic those of the finest part."""
    run = min(case, key=_pixel_on_fixed).run if mosaic else case[0].run
    carried = [(slide.run.moving.grid, slide.transform_from(run.fixed.grid)) for slide in case]
    source = run.moving.grid if mosaic else None
    return Canvas.of(run, "fixed", source, carried=carried, **options)


def _pixel_on_fixed(slide: Slide) -> float:
    """Return the size of the moving image's pixels, counted in the fixed image's."""
    return Canvas.of(slide.run, "fixed", slide.run.moving.grid).place.grid.pixel


def _as_channels(
    case: Sequence[Slide],
    canvas: Canvas,
    colours: GivenColours | None,
    channels: str | Sequence[str] | None,
) -> tuple[ImageSource, ImageSource]:
    """Return the image and its coverage."""
    layers = [fixed_layer(case, canvas), *moving_layers(case, canvas)]
    shown = _shown([(layer.image, [layer], layer.name) for layer in layers], colours)
    names = [layer.name for layer in layers]
    mask = Merged([(layer.image.coverage(), [0]) for layer in layers], tuple(map(Channel, names)))
    return _merged(shown, names, channels), mask


def _as_mosaic(
    case: Sequence[Slide],
    canvas: Canvas,
    colours: GivenColours | None,
    channels: str | Sequence[str] | None,
) -> tuple[ImageSource, ImageSource]:
    """Return the image and its coverage."""
    parts = moving_layers(case, canvas)
    mosaic = Mosaic(parts)
    (shown,) = _shown([(mosaic, parts, "the mosaic")], colours)
    return with_channels(shown, channels), mosaic.coverage()


def _shown(
    images: Sequence[tuple[ImageSource, Sequence[Layer], str]], colours: GivenColours | None
) -> list[ImageSource]:
    """Separate the stains, if asked, of images that each have their layers and a name."""
    if colours is None:
        return [image for image, *_ in images]
    if not any(image.info.rgb for image, *_ in images):
        log.warning("--stains does nothing here, since no slide is in colour")
    return [separated(image, layers, name, colours) for image, layers, name in images]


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
