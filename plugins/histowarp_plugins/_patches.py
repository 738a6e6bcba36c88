"""Matches patches of two images by the directions of their edges, whatever their polarity."""

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, Grid, Image, Points
from histowarp_plugins._gradients import orientations

CELL = 8
"""A patch is 3 x 3 cells of this many pixels, and there is one about every cell."""


@attrs.frozen(eq=False)
class Patches:
    """`surfaces` is [patch, dy, dx]: the correlation at each shift. Textures are from 0 to 1."""

    grid: Grid
    centres: Points
    surfaces: Array
    fixed_texture: Array
    moving_texture: Array

    @property
    def radius(self) -> int:
        return int(self.surfaces.shape[1] // 2)

    @property
    def _flat(self) -> Array:
        return self.surfaces.reshape(len(self.surfaces), self.surfaces.shape[1] ** 2)

    def shifts(self) -> Points:
        """Return each patch's best (x, y) shift, to a fraction of a pixel."""
        last = 2 * self.radius
        y, x = np.divmod(self._flat.argmax(axis=1), last + 1)
        patch, shifts = np.arange(len(x)), []
        for at, (dy, dx) in ((x, (0, 1)), (y, (1, 0))):
            inner = (at > 0) & (at < last)
            before, peak, after = (
                self.surfaces[patch, y + k * dy * inner, x + k * dx * inner] for k in (-1, 0, 1)
            )
            shifts.append(
                at - self.radius + (after - before) / (4 * peak - 2 * (before + after) + 1e-9)
            )
        return np.column_stack(shifts)

    def prominence(self) -> Array:
        """Return how far the best correlation rises above the patch's mean."""
        rise = self._flat.max(axis=1) - self._flat.mean(axis=1)
        return np.asarray(np.maximum(rise, 0))

    def pairs(self) -> tuple[Points, Points, Array]:
        """Return matched world points in the first and the second image, and their weights."""
        weights = self.prominence() ** 2 * np.minimum(self.fixed_texture, self.moving_texture)
        return self.centres, self.centres + self.shifts() * self.grid.spacing, weights + 1e-12


def match_patches(fixed: Image, moving: Image, radius: int) -> Patches:
    """Try every shift up to `radius` pixels, for the patches that have texture in either image."""
    cells = fixed.grid.reduced(CELL)
    rows, columns = cells.shape
    first, second = (
        _padded(image.derive(orientations), cells.shape, margin)
        for image, margin in ((fixed, 0), (moving, radius))
    )
    side = 2 * radius + 1
    products = np.empty((rows, side, side, columns), np.float32)
    numerics.parallel_ranges(lambda a, b: _correlate(first, second, a, b, products), rows, 16)
    own, other = _energy(first), _energy(second)
    shifted = np.lib.stride_tricks.sliding_window_view(other, (side, side))[::CELL, ::CELL]
    own, centred = own[::CELL, ::CELL], shifted[..., radius, radius]
    full = 0.25 * (3 * CELL) ** 2
    y, x = np.nonzero(np.maximum(own, centred) > 0.02 * full)
    scale = np.sqrt((own[y, x, None, None] + 0.01 * full) * (shifted[y, x] + 0.01 * full))
    sums = np.empty((len(y), side, side), np.float32)
    _sum_patches(products, np.column_stack([y, x]), sums)
    textures = (np.minimum(energy[y, x] / full, 1) for energy in (own, centred))
    return Patches(fixed.grid, cells.to_world(np.column_stack([x, y])), sums / scale, *textures)


def _padded(field: Array, cells: tuple[int, int], margin: int) -> Array:
    result = np.zeros((2, cells[0] * CELL + 2 * margin, cells[1] * CELL + 2 * margin), np.float32)
    result[:, margin : margin + field.shape[1], margin : margin + field.shape[2]] = field
    return result


def _energy(field: Array) -> Array:
    """Return the energy of the patch whose middle cell starts at each pixel."""
    sums = np.zeros(np.add(field.shape[1:], 2 * CELL + 1))
    sums[CELL + 1 : -CELL, CELL + 1 : -CELL] = field[0] ** 2 + field[1] ** 2
    _integrate(sums)
    tall = sums[3 * CELL :] - sums[: -3 * CELL]
    return np.asarray(tall[:, 3 * CELL :] - tall[:, : -3 * CELL], np.float32)


@numerics.kernel
def _integrate(sums: Array) -> None:
    for y in range(1, sums.shape[0]):
        total = 0.0
        for x in range(sums.shape[1]):
            total += sums[y, x]
            sums[y, x] = total + sums[y - 1, x]


@numerics.kernel
def _correlate(first: Array, second: Array, start: int, stop: int, products: Array) -> None:
    """Sum the fields' products over each cell, as [cell row, dy, dx, cell column]."""
    width, wider, side = first.shape[2], second.shape[2], products.shape[1]
    a, b, index = first.ravel(), second.ravel(), np.uint64
    line = np.empty(width, np.float32)
    for row in range(start, stop):
        for dy in range(side):
            for dx in range(side):
                for x in range(width):
                    line[x] = 0
                for y in range(row * CELL, row * CELL + CELL):
                    real, other_real = index(y * width), index((y + dy) * wider + dx)
                    imaginary, other_imaginary = (
                        real + index(len(a) // 2),
                        other_real + index(len(b) // 2),
                    )
                    for i in range(index(width)):
                        line[i] += (
                            a[real + i] * b[other_real + i]
                            + a[imaginary + i] * b[other_imaginary + i]
                        )
                for column in range(width // CELL):
                    total = np.float32(0)
                    for x in range(CELL):
                        total += line[column * CELL + x]
                    products[row, dy, dx, column] = total


@numerics.kernel
def _sum_patches(products: Array, cells: Array, sums: Array) -> None:
    rows, side, _, columns = products.shape
    for patch in range(len(cells)):
        y, x = cells[patch, 0], cells[patch, 1]
        left, right = np.uint64(max(x - 1, 0)), np.uint64(min(x + 1, columns - 1))
        has_left, has_right = np.float32(x > 0), np.float32(x < columns - 1)
        for dy in range(side):
            for dx in range(side):
                total = np.float32(0)
                for row in range(max(y - 1, 0), min(y + 2, rows)):
                    total += products[row, dy, dx, np.uint64(x)]
                    total += has_left * products[row, dy, dx, left]
                    total += has_right * products[row, dy, dx, right]
                sums[patch, dy, dx] = total
