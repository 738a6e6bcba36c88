"""A pair of images as users give it, and how it becomes a pipeline's first state."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import attrs
from numpy.typing import ArrayLike

from histowarp import numerics
from histowarp.composition.execution import first_state
from histowarp.composition.registry import Registry, unknown
from histowarp.inputs.images import ImageLike, UnreadableError, open_image, with_channel
from histowarp.inputs.masks import load_mask, mask_files
from histowarp.inputs.points import PointsLike, check_spread, load_point_pairs
from histowarp.inputs.record import ImageRecord, between_points
from histowarp.inputs.start import load_start, start_files
from histowarp.interfaces.findings import GuidedPose
from histowarp.interfaces.side import Appearance, Side
from histowarp.interfaces.state import State
from histowarp.values.arrays import Array
from histowarp.values.errors import InputError
from histowarp.values.frames import FRAMES, Frame
from histowarp.values.grid import Grid
from histowarp.values.landmarks import Landmarks
from histowarp.values.length import parse_pixel_size
from histowarp.values.paths import FilePath
from histowarp.values.source import ImageSource

_SMALLEST_SIDE = 16


@attrs.frozen(eq=False)
class ImageOptions:
    """One image and its options, none of them read yet."""

    image: ImageLike
    pixel_size: str | None = None
    landmarks: PointsLike | None = None
    guides: PointsLike | None = None
    mask: ImageLike | None = None
    exclude: ImageLike | None = None
    channel: str | None = None
    scene: int | None = None
    plane: int | None = None

    @property
    def path(self) -> Path | None:
        return Path(self.image) if isinstance(self.image, str | PathLike) else None

    @property
    def files(self) -> list[Path]:
        named = self.image, self.landmarks, self.guides, self.mask, self.exclude
        return [Path(value) for value in named if isinstance(value, str | PathLike)]


IMAGE_OPTIONS = tuple(attrs.fields_dict(ImageOptions))[1:]
PAIR_OPTIONS = (
    *(f"{frame}_{name}" for frame in FRAMES for name in IMAGE_OPTIONS),
    "point_units",
    "start",
)


@attrs.frozen(eq=False)
class Pair:
    """With `drops_spare_landmarks`, the longer list of landmarks is cut to the shorter."""

    fixed: ImageOptions
    moving: ImageOptions
    point_units: str | None = None
    start: FilePath | ArrayLike | None = None
    drops_spare_landmarks: bool = False

    @classmethod
    def of(cls, fixed: ImageLike, moving: ImageLike, options: Mapping[str, Any]) -> "Pair":
        """Take options under the names of `register`, such as `fixed_pixel_size`."""
        for name in options.keys() - PAIR_OPTIONS:
            raise InputError(unknown("option", name, PAIR_OPTIONS))
        sides = (
            ImageOptions(image, **{name: options.get(f"{frame}_{name}") for name in IMAGE_OPTIONS})
            for frame, image in zip(FRAMES, (fixed, moving), strict=True)
        )
        return cls(next(sides), next(sides), options.get("point_units"), options.get("start"))

    @property
    def files(self) -> list[Path]:
        return self.fixed.files + self.moving.files + start_files(self.start)


@attrs.frozen(eq=False)
class OpenPair:
    """`sources` have every channel; the state's sides have only the chosen one, if one was."""

    state: State
    landmarks: Landmarks | None
    records: Mapping[Frame, ImageRecord]
    sources: Mapping[Frame, ImageSource]
    started: bool = False

    @property
    def hints(self) -> dict[str, Array]:
        """The guides, masks and start, in the arrays that `register` takes."""
        fixed, moving = self.state.fixed, self.state.moving
        hints: dict[str, Array] = {}
        for frame, side in zip(FRAMES, (fixed, moving), strict=True):
            if side.guides is not None:
                hints[f"{frame}_guides"] = self.records[frame].to_points(
                    side.grid.to_pixels(side.guides)
                )
            for name, scan in (("mask", side.mask), ("exclude", side.exclude)):
                if scan is not None:
                    hints[f"{frame}_{name}"] = scan.covers(scan.grid)
        if self.started:
            forward = fixed.grid.to_world.then(self.state.transform).then(moving.grid.to_pixels)
            back = numerics.nearest_affine(forward, Grid(fixed.grid.shape)).inverse()
            hints["start"] = between_points(back, self.records["moving"], self.records["fixed"])
        return hints


