"""Block matching: finds each patch of one image nearby in another, by a matcher's descriptors."""

from functools import cached_property

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, Grid, Image, Matcher, Points
from histowarp_plugins._simd import dot_8

CELL = 8
"""A patch is 3 x 3 cells of this many pixels, and there is one about every cell."""
_EMPTY = 1e-5
_FULL = 0.25 * (3 * CELL) ** 2
"""The energy of a patch that is full of texture."""


@attrs.frozen(eq=False)
class Patches:
    """`shifts` are each patch's best (x, y) in pixels. Textures are from 0 to 1.

    `prominence` is how far the best correlation rises above the patch's mean.
    """

    grid: Grid
    centres: Points
    shifts: Points
    prominence: Array
    fixed_texture: Array
    moving_texture: Array

    def within(self, pixels: float) -> Array:
        """Say which patches were found no farther off than this."""
        return np.asarray(np.hypot(*self.shifts.T) <= pixels)

    @property
    def texture(self) -> Array:
        """That of the image which has less."""
        return np.asarray(np.minimum(self.fixed_texture, self.moving_texture))

    @cached_property
    def cells(self) -> Grid:
        return self.grid.reduced(CELL)

    def on_cells(self, values: Array) -> Array:
        """Lay out a value or a vector of each patch on `cells`, with zero where there is none."""
        x, y = np.rint(self.cells.to_pixels(self.centres)).astype(int).T
        laid = np.zeros((*self.cells.shape, *values.shape[1:]), np.float32)
        laid[y, x] = values
        return laid

    def pairs(self) -> tuple[Points, Points, Array]:
        """Return matched world points in the first and the second image, and their weights."""
        weights = self.prominence**2 * self.texture
        return self.centres, self.centres + self.shifts * self.grid.spacing, weights + 1e-12


def match_patches(matcher: Matcher, fixed: Image, moving: Image, radius: int) -> Patches:
    """Try every shift up to `radius` pixels, for the patches that have texture in either image."""
    cells = fixed.grid.reduced(CELL)
    rows, columns = cells.shape
    first, second = (
        _padded(matcher.describe(image), cells.shape, margin)
        for image, margin in ((fixed, 0), (moving, radius))
    )
    side = 2 * radius + 1
    products = np.zeros((rows, side, side, columns), np.float32)
    numerics.parallel_ranges(lambda a, b: _correlate(first, second, a, b, products), rows, 16)
    table = np.empty((cells.size, 7))
    table = table[: _tabulate(first, second, products, table)]
    return Patches(fixed.grid, cells.to_world(table[:, :2]), table[:, 2:4], *table[:, 4:].T)


def _padded(field: Array, cells: tuple[int, int], margin: int) -> Array:
    result = np.zeros((len(field), *(side * CELL + 2 * margin for side in cells)), np.float32)
    result[:, margin : margin + field.shape[1], margin : margin + field.shape[2]] = field
    return result


@numerics.kernel
def _correlate(first: Array, second: Array, start: int, stop: int, products: Array) -> None:
    """Sum the fields' products over each cell, as [cell row, dy, dx, cell column]."""
    width, wider, side = first.shape[2], second.shape[2], products.shape[1]
    for plane in range(len(first)):
        own, other = first[plane].ravel(), second[plane].ravel()
        for row in range(start, stop):
            for column in range(width // CELL):
                here = (row * width + column) * CELL
                if dot_8(own, here, width, own, here, width) < _EMPTY:
                    continue
                for dy in range(side):
                    for dx in range(side):
                        there = (row * CELL + dy) * wider + column * CELL + dx
                        products[row, dy, dx, column] += dot_8(
                            own, here, width, other, there, wider
                        )


@numerics.subkernel
def _summed_energy(field: Array) -> Array:
    """Return the integral image of the field's squares, with a margin of one cell."""
    _, rows, columns = field.shape
    squares = np.zeros((rows, columns), np.float32)
    for plane in field:
        for y in range(rows):
            for x in range(columns):
                squares[y, x] += plane[y, x] * plane[y, x]
    sums = np.zeros((rows + 2 * CELL + 1, columns + 2 * CELL + 1))
    for y in range(rows + CELL):
        above = sums[y + CELL, CELL + 1 :]
        line = sums[y + CELL + 1, CELL + 1 :]
        total = 0.0
        for x in range(columns + CELL):
            if y < rows and x < columns:
                total += squares[y, x]
            line[x] = above[x] + total
    return sums


@numerics.subkernel
def _energy(sums: Array, y: int, x: int) -> float:
    """Of the patch whose middle cell starts at this pixel."""
    top, left = np.uint64(y), np.uint64(x)
    bottom, right = np.uint64(y + 3 * CELL), np.uint64(x + 3 * CELL)
    return float(sums[bottom, right] - sums[top, right] - (sums[bottom, left] - sums[top, left]))


@numerics.subkernel
def _peak(surface: Array) -> tuple[float, float, float]:
    """Return the best shift, refined by a parabola each way, and its prominence."""
    flat, side = surface.ravel(), len(surface)
    best, total = 0, 0.0
    for k in range(len(flat)):
        best = k if flat[k] > flat[best] else best
        total += flat[k]

    def refined(at: int, stride: int) -> float:
        if at == 0 or at == side - 1:
            return float(at - side // 2)
        before, after = flat[best - stride], flat[best + stride]
        return float(
            at - side // 2 + (after - before) / (4 * flat[best] - 2 * (before + after) + 1e-9)
        )

    return (
        refined(best % side, 1),
        refined(best // side, side),
        max(flat[best] - total / len(flat), 0),
    )


@numerics.kernel
def _tabulate(first: Array, second: Array, products: Array, table: Array) -> int:
    """Fill a row for each textured patch: its cell, shift, prominence and two textures."""
    rows, side, _, columns = products.shape
    own_sums, other_sums = _summed_energy(first), _summed_energy(second)
    stacked = np.zeros((side, side, columns + 2), np.float32)
    surface, count = np.empty((side, side)), 0
    for y in range(rows):
        _stack_three(products, y, stacked)
        for x in range(columns):
            own = _energy(own_sums, y * CELL, x * CELL)
            other = _energy(other_sums, y * CELL + side // 2, x * CELL + side // 2)
            if max(own, other) <= 0.02 * _FULL:
                continue
            for dy in range(side):
                for dx in range(side):
                    shifted = _energy(other_sums, y * CELL + dy, x * CELL + dx)
                    scale = np.sqrt(np.float32((own + 0.01 * _FULL) * (shifted + 0.01 * _FULL)))
                    product = stacked[dy, dx, x] + stacked[dy, dx, x + 1] + stacked[dy, dx, x + 2]
                    surface[dy, dx] = product / scale
            table[count, 0], table[count, 1] = x, y
            table[count, 2], table[count, 3], table[count, 4] = _peak(surface)
            table[count, 5], table[count, 6] = min(own / _FULL, 1), min(other / _FULL, 1)
            count += 1
    return count


@numerics.subkernel
def _stack_three(products: Array, y: int, stacked: Array) -> None:
    """Sum a row of cells with those above and below, leaving an empty column at each end."""
    rows, side, _, columns = products.shape
    above, below = np.float32(y > 0), np.float32(y < rows - 1)
    upper, middle, lower = products[max(y - 1, 0)], products[y], products[min(y + 1, rows - 1)]
    for dy in range(side):
        for dx in range(side):
            for x in range(columns):
                beside = above * upper[dy, dx, x] + below * lower[dy, dx, x]
                stacked[dy, dx, x + 1] = middle[dy, dx, x] + beside
