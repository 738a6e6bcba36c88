"""The one resampler: a source seen through a transform on a grid, a window at a time."""

import math

import numpy as np
from numpy.typing import ArrayLike

from histowarp.numerics.filters import block_mean, gaussian, gaussian_radius
from histowarp.numerics.interpolation import interpolate
from histowarp.numerics.threads import parallel_map
from histowarp.values.arrays import Array
from histowarp.values.grid import Grid, Window
from histowarp.values.source import ImageSource
from histowarp.values.transform import Transform

_BLOCK = 2048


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
        result[tile] = block_mean(source.read(level, (rows, columns)), factor)

    block = _BLOCK // math.isqrt(-(-result.shape[2] * result.itemsize // 4))
    parallel_map(reduce, part.tiles(max(block // max(factor), 1)))
    return result


class Resampler:
    """`to_source` maps the target grid's world to the source's full-resolution pixels.

    Pixels come from the nearest finer level, are averaged to the target's size against aliasing,
    and are interpolated once, bilinearly, which cannot overshoot. With `labels` the nearest
    full-resolution value is taken instead. Windows that start at multiples of 64 join exactly.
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
        self._source, self._fill, self._labels = source, np.asarray(fill), labels
        mapping = target.to_world.then(to_source)
        footprint = np.ones(2) if labels else _footprint(mapping, target.shape)
        levels = source.info.levels
        self._level = max(
            i for i, at in enumerate(levels) if i == 0 or (at.spacing <= footprint * 1.02).all()
        )
        level = levels[self._level]
        x, y = np.maximum(footprint / level.spacing * 1.02, 1).astype(int).tolist()
        self._factor = x, y
        self._grid = level.with_spacing((level.spacing[0] * x, level.spacing[1] * y))
        blur = [
            0.4 * math.sqrt(r * r - 1) if r > 1.25 else 0 for r in footprint / self._grid.spacing
        ]
        self._blur = blur[0], blur[1]
        self._mapping = mapping.then(self._grid.to_pixels)
        # Mapping a pixel costs more than looking it up, so map a lattice finer than any bend.
        self._step = _lattice_step(mapping.detail)

    def __call__(self, window: Window) -> tuple[Array, Array]:
        """Return the window's (rows, columns, channels), and where the source covers it."""
        rows, columns = window
        shape = rows.stop - rows.start, columns.stop - columns.start
        counts = [(side - 1) // self._step + 2 for side in shape]
        nodes = Grid(counts, (self._step, self._step), (columns.start, rows.start))
        lattice = self._mapping(nodes.points())
        bounds = np.array([[axis.min(), axis.max()] for axis in lattice.T]).T
        needed = Grid(self._grid.shape).window(bounds, 1 + gaussian_radius(max(self._blur)))
        if self._labels and math.prod(s.stop - s.start for s in needed) > 4 * _BLOCK**2:
            return self._in_halves(window)
        lattice -= needed[1].start, needed[0].start
        return interpolate(
            self._read(needed),
            lattice.reshape(*counts, 2),
            self._step,
            shape,
            self._fill,
            nearest=self._labels,
        )

    def _read(self, window: Window) -> Array:
        if self._labels:
            return self._source.read_labels(window)
        pixels = read_reduced(self._source, self._level, self._factor, window)
        if not any(self._blur):
            return pixels
        smooth = gaussian(pixels, self._blur)
        return (smooth if pixels.dtype.kind == "f" else np.rint(smooth)).astype(pixels.dtype)

    def _in_halves(self, window: Window) -> tuple[Array, Array]:
        """Labels cannot be averaged down, so a much smaller copy is read in pieces."""
        axis = int(window[1].stop - window[1].start > window[0].stop - window[0].start)
        start, stop = window[axis].start, window[axis].stop
        if stop - start == 1:
            x, y = self._mapping([[window[1].start, window[0].start]])[0]
            needed = Grid(self._grid.shape).window(np.array([[x, y]]))
            at = np.full((2, 2, 2), (x - needed[1].start, y - needed[0].start))
            return interpolate(self._read(needed), at, 1, (1, 1), self._fill, nearest=True)
        halves = slice(start, (start + stop) // 2), slice((start + stop) // 2, stop)
        pieces = [self((window[0], half) if axis else (half, window[1])) for half in halves]
        pixels, inside = zip(*pieces, strict=True)
        return np.concatenate(pixels, axis), np.concatenate(inside, axis)


def _lattice_step(detail: float) -> int:
    """Take half the distance between bends, and a smaller share of it as that grows."""
    step = min(max(detail * 0.51, 1), 2 * math.sqrt(max(detail, 1)), 64)
    return 1 << int(math.log2(step))


def _footprint(mapping: Transform, shape: tuple[int, int]) -> Array:
    """Return how far a target pixel typically reaches along the source's x and y."""
    mapped = mapping(Grid(shape).with_shape((3, 3)).points()).reshape(3, 3, 2)
    along_x = (mapped[:, 2] - mapped[:, 0]).mean(axis=0) / (shape[1] * 2 / 3)
    along_y = (mapped[2] - mapped[0]).mean(axis=0) / (shape[0] * 2 / 3)
    return np.asarray(np.hypot(along_x, along_y))
