"""One image's tissue on a grid whose pixels are as large as the other image's."""

from functools import cached_property

import attrs
import numpy as np
from scipy import ndimage

from histowarp import numerics
from histowarp.plugin import Array, Grid, Image, Matcher, Points, Side, Window
from histowarp_plugins._likeness import likeness

SLACK = 2
"""Tissue that lands within this many pixels of tissue has landed on it."""
_MARGIN = 10
_NECK, _NECK_COST, _GLASS_COST = 3, 3.0, 16.0
"""A path counts so many times its length within `_NECK` pixels of glass, and over glass."""
_LONGEST_SIDE = 1400
_REACH_IN_TISSUE, _REACH_IN_GLASS = 7.0, 0.6
"""Pixels over which evidence spreads. A tear stops it, so that each piece keeps its own."""
_NECKS = 2, 3, 4, 6, 8, 11
"""Half the widths at which bodies may part. The first is a thread, which joins nothing."""
_WIDER = 1.6
"""A body is this many times as wide as the neck that it hangs by."""
_LEAST_ENERGY = 0.02
_LEAST_BODY = 0.01
"""A part below this share of the largest one goes with its nearest body."""


@attrs.frozen(eq=False, slots=False)
class Canvas:
    matcher: Matcher
    side: Side
    grid: Grid

    @classmethod
    def of(cls, matcher: Matcher, side: Side, pixel: float) -> "Canvas":
        grid = side.grid.around(side.tissue_points, pixel, _MARGIN * pixel)
        return cls(matcher, side, grid.fitted(_LONGEST_SIDE))

    @cached_property
    def image(self) -> Image:
        return self.side.image(self.grid)

    @cached_property
    def tissue(self) -> Array:
        inside = self.side.tissue_on(self.grid)
        return inside if inside.any() else np.ones_like(inside)

    @cached_property
    def bodies(self) -> Array:
        """Numbers from 1 for the tissue's parts, split where a neck is much narrower than they."""
        depths = ndimage.distance_transform_edt(self.tissue)
        cores = np.zeros(self.grid.shape, np.int32)
        for neck in reversed(_NECKS):
            parts, areas = numerics.label(depths > neck)
            is_new = np.zeros(len(areas), bool)
            is_new[parts[depths > (neck if neck == _NECKS[0] else _WIDER * neck)]] = True
            is_new[parts[cores > 0]] = False
            cores += ((cores.max() + np.cumsum(is_new)) * is_new)[parts].astype(np.int32)
        if cores.max() < 2:
            return self.tissue.astype(np.int32)
        # Crumbs go with their nearest body.
        areas = np.bincount(self.nearest(cores - 1)[0][self.tissue])
        large = areas > _LEAST_BODY * areas.max()
        numbers = np.append(0, np.cumsum(large) * large)
        return np.asarray((self.nearest(numbers[cores] - 1)[0] + 1) * self.tissue)

    @cached_property
    def islands(self) -> Array:
        """Numbers from 1 for the tissue's parts with any glass between them."""
        return np.asarray(numerics.label(self.tissue)[0])

    @cached_property
    def is_crowded(self) -> bool:
        """Whether the tissue is many bodies, and no one of them holds much of it."""
        return bool(np.bincount(self.bodies[self.tissue]).max() < self.area / 5)

    def shares(self, parts: Array, inside: Array) -> Array:
        """Return the share of each of the `bodies` or `islands` that is inside a mask."""
        areas = np.bincount(parts[self.tissue])
        return np.asarray(
            np.bincount(parts[inside & self.tissue], minlength=len(areas)) / np.maximum(areas, 1)
        )

    @cached_property
    def area(self) -> int:
        return int(self.tissue.sum())

    @cached_property
    def _costs(self) -> Array:
        in_tissue = np.where(numerics.erode(self.tissue, _NECK), 1, _NECK_COST)
        return np.where(self.tissue, in_tissue, _GLASS_COST).astype(np.float32)

    @cached_property
    def _decays(self) -> Array:
        reaches = np.where(self.tissue, _REACH_IN_TISSUE, _REACH_IN_GLASS)
        return np.asarray(np.exp(-1 / reaches), np.float32)

    @cached_property
    def near_tissue(self) -> Array:
        return numerics.dilate(self.tissue, SLACK)

    @cached_property
    def _energy(self) -> Array:
        everything = slice(None), slice(None)
        return (
            self.spread(likeness(self.matcher, self.image, self.image), everything) + _LEAST_ENERGY
        )

    def spread(self, values: Array, window: Window) -> Array:
        """Smooth a window's values along the tissue, and hardly across glass."""
        smooth = np.array(values, np.float32)
        _smooth(smooth, np.ascontiguousarray(self._decays[window]))
        return smooth

    def correlation(self, alike: Array, window: Window) -> Array:
        """Turn two images' `likeness` into a local correlation."""
        return np.asarray(self.spread(alike, window) / self._energy[window])

    def nearest(self, seeds: Array) -> tuple[Array, Array]:
        """Return each pixel's nearest seed from 0 up, and its distance, by way of the tissue."""
        labels = np.array(seeds, np.int32)
        distances = np.where(labels < 0, np.float32(1e9), np.float32(0))
        for _ in range(2):
            _sweep_distances(labels, distances, self._costs)
        return labels, distances

    def points(self, inside: Array) -> Points:
        """Return the world points of the pixels that are true."""
        return self.grid.to_world(np.argwhere(inside)[:, ::-1])

    def places(self, points: Points) -> Array:
        """Return the flat index of the pixel at each world point, or -1 outside the grid."""
        x, y = np.rint(self.grid.to_pixels(points)).astype(int).T
        rows, columns = self.grid.shape
        return np.where((x >= 0) & (x < columns) & (y >= 0) & (y < rows), y * columns + x, -1)

    def part(self, inside: Array, margin: int, window: Window | None = None) -> Side:
        """Return the side that shows only a region, grown by `margin`, or shrunk if below zero."""
        box = self.points(inside) if window is None else self.grid.crop(window).corners
        window = self.grid.window(box, abs(margin) + 1)
        grid = self.grid.crop(window)
        resize = numerics.dilate if margin > 0 else numerics.erode
        shown = numerics.Scan.of(resize(inside[window], abs(margin)), grid)
        tissue = numerics.Scan.of(inside[window], grid)
        return attrs.evolve(self.side, territory=shown, tissue=tissue)


