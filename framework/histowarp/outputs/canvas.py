"""The grid that an output image lies on."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Literal, TypeAlias

import attrs
import numpy as np

from histowarp import numerics
from histowarp.inputs.images import ImageLike, grid_within
from histowarp.inputs.itk_space import itk_space_of
from histowarp.inputs.record import ImageRecord
from histowarp.runs.opened import OpenRun
from histowarp.values.errors import InputError
from histowarp.values.frames import Frame, other_frame
from histowarp.values.grid import Grid, Window
from histowarp.values.length import parse_pixel_size
from histowarp.values.place import Place
from histowarp.values.source import check_size
from histowarp.values.transform import Transform

Crop: TypeAlias = Literal["tissue", "all"]
Placed: TypeAlias = tuple[Grid, Transform]
"""An image's grid, and the transform from a canvas's world to that image's."""

_SAME_SCALE = 1.25
"""Pixels within this factor of the target's are taken to be its size."""
_PROBES = 257
"""An image is carried across at so many points each way, to see how far it reaches."""


@attrs.frozen
class Canvas:
    """`grid` is in the world of the `target` image, of which a unit is so many `micrometres`."""

    grid: Grid
    target: Grid
    micrometres: float | None
    target_digest: str = ""

    @classmethod
    def of(
        cls,
        run: OpenRun,
        to: Frame,
        source: Grid | None,
        *,
        pixel_size: str | None = None,
        crop: str | None = None,
        onto: ImageLike | None = None,
        carried: Sequence[Placed] = (),
    ) -> "Canvas":
        """By default its pixels are like those of the `source`, or without one the target's.

        The crop "all" extends it over the `carried` images.
        """
        record: ImageRecord = getattr(run, to)
        target, measured = record.grid, getattr(run, other_frame(to)).grid.calibrated
        micrometres = 1.0 if target.calibrated else scale_of(run, to) if measured else None
        if onto is not None:
            if pixel_size is not None or crop is not None:
                raise InputError("--onto sets the whole grid: drop --pixel-size and --crop")
            found = onto_record(run, to, onto)
            if found.file_pixel_size and not target.calibrated:
                micrometres = found.file_pixel_size[0] / found.grid.spacing[0]
            return cls(found.grid, target, micrometres, record.digest or "")
        if pixel_size is None:
            onto_section = run.location and to == "moving"
            grid = target if source is None or onto_section else _like(source, run, to)
        elif micrometres is None:
            raise InputError("--pixel-size needs a run in which an image's pixel size is known")
        else:
            x, y = parse_pixel_size(pixel_size)
            grid = target.with_spacing((x / micrometres, y / micrometres))
        if crop == "tissue":
            grid = grid.crop(_tissue_window(grid, record.tissue))
        elif crop == "all":
            grid = grid.crop(_window_over(grid, carried))
        elif crop is not None:
            raise InputError(f"--crop must be 'tissue' or 'all', not {crop!r}")
        check_size(grid.shape)
        return cls(grid, target, micrometres, record.digest or "")

    @property
    def place(self) -> Place:
        spacing = np.divide(self.grid.spacing, self.target.spacing)
        origin = self.target.to_pixels([self.grid.origin])[0]
        return Place(Grid(self.grid.shape, spacing, origin), self.target.shape, self.target_digest)

    @property
    def stated(self) -> Grid:
        """The grid as a file states it: in µm if they are known, from the target's first pixel."""
        scale, origin = self.micrometres or 1.0, np.subtract(self.grid.origin, self.target.origin)
        spacing = np.multiply(self.grid.spacing, scale)
        return Grid(self.grid.shape, spacing, origin * scale, "um" if self.micrometres else "px")

    @property
    def is_targets_own(self) -> bool:
        grid = self.place.grid
        same = np.allclose([grid.spacing, grid.origin], [(1, 1), (0, 0)], 0, 1e-7)
        return bool(same and grid.shape == self.target.shape)


def scale_of(run: OpenRun, to: Frame) -> float:
    """Return the source world's units for each of the target's."""
    scale = numerics.nearest_affine(run.transform, run.grid).scale
    return scale if to == "fixed" else 1 / scale


def onto_record(run: OpenRun, to: Frame, onto: ImageLike, option: str = "--onto") -> ImageRecord:
    """Place an image in the world `to`, which it must show."""
    record: ImageRecord = getattr(run, to)
    if any(file.resolve() == record.path for file in files_among(onto)):
        return record
    source = run.open_other(to, onto, scene=None, plane=1)
    name = f"{option} {onto}" if files_among(onto) else option
    place, other = source.info.place, other_frame(to)
    if (
        place
        and place.digest != record.digest
        and place.digest == (getattr(run, other).digest or None)
    ):
        raise InputError(
            f"{name} lies on the {other} image, not on the {to} one: --onto names what things are "
            "carried onto, and the --drawn-on of `points` what they come from"
        )
    itk = itk_space_of(Path(onto)) if isinstance(onto, str | PathLike) else ()
    return ImageRecord.of(source.info, grid_within(source, record.grid, name), itk=itk)


def files_among(*given: object) -> list[Path]:
    return [Path(value) for value in given if isinstance(value, str | PathLike)]


def _like(source: Grid, run: OpenRun, to: Frame) -> Grid:
    """Take the source's pixel size, but the target's own if that is near, so that they overlay."""
    target: Grid = getattr(run, to).grid
    registered: Grid = getattr(run, other_frame(to)).grid
    both = target.calibrated and source.calibrated
    side = min(source.spacing) / (1 if both else scale_of(run, to))
    larger = registered.pixel / source.pixel
    if abs(larger - round(larger)) * min(registered.shape) <= round(larger):  # Sizes were rounded.
        larger = round(larger)
    for factor in (1, max(larger, 1)):
        if abs(np.log(side * factor / target.pixel)) <= np.log(_SAME_SCALE) + 1e-9:
            return target if factor == 1 else target.reduced(1 / factor)
    return target.with_spacing((side, side))


def _window_over(grid: Grid, images: Sequence[Placed]) -> Window:
    """Return the window, reaching past the grid, that holds it and all of the images."""
    reached = [grid.corners]
    for own, transform in images:
        lattice = Grid((_PROBES, _PROBES), np.divide(own.extent, _PROBES - 1), own.top_left)
        points = lattice.points()
        for rows, smooth, _ in numerics.branches(transform.inverse(), points, drawn=True):
            reached.append(smooth(points[rows]))
    edges = np.round(grid.to_pixels(np.vstack(reached)) + 0.5, 3)
    left, top = np.floor(np.nanmin(edges, axis=0)).astype(int).tolist()
    right, bottom = np.ceil(np.nanmax(edges, axis=0)).astype(int).tolist()
    return slice(top, bottom), slice(left, right)


def _tissue_window(grid: Grid, box: tuple[float, ...] | None) -> Window:
    if box is None:
        raise InputError("--crop tissue needs a run that found the tissue, or was given a mask")
    corners = np.reshape(box, (2, 2))
    return grid.window(corners, int(0.04 * np.ptp(corners, axis=0).max() / grid.pixel) + 1)
