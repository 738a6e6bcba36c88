"""Where a run's specimen and its ignored regions lie in one image, as the run recorded them."""

from collections.abc import Iterable
from functools import cached_property

import attrs
import numpy as np
from PIL import Image, ImageDraw

from histowarp import numerics
from histowarp.inputs.record import ImageRecord
from histowarp.runs.corrections import outlined_regions
from histowarp.runs.record import Run
from histowarp.values.arrays import Array, Points, box_of
from histowarp.values.frames import Frame
from histowarp.values.grid import Grid
from histowarp.values.transform import IDENTITY, Transform

_MAP_SIDE = 512
_MARGIN = 0.06
"""A picture shows this share of the specimen's length around it."""


@attrs.frozen(eq=False, slots=False)
class Specimen:
    """All points and boxes are in that image's world. A `transform` maps a grid's world to it."""

    run: Run
    frame: Frame

    @property
    def record(self) -> ImageRecord:
        record: ImageRecord = getattr(self.run, self.frame)
        return record

    @cached_property
    def outlines(self) -> list[list[Points]]:
        """The rings of each piece."""
        pieces = (getattr(piece, f"{self.frame}_outline") for piece in self.run.pieces)
        return [[self.record.grid.to_world(ring) for ring in rings] for rings in pieces if rings]

    @cached_property
    def box(self) -> Points:
        """The two corners of the specimen with a margin, and of what is ignored on it."""
        points = [ring for rings in self.outlines for ring in rings]
        if self.record.tissue:
            points.append(np.reshape(self.record.tissue, (2, 2)))
        return self.framing(box_of(np.vstack(points or [self.record.grid.corners])), _MARGIN)

    def framing(self, box: Points, margin: float = 0.0) -> Points:
        """Widen a box by a share of its length, and to the ignored regions that touch it."""
        low, high = box + margin * np.ptp(box, axis=0).max() * np.array([[-1], [1]])
        touching = [
            own for own in self._ignored_boxes if (own[0] <= high).all() and (own[1] >= low).all()
        ]
        corners = self.record.grid.corners
        return np.asarray(
            np.clip(box_of(np.vstack([low, high, *touching])), corners[0], corners[2])
        )

    def on(self, grid: Grid, transform: Transform = IDENTITY) -> Array:
        """Return where the specimen lies on a grid."""
        return self._map.covers(grid, transform)

    def ignored_on(self, grid: Grid, transform: Transform = IDENTITY) -> Array:
        """Return the pixels of a grid that an ignored region touches."""
        if self._ignored is None:
            return np.zeros(grid.shape, bool)
        return np.asarray(self._ignored.on(grid, numerics.best_guess(transform))[..., 0] > 0)

    def surroundings(self) -> tuple[Grid, Array]:
        """Return a grid, and its pixels just outside the specimen: the glass or wax it lies on."""
        grid = self._map.grid.fitted(_MAP_SIDE // 4)
        near = numerics.dilate(self.on(grid), 1)
        return grid, numerics.dilate(near, 4) & ~near & ~self.ignored_on(grid)

    @cached_property
    def _map(self) -> "numerics.Scan":
        grid = grid_over(self.box, _MAP_SIDE, self.record.grid)
        inside = np.zeros(grid.shape, bool)
        for rings in self.outlines:
            inside |= _filled(map(grid.to_pixels, rings), grid.shape)
        return numerics.Scan.of(inside, grid)

    @cached_property
    def _ignored(self) -> "numerics.Scan | None":
        if (mask := self.run.hints.get(f"{self.frame}_exclude")) is None:
            return None
        return numerics.Scan.of(mask, self.record.grid.with_shape(mask.shape))

    @cached_property
    def _ignored_boxes(self) -> list[Points]:
        return [box_of(rings[0]) for rings in outlined_regions(self.run, f"{self.frame}_exclude")]


def grid_over(box: Points, longest: int, world: Grid) -> Grid:
    """Return square pixels over a box, with `longest` of them along its longer side."""
    return world.around(box, float(np.ptp(box, axis=0).max()) / longest)


def _filled(rings: Iterable[Points], shape: tuple[int, int]) -> Array:
    """Return the pixels that an odd number of rings enclose."""
    inside = np.zeros(shape, bool)
    for ring in rings:
        rows, columns = window = Grid(shape).window(ring, 1)
        canvas = Image.new("1", (columns.stop - columns.start, rows.stop - rows.start))
        ImageDraw.Draw(canvas).polygon(
            (ring - (columns.start, rows.start) + 0.5).ravel().tolist(), 1
        )
        inside[window] ^= np.asarray(canvas)
    return inside
