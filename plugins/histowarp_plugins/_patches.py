"""Block matching: finds each patch of one image nearby in another, by a matcher's descriptors."""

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

    `numbers` are the patches' flat places in `cells`, which is `grid` reduced to cells.
    `prominence` is how far the best correlation rises above the patch's mean.
    """

    grid: Grid
    cells: Grid
    numbers: Array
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

    def on_cells(self, values: Array) -> Array:
        """Lay out a value or a vector of each patch on `cells`, with zero where there is none."""
        laid = np.zeros((self.cells.size, *values.shape[1:]), np.float32)
        laid[self.numbers] = values
        return laid.reshape(*self.cells.shape, *values.shape[1:])

    def pairs(self) -> tuple[Points, Points, Array]:
        """Return matched world points in the first and the second image, and their weights."""
        weights = self.prominence**2 * self.texture
        return self.centres, self.centres + self.shifts * self.grid.spacing, weights + 1e-12


def match_patches(matcher: Matcher, fixed: Image, moving: Image, radius: int) -> Patches:
    """Try every shift up to `radius` pixels, for the patches that have texture in either image."""
    cells, side = fixed.grid.reduced(CELL), 2 * radius + 1
    first, own_energies = fixed.derive(_prepared, matcher, 0)
    second, other_energies = _prepared(moving, matcher, radius)
    # A ring of empty cells lets every patch sum 3 x 3 of them.
    products = np.zeros((cells.shape[0] + 2, cells.shape[1] + 2, side * side), np.float32)
    numerics.parallel_ranges(
        lambda start, stop: _correlate(first, second, start, stop, products), cells.shape[0], 16
    )
    table = np.empty((cells.size, 7))
    table = table[: _tabulate(own_energies, other_energies, products, table)]
    numbers = (table[:, 1] * cells.shape[1] + table[:, 0]).astype(int)
    centres = table[:, :2] * cells.spacing + cells.origin
    return Patches(fixed.grid, cells, numbers, centres, table[:, 2:4], *table[:, 4:].T)


def _prepared(image: Image, matcher: Matcher, margin: int) -> tuple[Array, Array]:
    """Return the descriptors, padded to whole cells and by a margin, and `_patch_energies`."""
    field = matcher.describe(image)
    shape = (-(-side // CELL) * CELL + 2 * margin for side in field.shape[1:])
    padded = np.zeros((len(field), *shape), np.float32)
    padded[:, margin : margin + field.shape[1], margin : margin + field.shape[2]] = field
    return padded, _patch_energies(padded)


@numerics.kernel
def _correlate(first: Array, second: Array, start: int, stop: int, products: Array) -> None:
    """Sum the fields' products over each cell, as [1 + cell row, 1 + cell column, shift]."""
    width, wider = first.shape[2], second.shape[2]
    side = wider - width + 1
    for plane in range(len(first)):
        own, other = first[plane].ravel(), second[plane].ravel()
        for row in range(start, stop):
            for column in range(width // CELL):
                here = (row * width + column) * CELL
                if dot_8(own, here, width, own, here, width) < _EMPTY:
                    continue
                sums = products[row + 1, column + 1]
                for dy in range(side):
                    for dx in range(side):
                        there = (row * CELL + dy) * wider + column * CELL + dx
                        product = dot_8(own, here, width, other, there, wider)
                        sums[np.uint64(dy * side + dx)] += product


@numerics.kernel
def _patch_energies(field: Array) -> Array:
    """Return for each pixel the sum of squares over the patch whose middle cell starts there."""
    _, rows, columns = field.shape
    energies = np.empty((rows, columns), np.float32)
    line = np.zeros(columns + 3 * CELL, np.float32)
    column_sums, cell_sums = line[CELL:], np.empty(columns + 2 * CELL, np.float32)
    for y in range(1 - 2 * CELL, rows):
        for plane in field:
            for row, sign in (y + 2 * CELL - 1, np.float32(1)), (y - CELL - 1, np.float32(-1)):
                if 0 <= row < rows:
                    values = plane[row]
                    for x in range(columns):
                        column_sums[x] += sign * values[x] * values[x]
        if y >= 0:
            for x in range(len(cell_sums)):
                total = np.float32(0)
                for k in range(CELL):
                    total += line[x + k]
                cell_sums[x] = total
            for x in range(columns):
                energies[y, x] = cell_sums[x] + cell_sums[x + CELL] + cell_sums[x + 2 * CELL]
    return energies


@numerics.subkernel
def _peak(surface: Array, side: int) -> tuple[float, float, float]:
    """Return the best shift, refined by a parabola each way, and its prominence."""
    best, highest, total = 0, surface[0], np.float32(0)
    for k in range(len(surface)):
        total += surface[k]
    for k in range(len(surface)):
        if surface[k] > highest:
            best, highest = k, surface[k]

    def refined(at: int, stride: int) -> float:
        if at == 0 or at == side - 1:
            return float(at - side // 2)
        before, after = surface[best - stride], surface[best + stride]
        offset = (after - before) / (4.0 * highest - 2.0 * (before + after) + 1e-9)
        return float(at - side // 2 + offset)

    prominence = max(highest - total / len(surface), 0)
    return refined(best % side, 1), refined(best // side, side), prominence


@numerics.kernel
def _tabulate(own_energies: Array, other_energies: Array, products: Array, table: Array) -> int:
    """Fill a row for each textured patch: its cell, shift, prominence and two textures."""
    side, floor = other_energies.shape[1] - own_energies.shape[1] + 1, np.float32(0.01 * _FULL)
    surface, shifted = np.empty(side * side, np.float32), np.empty(side * side, np.float32)
    count, index = 0, np.uint64
    for y in range(products.shape[0] - 2):
        for x in range(products.shape[1] - 2):
            own = own_energies[y * CELL, x * CELL]
            other = other_energies[y * CELL + side // 2, x * CELL + side // 2]
            if max(own, other) <= 0.02 * _FULL:
                continue
            for dy in range(side):
                for dx in range(side):
                    energy = other_energies[index(y * CELL + dy), index(x * CELL + dx)]
                    shifted[index(dy * side + dx)] = energy
            for k in range(len(surface)):
                product = np.float32(0)
                for i in range(3):
                    for j in range(3):
                        product += products[index(y + i), index(x + j), k]
                surface[k] = product / np.sqrt((own + floor) * (shifted[k] + floor))
            table[count, 0], table[count, 1] = x, y
            table[count, 2], table[count, 3], table[count, 4] = _peak(surface, side)
            table[count, 5] = min(max(own / _FULL, 0), 1)
            table[count, 6] = min(max(other / _FULL, 0), 1)
            count += 1
    return count
