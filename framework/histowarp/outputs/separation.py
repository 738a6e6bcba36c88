"""Brightfield slides as the densities of their stains, whose colours are measured or given."""

import re
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import attrs
import numpy as np

from histowarp import numerics
from histowarp.numerics.stains import Stain, estimate_stains, optical_densities, unit
from histowarp.outputs.layers import Layer
from histowarp.values.arrays import Array
from histowarp.values.errors import InputError
from histowarp.values.grid import Window
from histowarp.values.progress import log
from histowarp.values.source import Channel, ImageSource

StainColours: TypeAlias = Mapping[str, str | Sequence[float]] | Sequence[str]
"""Colours by their stain's name or by `slide:name`, as a table or as texts `name=colour`."""

_CHANNELS = (
    Channel("haematoxylin", (64, 64, 255)),
    Channel("eosin", (255, 64, 160)),
    Channel("DAB", (200, 130, 40)),
)
"""Every slide whose stains are measured has these, so that a cohort's files are alike."""
_PATCHES = 256
_PATCH_RADIUS = 24
_MOST_DENSITY = 4
"""Larger numbers are no optical densities, but a colour's red, green and blue."""
_LEAST_INDEPENDENCE = 0.03
"""The smallest singular value of usable colours. For two, it means 2.4 degrees between them."""


@attrs.frozen
class GivenColours:
    """The user's stains, by their slide's name in small letters, or by "" for any slide."""

    by_slide: Mapping[str, Mapping[str, Array]]

    @classmethod
    def of(cls, given: StainColours, slides: Sequence[str]) -> "GivenColours":
        texts = [given] if isinstance(given, str) else given
        entries = texts.items() if isinstance(texts, Mapping) else map(_entry, texts)
        by_slide: dict[str, dict[str, Array]] = {}
        for key, colour in entries:
            slide, _, name = (word.strip() for word in key.rpartition(":"))
            if slide and slide.casefold() not in map(str.casefold, slides):
                known = f"choose from: {', '.join(slides)}" if slides else "a mosaic is one slide"
                raise InputError(f"--stain-colour: no slide is called {slide!r}; {known}")
            own = by_slide.setdefault(slide.casefold(), {})
            if not name or name in own:
                raise InputError(f"--stain-colour {key}: each stain needs a name of its own")
            own[name] = _colour(key, colour)
        for stains in by_slide.values():
            _check_separable(stains)
        return cls(by_slide)

    def of_slide(self, name: str) -> Mapping[str, Array] | None:
        return self.by_slide.get(name.casefold(), self.by_slide.get(""))


def separated(
    image: ImageSource, layers: Sequence[Layer], name: str, given: GivenColours
) -> ImageSource:
    """Return an image's stains, or the image itself if it has none. It is made of the `layers`."""
    if not image.info.rgb:
        return image
    glasses = [layer.image.glass for layer in layers if layer.image.glass is not None]
    if len(glasses) < len(layers):
        log.warning(f"{name} keeps its colours, since it is too dark to be brightfield")
        return image
    glass = np.median(glasses, axis=0)
    if colours := given.of_slide(name):
        return _Densities(image, glass, colours, tuple(map(_channel, colours, colours.values())))
    sample = np.vstack([_tissue_sample(layer) for layer in layers])
    found = estimate_stains(optical_densities(sample, glass))
    log.info(f"Stains of {name}: {_described(found)}")
    return _Densities(image, glass, {stain.name: stain.colour for stain in found}, _CHANNELS)


class _Densities(ImageSource):
    """A channel whose stain is not among the `colours` is 0."""

    def __init__(
        self,
        source: ImageSource,
        glass: Array,
        colours: Mapping[str, Array],
        channels: tuple[Channel, ...],
    ) -> None:
        self._source, self._glass = source, glass
        self._colours = [colours.get(channel.name, np.zeros(3)) for channel in channels]
        self.info = attrs.evolve(
            source.info, dtype=np.dtype(np.float32), channels=channels, lossy=False
        )

    def read(self, level: int, window: Window) -> Array:
        pixels = self._source.read(level, window)
        densities = numerics.stain_densities(pixels, self._glass, self._colours)
        return np.asarray(np.where(densities > 1e-5, densities, np.float32(0)))


def _tissue_sample(layer: Layer) -> Array:
    """Return (n, 3) colours from all over the tissue. A reduced level would mix the stains."""
    scan, tissue = layer.image.scan, layer.tissue
    places = tissue.grid.points()[tissue.covers(tissue.grid).ravel()]
    chosen = np.random.default_rng(0).permutation(len(places))[:_PATCHES]

    def patch(centre: Array) -> Array:
        pixels = scan.source.read(0, scan.grid.window(centre[None], _PATCH_RADIUS))
        # JPEG keeps one colour for each 2 x 2 pixels, and the mean has less noise.
        return numerics.block_mean(pixels.astype(np.float32), 2).reshape(-1, 3)

    return np.vstack([np.empty((0, 3)), *numerics.parallel_map(patch, places[np.sort(chosen)])])


def _described(stains: Sequence[Stain]) -> str:
    def one(stain: Stain) -> str:
        numbers = ",".join(f"{density:.2f}" for density in stain.colour)
        source = "" if stain.measured else " (its standard colour, since it is nowhere pure)"
        return f"{stain.name}={numbers}{source}"

    names = {stain.name for stain in stains}
    absent = [f"no {channel.name}" for channel in _CHANNELS if channel.name not in names]
    return "; ".join([*map(one, stains), *absent])


def _channel(name: str, colour: Array) -> Channel:
    """Show a stain as it looks at a density of 1."""
    red, green, blue = np.rint(255 * 10 ** (colour.min() - colour)).astype(int).tolist()
    return Channel(name, (red, green, blue))


def _entry(text: str) -> tuple[str, str]:
    key, _, colour = text.partition("=")
    return key, colour


def _colour(key: str, given: str | Sequence[float]) -> Array:
    try:
        if isinstance(given, str) and re.fullmatch(r"#[0-9A-Fa-f]{6}", given.strip()):
            seen = np.frombuffer(bytes.fromhex(given.strip()[1:]), np.uint8)
            densities = np.log10(255 / np.maximum(seen, 1.0))
        else:
            densities = np.array(given.split(",") if isinstance(given, str) else given, float)
    except (ValueError, TypeError):
        densities = np.empty(0)
    if densities.shape != (3,) or not 0 <= densities.min() <= densities.max() <= _MOST_DENSITY:
        raise InputError(
            f"--stain-colour {key}: give three optical densities, as in DAB=0.27,0.57,0.78, or "
            f"the colour that the stain has, as in DAB=#8b5a2b, not {given!r}"
        )
    if not densities.any():
        raise InputError(f"--stain-colour {key}: this is the colour of glass")
    return unit(densities)


def _check_separable(stains: Mapping[str, Array]) -> None:
    listed = ", ".join(stains)
    if not 2 <= len(stains) <= 3:
        raise InputError(
            f"--stain-colour needs all of a slide's stains, which are two or three, not: {listed}"
        )
    if np.linalg.svd(list(stains.values()), compute_uv=False).min() < _LEAST_INDEPENDENCE:
        raise InputError(f"--stain-colour: these colours are too alike to be told apart: {listed}")
