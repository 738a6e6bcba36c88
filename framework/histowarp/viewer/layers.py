"""A run as napari's layers: each the data, its options and its kind. The world is the fixed one."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, TypeAlias

import attrs
import numpy as np

from histowarp import numerics
from histowarp.outputs.canvas import Canvas
from histowarp.outputs.cases import Slide, cases_of, slide_names, slides_of
from histowarp.outputs.lazy import LazyImage
from histowarp.outputs.sources import Warped
from histowarp.reports.layers import hatched, radii_on
from histowarp.reports.pictures import SPARE_COLOURS, Pictures
from histowarp.runs.opened import OpenRun, RunLike
from histowarp.values.arrays import Array
from histowarp.values.errors import InputError
from histowarp.values.figures import figure
from histowarp.values.grid import Grid, Window
from histowarp.values.source import ImageSource
from histowarp.values.transform import IDENTITY, Transform

LayerData: TypeAlias = tuple[Any, dict[str, Any], str]

RUN_KEY = "histowarp"
"""A layer's metadata holds its run's name and the run under this key."""
_VERDICT_COLOURS = {"good": "#00b050", "doubtful": "#ffa000", "failed": "#ff2d55"}
_CHANNELS_SHOWN = 4
_MAP_SIDE = 384


def case_layers(runs: RunLike | Sequence[RunLike]) -> list[LayerData]:
    case, *others = cases_of(slides_of(runs, None, allow_failed=True))
    if others:
        raise InputError("this batch has several fixed images: name the runs of one of them")
    first, (name, *names) = case[0].run, slide_names(case)
    if any(slide.run.fixed.grid != first.fixed.grid for slide in case):
        raise InputError("these runs give their fixed image different pixel sizes: view each alone")
    layers = fixed_layers(first, name)
    for slide, own in zip(case, names, strict=True):
        layers += run_layers(slide, own, visible=slide is case[0])
    return layers


def fixed_layers(run: OpenRun, name: str) -> list[LayerData]:
    scan = _scan(run, "fixed")
    return image_layers(name, scan, IDENTITY, scan.grid) if scan else []


def run_layers(slide: Slide, name: str, *, visible: bool = True) -> list[LayerData]:
    run = slide.run
    scan = numerics.Scan(run.source("moving"), run.moving.grid)
    layers = image_layers(name, scan, run.transform, Canvas.of(run, "fixed", scan.grid).grid)
    fixed = _scan(run, "fixed")
    if len(layers) == 1 and not layers[0][1]["rgb"] and fixed and fixed.source.info.rgb:
        # Light that is added to a bright slide does not show.
        layers[0][1].update(colormap="gray", blending="translucent")
    for _, options, _ in layers:
        options["visible"] &= visible
        options["opacity"] = 1.0 if options.get("blending") == "additive" else 0.5
    layers += [*_uncertainty(run, name), *_ignored(run, name, visible), _pieces(run, name, visible)]
    for _, options, _ in layers:
        options["metadata"] = {RUN_KEY: (name, run)}
    return layers


def image_layers(
    name: str, scan: "numerics.Scan", transform: Transform, grid: Grid
) -> list[LayerData]:
    """Return one colour layer, or one for each channel."""
    image = LazyImage(_CachedSource(Warped(scan, transform, Canvas(grid, grid, None))), grid)
    info, sample = image.source.info, np.nan_to_num(image.levels[-1][:], posinf=0, neginf=0)
    levels = image.levels
    shared = {"multiscale": len(levels) > 1, **placing(grid)}

    def layer(data: Sequence[Any], values: Array, **options: Any) -> LayerData:
        low, high = np.percentile(values, (0.1, 99.9)).tolist()
        exact = info.rgb and info.dtype == np.uint8
        limits = (0, 255) if exact else (low, high if high > low else low + 1)
        return (
            data if len(data) > 1 else data[0],
            shared | {"contrast_limits": limits} | options,
            "image",
        )

    if info.rgb:
        return [layer(levels, sample, name=name, rgb=True, visible=True)]
    single = len(info.channels) == 1
    return [
        layer(
            [_LazyChannel(level, n) for level in levels],
            sample[..., n],
            name=name if single else f"{name} {channel.name or n + 1}",
            rgb=False,
            visible=n < _CHANNELS_SHOWN,
            blending="additive",
            colormap="#" + bytes(channel.colour or _spare(n, single, transform)).hex(),
        )
        for n, channel in enumerate(info.channels)
    ]


def placing(grid: Grid) -> dict[str, Any]:
    unit = "µm" if grid.calibrated else "pixel"
    return {"scale": grid.spacing[::-1], "translate": grid.origin[::-1], "units": (unit, unit)}


def _spare(number: int, single: bool, transform: Transform) -> tuple[int, int, int]:
    """Two grey images are green and magenta, as in the report."""
    if single:
        return (0, 255, 0) if transform is IDENTITY else (255, 0, 255)
    return SPARE_COLOURS[(number + 2 * (transform is not IDENTITY)) % len(SPARE_COLOURS)]


def _scan(run: OpenRun, frame: Any) -> "numerics.Scan | None":
    record = getattr(run, frame)
    if record.path is None and run.folder is not None:
        return run.view(frame)
    return numerics.Scan(run.source(frame), record.grid)


def _uncertainty(run: OpenRun, name: str) -> list[LayerData]:
    grid = run.grid.fitted(_MAP_SIDE)
    if (radii := radii_on(run, grid)) is None or (typical := run.typical_uncertainty) is None:
        return []
    tissue = Pictures(run, None, None).compared(grid, run.transform)[0]
    unit = "µm" if grid.calibrated else "px"
    options = {
        "name": f"{name} uncertainty ({unit}, typically {figure(typical)})",
        "colormap": "turbo",
        "contrast_limits": (0, 5 * typical),
        "opacity": 0.6,
        "visible": False,
    }
    return [(np.where(tissue, radii, np.nan).astype(np.float32), options | placing(grid), "image")]


def _ignored(run: OpenRun, name: str, visible: bool) -> list[LayerData]:
    grid = run.fixed.grid.fitted(2 * _MAP_SIDE)
    if not (ignored := Pictures(run, None, None).ignored(grid, run.transform)).any():
        return []
    options = {"name": f"{name} ignored", "rgb": True, "visible": visible}
    return [(hatched(ignored), options | placing(grid), "image")]


def _pieces(run: OpenRun, name: str, visible: bool) -> LayerData:
    rings = [
        (ring[:, ::-1], number, piece.verdict.value)
        for number, piece in enumerate(run.pieces, 1)
        for ring in piece.fixed_outline
    ]
    options = {
        "name": f"{name} pieces",
        "shape_type": "path",
        "edge_color": [_VERDICT_COLOURS[verdict] for *_, verdict in rings],
        "edge_width": max(run.fixed.grid.shape) / 600,
        "features": {"piece": [r[1] for r in rings], "verdict": [r[2] for r in rings]},
        "visible": visible and len(run.pieces) > 1,
    }
    return [ring for ring, *_ in rings], options | placing(run.fixed.grid), "shapes"


class _CachedSource(ImageSource):
    """Keeps the last windows, since each channel's layer asks for the same ones."""

    def __init__(self, source: ImageSource) -> None:
        self.info = source.info
        self._read = lru_cache(2)(partial(_read_box, source))

    def read(self, level: int, window: Window) -> Array:
        return self._read(level, *((side.start, side.stop) for side in window))


def _read_box(
    source: ImageSource, level: int, rows: tuple[int, int], columns: tuple[int, int]
) -> Array:
    return source.read(level, (slice(*rows), slice(*columns)))


@attrs.frozen(eq=False)
class _LazyChannel:
    """One channel of a lazy image, as (rows, columns)."""

    image: LazyImage
    channel: int

    ndim = 2

    @property
    def shape(self) -> tuple[int, int]:
        return self.image.shape[:2]

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return self.image.dtype

    @property
    def size(self) -> int:
        return self.image.grid.size

    def __getitem__(self, key: Any) -> Array:
        return self.image[key][..., self.channel]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)
