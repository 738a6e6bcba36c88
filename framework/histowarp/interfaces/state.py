"""What one stage hands to the next. Evaluation landmarks are deliberately not part of it."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import TypeVar

import attrs
import numpy as np

from histowarp import numerics
from histowarp.values.arrays import Array, Points, frozen
from histowarp.values.errors import InputError
from histowarp.values.findings import Doubt, Finding
from histowarp.values.frames import Frame
from histowarp.values.grid import Grid
from histowarp.values.image import Colours, Image
from histowarp.values.transform import IDENTITY, Transform

F = TypeVar("F", bound=Finding)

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
        """Return the same view with black and white swapped."""
        return attrs.evolve(self, black=self.white, white=self.black)


@attrs.frozen(eq=False)
class Side:
    """One of the two images, in its own world, with all that is known about it.

    `scan` has every channel, unless the user chose one. `mask` and `exclude` are the user's, as
    shares from 0 to 1. `tissue` is `mask`, or else a preprocessor's estimate. `guides` are (n, 2)
    world points, paired by row with the other side's.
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
        """The full-resolution pixels of the user's file, in this side's world. The grid that
        solvers work on is `State.grid`.
        """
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
        return Image(
            pixels, valid, grid, frame=self.frame, colours=partial(self._colours, transform)
        )

    def _colours(self, transform: Transform, image: Image) -> Colours:
        background = self.scan.background()
        pixels = self.scan.on(image.grid, transform, fill=background).astype(np.float32)
        np.copyto(pixels, background, where=~(image.valid[..., None] & np.isfinite(pixels)))
        return Colours(pixels, background.astype(np.float32), self.scan.source.info)

    def tissue_on(self, grid: Grid, transform: Transform = IDENTITY) -> Array:
        """Return (rows, columns) booleans for where the tissue is, as `image` would show it.

        Without a mask, that is the whole image.
        """
        frame = numerics.Scan.of(np.ones((1, 1), bool), self.grid.with_shape((1, 1)))
        return (self.tissue or frame).covers(grid, transform)

    @cached_property
    def tissue_points(self) -> Points:
        """Evenly spread world points (n, 2) on the tissue."""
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
    """The two images, and all that the stages so far have found.

    `transform` maps fixed to moving world points: µm where the pixel size is known, else pixels.
    Solvers work on `grid`, in the fixed world. `confidence` is a map from 0 to 1 in that world.
    `findings` and `doubts` are for later stages and the verdict. `evidence` is only for people: the
    run stores its figures, and nothing depends on them.
    """

    fixed: Side
    moving: Side
    transform: Transform
    grid: Grid = attrs.field(validator=_within_limit)
    evidence: Mapping[str, float] = attrs.field(factory=dict)
    confidence: "numerics.Scan | None" = None
    findings: tuple[Finding, ...] = ()
    doubts: tuple[Doubt, ...] = ()

    def images(self, grid: Grid | None = None) -> tuple[Image, Image]:
        """Return the fixed image, and the moving image as aligned so far, on one grid.

        The grid is in the fixed world, and is `self.grid` by default. What lies outside it is cut
        off, so a search for the pose looks at each side through `Side.image` instead.
        """
        grid = grid or self.grid
        return self.fixed.image(grid), self.moving.image(grid, self.transform)

    def refined(self, residual: Transform) -> "State":
        """Add a correction, in world units, that maps the first of `images` to the second."""
        return attrs.evolve(self, transform=residual.then(self.transform))

    def noting(self, **figures: float) -> "State":
        """Return a state with more `evidence`."""
        return attrs.evolve(self, evidence={**self.evidence, **figures})

    def reporting(self, news: Finding | Doubt) -> "State":
        """Return a state with one more doubt, or with a finding in place of any of its type."""
        if isinstance(news, Doubt):
            return attrs.evolve(self, doubts=(*self.doubts, news))
        others = (finding for finding in self.findings if type(finding) is not type(news))
        return attrs.evolve(self, findings=(*others, news))

    def finding(self, kind: type[F]) -> F | None:
        """Return the finding of this type, if a stage has reported one."""
        return next((found for found in self.findings if isinstance(found, kind)), None)