def open_pair(pair: Pair, registry: Registry) -> OpenPair:
    opened = numerics.parallel_map(
        lambda frame: open_side(getattr(pair, frame), frame, registry), FRAMES
    )
    (fixed, moving), records, sources = zip(*opened, strict=True)

    def points(what: str) -> Landmarks | None:
        given = getattr(pair.fixed, what), getattr(pair.moving, what)
        cut = what == "landmarks" and pair.drops_spare_landmarks
        if found := load_point_pairs(what, given, records, pair.point_units, registry, cut=cut):
            check_spread(found.fixed, fixed, f"the fixed {what}")
            check_spread(found.moving, moving, f"the moving {what}")
        return found

    if guides := points("guides"):
        fixed = attrs.evolve(fixed, guides=guides.fixed)
        moving = attrs.evolve(moving, guides=guides.moving)
    state = first_state(fixed, moving)
    if pair.start is not None:
        start = load_start(pair.start, *records)
        state = attrs.evolve(state, transform=start).reporting(GuidedPose())
        records = records[0], records[1].with_marks(start_files(pair.start))
    return OpenPair(
        state,
        points("landmarks"),
        dict(zip(FRAMES, records, strict=True)),
        dict(zip(FRAMES, sources, strict=True)),
        started=pair.start is not None,
    )


def open_side(
    given: ImageOptions, frame: Frame, registry: Registry
) -> tuple[Side, ImageRecord, ImageSource]:
    source = open_image(given.image, scene=given.scene, plane=given.plane, registry=registry)
    grid, pixel_size_source = calibrated_grid(source, given.pixel_size, f"--{frame}-pixel-size")
    try:
        scan, appearance = _first_appearance(numerics.Scan(source, grid), given.channel)
    except UnreadableError:
        raise
    except InputError as error:
        raise InputError(
            f"cannot register {given.path or f'the {frame} image'}: {error}"
        ) from error
    record = ImageRecord.of(
        source.info,
        grid,
        given.path,
        pixel_size_source=pixel_size_source,
        channel=given.channel,
        scene=given.scene,
        plane=given.plane,
    )
    mask = load_mask(given.mask, record, registry, f"--{frame}-mask", may_be_empty=False)
    exclude = load_mask(given.exclude, record, registry, f"--{frame}-exclude", may_be_empty=True)
    record = record.with_marks(
        [*given.files, *mask_files(given.mask, registry), *mask_files(given.exclude, registry)]
    )
    return Side(scan, appearance, mask, exclude, tissue=mask), record, source


def calibrated_grid(source: ImageSource, pixel_size: str | None, option: str) -> tuple[Grid, str]:
    """Return the full-resolution grid, and where its pixel size came from."""
    info = source.info
    if pixel_size is not None:
        try:
            return Grid(info.shape, parse_pixel_size(pixel_size), unit="um"), "given"
        except InputError as error:
            raise InputError(f"{option}: {error}") from error
    if info.pixel_size is None:
        return Grid(info.shape), ""
    return Grid(info.shape, info.pixel_size, unit="um"), info.pixel_size_source or "the file"


def _first_appearance(
    scan: "numerics.Scan", channel: str | None
) -> tuple["numerics.Scan", Appearance]:
    rows, columns = scan.grid.shape
    if min(rows, columns) < _SMALLEST_SIDE:
        raise InputError(
            f"it has {columns} x {rows} pixels, and needs {_SMALLEST_SIDE} each way; "
            "in an array, channels come last"
        )
    scan = with_channel(scan, channel)
    count = len(scan.source.info.channels)
    return scan, Appearance.of(scan if channel else scan.mixed([1 / count] * count))
