"""The one resampler: a source seen through a transform on a grid, a window at a time."""

import math

import numpy as np
from numpy.typing import ArrayLike

from histowarp.numerics.filters import gaussian, gaussian_radius
from histowarp.numerics.interpolation import interpolate, reached
from histowarp.numerics.mapping import map_lattice
from histowarp.numerics.rounding import as_fractions, may_be_counts, rounded, shrunk
from histowarp.numerics.threads import parallel_map
from histowarp.values.arrays import Array
from histowarp.values.grid import Grid, Window
from histowarp.values.source import ImageSource
from histowarp.values.transform import Affine, Transform

LONGEST_STEP = 64
_BLOCK = 2048
_SLACK = 1.02
"""Pixels this much coarser than the target's are taken as fine enough."""


def read_reduced(source: ImageSource, level: int, factor: tuple[int, int], window: Window) -> Array:
    """Read a window of a level that is averaged over blocks of (x, y) pixels, in little memory."""
    if factor == (1, 1):
        return source.read(level, window)
    height, width = source.info.levels[level].shape
    part = Grid([side.stop - side.start for side in window])
    result = np.empty((*part.shape, len(source.info.channels)), source.info.dtype)

    def scaled(tile: slice, start: int, by: int, limit: int) -> slice:
        return slice((start + tile.start) * by, min((start + tile.stop) * by, limit))

    def reduce(tile: Window) -> None:
        rows = scaled(tile[0], window[0].start, factor[1], height)
        columns = scaled(tile[1], window[1].start, factor[0], width)
        corner = window[1].start + tile[1].start, window[0].start + tile[0].start
        pixels = source.read(level, (rows, columns))
        result[tile] = shrunk(pixels, factor, corner, rgb=source.info.rgb)

    block = _BLOCK // math.isqrt(-(-result.shape[2] * result.itemsize // 4))
    parallel_map(reduce, part.tiles(max(block // max(factor), 1)))
    return result


class Resampler:
    """`to_source` maps the target grid's world to the source's full-resolution pixels.

    Pixels come from the nearest finer level, are averaged to the target's size against aliasing,
    and are interpolated once, bilinearly, which cannot overshoot. With `labels` the nearest
    full-resolution value is taken instead. Windows that start at multiples of 64 join exactly.
    Whole numbers, other than 8-bit colour, are rounded so that low counts keep their mean.
    """

    def __init__(
        self,
        source: ImageSource,
        target: Grid,
        to_source: Transform,
        *,
        fill: ArrayLike = 0,
        labels: bool = False,
    ) -> None:
        self._source = source
        self._fill = np.asarray(fill)
        self._labels = labels
        self._counts = not labels and may_be_counts(source.info.dtype, rgb=source.info.rgb)
        self._target = target
        mapping = target.to_world.then(to_source)
        across, down = (1.0, 1.0) if labels else _footprint(mapping, target.shape)
        levels = source.info.levels
        width = across * _SLACK
        height = down * _SLACK
        self._level = len(levels) - 1
        while self._level and (
            levels[self._level].spacing[0] > width or levels[self._level].spacing[1] > height
        ):
            self._level -= 1
        x, y = levels[self._level].spacing
        self._factor = max(int(width / x), 1), max(int(height / y), 1)
        grid = levels[self._level]
        if self._factor != (1, 1):
            grid = grid.with_spacing((x * self._factor[0], y * self._factor[1]))
        self._blur = _blur(across / grid.spacing[0]), _blur(down / grid.spacing[1])
        self._shape = grid.shape
        self._mapping = mapping.then(grid.to_pixels)
        # Mapping a pixel costs more than looking it up, so map a lattice finer than any bend.
        self._step = _lattice_step(mapping.detail)
        self._as_is = grid.shape == target.shape and _is_identity(self._mapping)

    def __call__(self, window: Window) -> tuple[Array, Array]:
        """Return the window's (rows, columns, channels), and where the source covers it."""
        rows, columns = window
        shape = rows.stop - rows.start, columns.stop - columns.start
        if self._as_is and rows.stop <= self._shape[0] and columns.stop <= self._shape[1]:
            return np.array(self._read(window), order="C"), np.ones(shape, bool)
        counts = (shape[0] - 1) // self._step + 2, (shape[1] - 1) // self._step + 2
        steps, corner = (
            (float(self._step), float(self._step)),
            (float(columns.start), float(rows.start)),
        )
        lattice = map_lattice(self._mapping, counts, steps, corner)
        needed = reached(lattice, 1 + gaussian_radius(max(self._blur)), self._shape)
        if self._labels and math.prod(s.stop - s.start for s in needed) > 4 * _BLOCK**2:
            return self._in_halves(window)
        pixels, inside = interpolate(
            self._smoothed(self._read(needed)),
            (needed[1].start, needed[0].start),
            lattice.reshape(*counts, 2),
            self._step,
            shape,
            self._fill,
            nearest=self._labels,
        )
        if self._counts:
            # A crop is rounded as the whole is, since its pixels count from the world's origin.
            first = np.floor(np.divide(self._target.origin, self._target.spacing) + 0.25)
            x, y = int(first[0]) + columns.start, int(first[1]) + rows.start
            info = self._source.info
            pixels = rounded(pixels, info.dtype, (x, y), seed=info.levels[0].size)
        return pixels, inside

    def _read(self, window: Window) -> Array:
        if self._labels:
            return self._source.read_labels(window)
        return read_reduced(self._source, self._level, self._factor, window)

    def _smoothed(self, pixels: Array) -> Array:
        pixels = as_fractions(pixels) if self._counts else pixels
        if not any(self._blur):
            return pixels
        smooth = gaussian(pixels, self._blur)
        return (smooth if pixels.dtype.kind == "f" else np.rint(smooth)).astype(
            pixels.dtype, copy=False
        )

    def _in_halves(self, window: Window) -> tuple[Array, Array]:
        """Labels cannot be averaged down, so a much smaller copy is read in pieces."""
        axis = int(window[1].stop - window[1].start > window[0].stop - window[0].start)
        start, stop = window[axis].start, window[axis].stop
        if stop - start == 1:
            point = self._mapping([[window[1].start, window[0].start]])
            needed = reached(point, 0, self._shape)
            corner = (needed[1].start, needed[0].start)
            lattice = np.tile(point, (2, 2, 1))
            pixels = self._read(needed)
            return interpolate(pixels, corner, lattice, 1, (1, 1), self._fill, nearest=True)
        halves = slice(start, (start + stop) // 2), slice((start + stop) // 2, stop)
        pieces = [self((window[0], half) if axis else (half, window[1])) for half in halves]
        values, inside = zip(*pieces, strict=True)
        return np.concatenate(values, axis), np.concatenate(inside, axis)


def _is_identity(mapping: Transform) -> bool:
    if not isinstance(mapping, Affine):
        return False
    a, b, x, c, d, y = mapping.coefficients
    return bool(max(map(abs, (a - 1, b, c, d - 1))) < 1e-13 and max(abs(x), abs(y)) < 1e-9)


def _lattice_step(detail: float) -> int:
    """Take half the distance between bends, and a smaller share of it as that grows."""
    step = min(max(detail * 0.51, 1), 2 * math.sqrt(max(detail, 1)), LONGEST_STEP)
    return 1 << int(math.log2(step))


def _blur(reduction: float) -> float:
    """Return the sigma that takes out what so many times larger pixels cannot show."""
    return 0.4 * math.sqrt(reduction**2 - 1) if reduction > 1.25 else 0.0


def _footprint(mapping: Transform, shape: tuple[int, int]) -> tuple[float, float]:
    """Return how far a target pixel typically reaches along the source's x and y."""
    if isinstance(mapping, Affine):
        a, b, _, c, d, _ = mapping.coefficients
        return math.hypot(a, b), math.hypot(c, d)
    rows, columns = shape
    thirds = (3, 3), (columns / 3, rows / 3), (columns / 6 - 0.5, rows / 6 - 0.5)
    mapped = map_lattice(mapping, *thirds).view(np.complex128).ravel().tolist()
    along_x = (sum(mapped[2::3]) - sum(mapped[::3])) / (2 * columns)
    along_y = (sum(mapped[6:]) - sum(mapped[:3])) / (2 * rows)
    return math.hypot(along_x.real, along_y.real), math.hypot(along_x.imag, along_y.imag)