@numerics.kernel
def _smooth(values: Array, decays: Array) -> None:
    """A recursive filter, there and back along both axes, whose memory fades by `decays`."""
    rows, columns = values.shape
    for y in range(rows):
        line, fading = values[y], decays[y]
        for x in range(1, columns):
            line[x] += min(fading[x], fading[x - 1]) * (line[x - 1] - line[x])
        for x in range(columns - 2, -1, -1):
            line[x] += min(fading[x], fading[x + 1]) * (line[x + 1] - line[x])
    for count in range(2 * rows - 2):
        y = count + 1 if count < rows - 1 else 2 * rows - 3 - count
        last = y - 1 if count < rows - 1 else y + 1
        for x in range(columns):
            values[y, x] += min(decays[y, x], decays[last, x]) * (values[last, x] - values[y, x])


@numerics.kernel
def _sweep_distances(labels: Array, distances: Array, costs: Array) -> None:
    """A chamfer transform, down the image and up again. A label travels with its distance."""
    rows, columns = labels.shape
    for way in (1, -1):
        for i in range(rows):
            y = i if way == 1 else rows - 1 - i
            for j in range(columns):
                x = j if way == 1 else columns - 1 - j
                for dy, dx in ((0, -way), (-way, -1), (-way, 0), (-way, 1)):
                    if 0 <= y + dy < rows and 0 <= x + dx < columns:
                        step = (1.4142 if dy and dx else 1.0) * costs[y, x]
                        if distances[y + dy, x + dx] + step < distances[y, x]:
                            distances[y, x] = distances[y + dy, x + dx] + step
                            labels[y, x] = labels[y + dy, x + dx]
