"""An image's plane, divided among its pieces of tissue."""

from functools import cached_property

import attrs
import numpy as np
from numpy.typing import ArrayLike

from histowarp.numerics.compiling import kernel
from histowarp.values.arrays import Array, Points, as_points
from histowarp.values.errors import InputError
from histowarp.values.grid import Grid, Window

MAX_TERRITORIES = 2**16


def _as_labels(labels: ArrayLike) -> Array:
    given = np.asarray(labels)
    if given.dtype.kind not in "ui" or not 0 <= given.min() <= given.max() < MAX_TERRITORIES:
        raise InputError(f"territories are whole numbers from 0 to below {MAX_TERRITORIES}")
    return np.array(given, np.uint16, order="C")


@attrs.frozen(eq=False, slots=False)
class Territories:
    """`labels` (rows, columns) numbers each pixel of `grid`, from 0, glass included.

    Every point of the world is in one territory. Between pixels it is the one with the largest
    bilinear weight, so that borders have no steps. Outside the grid the edge's holds.
    """

    grid: Grid
    labels: Array = attrs.field(converter=_as_labels, repr=False)

    def __attrs_post_init__(self) -> None:
        if self.labels.shape != self.grid.shape:
            raise InputError(f"territories of {self.labels.shape} do not fit {self.grid.shape}")

    def __call__(self, points: ArrayLike) -> Array:
        """Return the territory (n,) of each of (n, 2) world points."""
        pixels = self.grid.to_pixels(points)
        found = np.empty(len(pixels), np.uint16)
        _vote(self.labels, as_points(pixels), found)
        return found

    def near(self, points: Points, margin: int = 1) -> Array:
        """Return the territories within `margin` pixels of the points' bounding box."""
        return np.flatnonzero(np.bincount(self.labels[self.grid.window(points, margin)].ravel()))

    @cached_property
    def windows(self) -> dict[int, Window]:
        """The rows and columns that each territory spans."""
        from scipy import ndimage

        found = ndimage.find_objects(self.labels + np.int32(1))
        return {label: window for label, window in enumerate(found) if window}

    def mask(self, labels: tuple[int, ...]) -> tuple[Array, Grid]:
        """Return some territories as booleans on a grid that is cropped to them."""
        boxes = [self.grid.crop(self.windows[label]).corners for label in labels]
        window = self.grid.window(np.vstack(boxes), 1)
        return np.isin(self.labels[window], labels), self.grid.crop(window)


@kernel
def _vote(labels: Array, pixels: Points, found: Array) -> None:
    last_y, last_x = labels.shape[0] - 1, labels.shape[1] - 1
    for i in range(len(pixels)):
        x = min(pixels[i, 0], float(last_x)) if pixels[i, 0] > 0 else 0.0  # NaN goes to 0 too.
        y = min(pixels[i, 1], float(last_y)) if pixels[i, 1] > 0 else 0.0
        left, top = int(x), int(y)
        right, bottom = min(left + 1, last_x), min(top + 1, last_y)
        a, b, c, d = (
            labels[top, left],
            labels[top, right],
            labels[bottom, left],
            labels[bottom, right],
        )
        found[i], most = a, 0.0
        if a == b and a == c and a == d:
            continue
        across, down = x - left, y - top
        for own in (a, b, c, d):
            upper = (1 - across if a == own else 0.0) + (across if b == own else 0.0)
            lower = (1 - across if c == own else 0.0) + (across if d == own else 0.0)
            weight = upper * (1 - down) + lower * down
            if weight > most:
                found[i], most = own, weight
