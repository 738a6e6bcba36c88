"""A raster's shape and its place in the world. An integer index is a pixel's centre."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Literal, TypeAlias

import attrs
import numpy as np

from histowarp.values.arrays import Array, Points, box_of, frozen
from histowarp.values.errors import InputError
from histowarp.values.transform import Affine

Window: TypeAlias = tuple[slice, slice]
"""Rows and columns, each with a start and a stop."""


def _shape(values: Iterable[int]) -> tuple[int, int]:
    rows, columns = values
    return int(rows), int(columns)


def _pair(values: Iterable[float]) -> tuple[float, float]:
    x, y = values
    return float(x), float(y)


@attrs.frozen
class Grid:
    """A raster's place in a world, whose `unit` is "um" or "px".

    `shape` is (rows, columns). `spacing`, a pixel's size, and `origin`, the first pixel's centre,
    are (x, y) in that unit.
    """

    shape: tuple[int, int] = attrs.field(converter=_shape)
    spacing: tuple[float, float] = attrs.field(default=(1.0, 1.0), converter=_pair)
    origin: tuple[float, float] = attrs.field(default=(0.0, 0.0), converter=_pair)
    unit: Literal["um", "px"] = "px"

    def __attrs_post_init__(self) -> None:
        finite = math.isfinite(sum(self.spacing + self.origin))
        if not finite or min(self.shape) < 1 or min(self.spacing) <= 0:
            raise InputError(f"a grid needs pixels and a positive spacing, unlike {self}")

    @property
    def calibrated(self) -> bool:
        """Whether the world is in µm."""
        return self.unit == "um"

    @property
    def pixel(self) -> float:
        """The side of a square with one pixel's area."""
        return math.sqrt(self.spacing[0] * self.spacing[1])

    @property
    def size(self) -> int:
        """The number of pixels."""
        return self.shape[0] * self.shape[1]

    @property
    def extent(self) -> tuple[float, float]:
        """Width and height, from outer edge to outer edge."""
        return self.shape[1] * self.spacing[0], self.shape[0] * self.spacing[1]

    @property
    def top_left(self) -> tuple[float, float]:
        """The first pixel's outer corner."""
        return self.origin[0] - self.spacing[0] / 2, self.origin[1] - self.spacing[1] / 2

    @cached_property
    def corners(self) -> Points:
        """The outer corners, clockwise from the top left."""
        left, top = self.top_left
        right, bottom = left + self.extent[0], top + self.extent[1]
        return frozen(np.array([[left, top], [right, top], [right, bottom], [left, bottom]]))

    @property
    def centre(self) -> Points:
        """The (x, y) of the middle."""
        return np.asarray(self.corners.mean(axis=0))

    @cached_property
    def to_world(self) -> Affine:
        """Maps (column, row) to the world."""
        return Affine((self.spacing[0], 0.0, self.origin[0], 0.0, self.spacing[1], self.origin[1]))

    @cached_property
    def to_pixels(self) -> Affine:
        """Maps the world to (column, row)."""
        (width, height), (x, y) = self.spacing, self.origin
        return Affine((1 / width, 0.0, -x / width, 0.0, 1 / height, -y / height))

    def points(self) -> Points:
        """Return every pixel's centre in the world, row by row."""
        points = np.empty((*self.shape, 2))
        points[..., 0] = self.origin[0] + self.spacing[0] * np.arange(self.shape[1])
        points[..., 1] = self.origin[1] + self.spacing[1] * np.arange(self.shape[0])[:, None]
        return points.reshape(-1, 2)

    def around(self, points: Points, spacing: float, margin: float = 0.0) -> "Grid":
        """Return a grid of square pixels over the bounding box of (n, 2) points.

        The points, `spacing` and `margin` are in world units. This grid gives only the unit.
        """
        (left, top), (right, bottom) = box_of(points).tolist()
        extent = right - left + 2 * margin, bottom - top + 2 * margin
        return self._covering((left - margin, top - margin), extent, (spacing, spacing))

    def with_spacing(self, spacing: tuple[float, float]) -> "Grid":
        """Return a grid with the same top left corner that covers this one."""
        return self._covering(self.top_left, self.extent, spacing)

    def with_shape(self, shape: tuple[int, int]) -> "Grid":
        """Return the same extent divided into other pixels."""
        return self.with_spacing((self.extent[0] / shape[1], self.extent[1] / shape[0]))

    def reduced(self, factor: float) -> "Grid":
        """Return a grid over the same extent whose pixels are `factor` times as large."""
        return self.with_spacing((self.spacing[0] * factor, self.spacing[1] * factor))

    def fitted(self, longest: int) -> "Grid":
        """Return square pixels, no finer than these, at most `longest` of them along a side."""
        spacing = max(max(self.extent) / longest, min(self.spacing))
        return self.with_spacing((spacing, spacing))

    def every(self, step: int) -> "Grid":
        """Return the grid of `array[::step, ::step]`."""
        shape = (-(-side // step) for side in self.shape)
        return Grid(shape, np.multiply(self.spacing, step), self.origin, self.unit)

    def crop(self, window: Window) -> "Grid":
        """Return the grid of `array[window]`."""
        rows, columns = window
        shape = rows.stop - rows.start, columns.stop - columns.start
        (x, y), (across, down) = self.origin, self.spacing
        return Grid(
            shape, self.spacing, (x + across * columns.start, y + down * rows.start), self.unit
        )

    def window(self, points: Points, margin: int = 0) -> Window:
        """Return the pixels within `margin` of the points' bounding box: at least one."""
        return pixel_window(
            self.shape, ((box_of(points) - self.origin) / self.spacing).tolist(), margin
        )

    def tiles(self, side: int) -> Iterator[Window]:
        """Yield windows of at most `side` pixels each way that cover the grid, row by row."""
        rows, columns = self.shape
        for top in range(0, rows, side):
            for left in range(0, columns, side):
                yield slice(top, min(top + side, rows)), slice(left, min(left + side, columns))

    def _covering(
        self, corner: Iterable[float], extent: Iterable[float], spacing: tuple[float, float]
    ) -> "Grid":
        (left, top), (width, height), (across, down) = corner, extent, spacing
        shape = max(math.ceil(height / down - 1e-6), 1), max(math.ceil(width / across - 1e-6), 1)
        return Grid(shape, spacing, (left + across / 2, top + down / 2), self.unit)


def pixel_window(shape: tuple[int, int], box: Sequence[Sequence[float]], margin: int) -> Window:
    """`Grid.window` for a box whose two corners are (x, y) in pixels."""
    (left, top), (right, bottom) = box

    def span(low: float, high: float, length: int) -> slice:
        start, end = round(low) - margin, round(high) + margin
        return slice(min(max(start, 0), length - 1), min(max(end, 0), length - 1) + 1)

    return span(top, bottom, shape[0]), span(left, right, shape[1])


def level_grids(
    shapes: Sequence[tuple[int, int]], stated: Sequence[Array] = ()
) -> tuple[Grid, ...]:
    """Place levels by the (y, x) factors that the file states, or else by their shapes.

    A shape that was rounded from a whole factor gets that factor.
    """
    full, grids = np.array(shapes[0]), []
    for level, shape in enumerate(shapes):
        ratios = full / shape
        longest = ratios[np.argmax(shape)]
        guesses = [np.full(2, f) for f in (2 ** round(np.log2(longest)), round(longest)) if f >= 1]
        fitting = (
            f for f in (*stated[level : level + 1], *guesses) if (abs(full / f - shape) < 1).all()
        )
        spacing = next(fitting, ratios)[::-1]
        grids.append(Grid(shape, spacing, (spacing - 1) / 2))
    return tuple(grids)
