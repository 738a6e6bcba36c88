"""What one stage hands to the next. Evaluation landmarks are deliberately not part of it."""

from collections.abc import Mapping
from functools import cached_property

import attrs
import numpy as np

from histowarp import numerics
from histowarp.values.arrays import Array, Points, frozen
from histowarp.values.errors import InputError
from histowarp.values.frames import Frame
from histowarp.values.grid import Grid
from histowarp.values.image import Image
from histowarp.values.transform import IDENTITY, Transform

MAX_WORKING_PIXELS = 4096**2
"""The built-in solvers need about 0.5 GB for each million working pixels."""


@attrs.frozen(eq=False)
class Appearance:
    """A one-channel view of an image, with the values that working images show as 0 and as 1."""

    grey: "numerics.Scan"
    black: float
    white: float
    background: float

    @classmethod
    def of(cls, grey: "numerics.Scan") -> "Appearance":
        """Stretch between the darkest and the brightest value."""
        pixels = grey.on(grey.grid.fitted(256), fill=np.nan)
        known = pixels[np.isfinite(pixels)]
        if known.size == 0 or np.ptp(known) <= 1e-6 * np.abs(known).max():
            raise InputError("it is blank: no pixel differs from the others")
        return cls(grey, float(known.min()), float(known.max()), float(grey.background()[0]))

    @property
    def background_tone(self) -> float:
        """The background's value in working images."""
        return float(np.clip((self.background - self.black) / (self.white - self.black), 0, 1))

    def inverted(self) -> "Appearance":
        return attrs.evolve(self, black=self.white, white=self.black)


@attrs.frozen(eq=False)
class Side:
    """One of the two images, with all that is known about it.

    `mask` and `exclude` are the user's. `tissue` is `mask`, or else a preprocessor's estimate.
    `guides` are in world units, paired by row with the other side's.
    """

    scan: "numerics.Scan"
    appearance: Appearance
    mask: "numerics.Scan | None" = None
    exclude: "numerics.Scan | None" = None
    tissue: "numerics.Scan | None" = None
    guides: Points | None = None
    frame: Frame | None = None

    @property
    def grid(self) -> Grid:
        return self.scan.grid

    def image(self, grid: Grid, transform: Transform = IDENTITY) -> Image:
        """Return the working image on a grid; `transform` maps that grid's world to this side's."""
        look = self.appearance
        pixels = look.grey.on(grid, transform, fill=np.nan)[..., 0]
        valid = np.isfinite(pixels)
        if self.mask is not None:
            # The margin keeps the tissue's own outline, which is its best feature.
            valid &= numerics.dilate(self.mask.covers(grid, transform), 2 + max(grid.shape) // 64)
        if self.exclude is not None:
            valid &= self.exclude.on(grid, transform)[..., 0] == 0
        pixels -= look.black
        pixels *= 1 / (look.white - look.black)
        np.clip(pixels, 0, 1, out=pixels)
        np.copyto(pixels, look.background_tone, where=~valid)
        return Image(pixels, valid, grid)

    def tissue_on(self, grid: Grid, transform: Transform = IDENTITY) -> Array:
        """Return where the tissue is; without a mask, that is the whole image."""
        frame = numerics.Scan.of(np.ones((1, 1), bool), self.grid.with_shape((1, 1)))
        return (self.tissue or frame).covers(grid, transform)

    @cached_property
    def tissue_points(self) -> Points:
        """Evenly spread world points on the tissue."""
        grid = (self.tissue or self.scan).grid.fitted(128)
        points = grid.points()
        inside = self.tissue_on(grid).ravel()
        return frozen(points[inside] if inside.any() else points)


def _within_limit(_: object, __: object, grid: Grid) -> None:
    if grid.size > MAX_WORKING_PIXELS:
        raise InputError(
            f"a working image of {grid.shape[1]} x {grid.shape[0]} pixels is past the limit of "
            f"{MAX_WORKING_PIXELS:,}: choose a coarser pixel size, and let `refine` add the detail"
        )


@attrs.frozen(eq=False)
class State:
    """`transform` maps fixed to moving world points. Solvers work on `grid`, in the fixed world.

    `evidence` holds named figures for later stages and the judge. `confidence` is a map from 0 to
    1 in the fixed world.
    """

    fixed: Side
    moving: Side
    transform: Transform
    grid: Grid = attrs.field(validator=_within_limit)
    evidence: Mapping[str, float] = attrs.field(factory=dict)
    confidence: "numerics.Scan | None" = None

    def images(self, grid: Grid | None = None) -> tuple[Image, Image]:
        """Return the fixed image, and the moving image as aligned so far, on one grid."""
        grid = grid or self.grid
        return self.fixed.image(grid), self.moving.image(grid, self.transform)

    def refined(self, residual: Transform) -> "State":
        """Add a correction that maps the first of `images` to the second."""
        return attrs.evolve(self, transform=residual.then(self.transform))

    def noting(self, **figures: float) -> "State":
        return attrs.evolve(self, evidence={**self.evidence, **figures})
