"""A run's images as 8-bit colour pictures in the fixed frame."""

from collections.abc import Collection
from functools import cached_property

import numpy as np
from PIL import Image

from histowarp import numerics
from histowarp.inputs.turned import upright
from histowarp.reports.overlay import Overlay
from histowarp.reports.specimens import Specimen, grid_over
from histowarp.runs.opened import OpenRun
from histowarp.runs.record import Run
from histowarp.values.arrays import Array, Points
from histowarp.values.frames import FRAMES
from histowarp.values.grid import Grid
from histowarp.values.transform import IDENTITY, Affine, Transform

SPARE_COLOURS = (0, 90, 255), (0, 255, 0), (255, 0, 0), (0, 255, 255), (255, 0, 255), (255, 255, 0)
_TONE_SIDE, _MASK_SIDE = 384, 192
_LEAST_BACKGROUND = 0.02
"""The share of a specimen's box that must lie beside it, to tell the background's colour."""


class Display:
    """Shows any scan in colour, with one contrast for all its pictures. None shows as blank.

    `only` names the channels to show, in lower case; by default it is all of them. With a
    `specimen`, the contrast is fitted to it, and the background is what lies around it.
    """

    def __init__(
        self,
        scan: "numerics.Scan | None",
        only: Collection[str] = (),
        specimen: Specimen | None = None,
    ) -> None:
        self.scan = scan
        if scan is None:
            self.background = np.full(3, 255, np.uint8)
            return
        info = scan.source.info
        self._fill = _background(scan, specimen)
        self._as_is = info.rgb and info.dtype == np.uint8
        if not self._as_is:
            grid = grid_over(specimen.box, 128, scan.grid) if specimen else scan.grid.fitted(128)
            samples = np.nan_to_num(scan.on(grid, fill=self._fill), posinf=0)
            axes = None if info.rgb else (0, 1)
            self._low, high = np.percentile(samples, [0.1, 99.9], axis=axes).astype(np.float32)
            self._gain = np.divide(1, high - self._low + 1e-20)
            spare = SPARE_COLOURS if len(info.channels) > 1 else ((255, 255, 255),)
            colours = [c.colour or spare[i % len(spare)] for i, c in enumerate(info.channels)]
            self._colours = np.array(colours if len(colours) > 1 else spare, np.float32)
            if only:
                self._colours *= [[channel.name.casefold() in only] for channel in info.channels]
            # Many channels would add up to white.
            self._colours *= 255 / max(
                float(np.percentile(self._mixed(samples).max(axis=2), 99.5)), 255
            )
        self.background = self._coloured(self._fill[None, None])[0, 0]

    def on(self, grid: Grid, transform: Transform = IDENTITY) -> Array:
        if self.scan is None:
            return np.full((*grid.shape, 3), 255, np.uint8)
        return self._coloured(self.scan.on(grid, transform, fill=self._fill))

    def _coloured(self, pixels: Array) -> Array:
        if self._as_is:
            return pixels
        return np.asarray(self._mixed(pixels).clip(0, 255), np.uint8)

    def _mixed(self, pixels: Array) -> Array:
        return np.asarray(
            np.nan_to_num((pixels - self._low) * self._gain).clip(0, 1) @ self._colours
        )


class Pictures:
    def __init__(
        self, run: Run, fixed: "numerics.Scan | None", moving: "numerics.Scan | None"
    ) -> None:
        self.run = run
        # The rounds of a case are compared by the channels that they share, such as DAPI.
        names = [
            {c.name.casefold() for c in s.source.info.channels} if s else set()
            for s in (fixed, moving)
        ]
        shared = (names[0] & names[1]) - {""}
        self.specimens = {frame: Specimen(run, frame) for frame in FRAMES}
        self.fixed = Display(fixed, shared, self.specimens["fixed"])
        self.moving = Display(moving, shared, self.specimens["moving"])

    @classmethod
    def of(cls, run: OpenRun) -> "Pictures":
        return cls(run, run.view("fixed"), run.view("moving"))

    def grid(self, longest: int) -> Grid:
        """Return a grid over the specimen, with `longest` pixels along its longer side."""
        return grid_over(self._box, longest, self.run.fixed.grid)

    @cached_property
    def _box(self) -> Points:
        """A small field of a large specimen is framed on the part that was registered."""
        specimen = self.specimens["fixed"]
        box = np.clip(self.run.grid.corners[[0, 2]], *specimen.box)
        return specimen.framing(box) if np.ptp(box, axis=0).all() else specimen.box

    def overlay(self, grid: Grid, transform: Transform, shown: tuple[Array, Array]) -> Array:
        """Return the overlay of the two pictures that are `shown` on a grid."""
        rows, columns = np.ceil(np.array(grid.shape) * min(_MASK_SIDE / max(grid.shape), 1))
        return self._overlay(shown, self.compared(grid.with_shape((rows, columns)), transform))

    @cached_property
    def _overlay(self) -> Overlay:
        """Its tones are fitted to the final alignment, and hold for every stage."""
        grid, transform = self.grid(_TONE_SIDE), self.run.transform
        shown = self.fixed.on(grid), self.moving.on(grid, transform)
        fixed, moving = self.compared(grid, transform)
        return Overlay.fitted(
            shown, (self.fixed.background, self.moving.background), fixed & moving
        )

    @cached_property
    def start(self) -> Transform:
        """The start, rescaled if pixel sizes are unknown, or it may show a speck of the slide."""
        run = self.run
        start = run.steps[0].transform or IDENTITY
        before, after = (numerics.nearest_affine(t, run.grid).scale for t in (start, run.transform))
        if (run.fixed.grid.calibrated and run.moving.grid.calibrated) or 0.5 < after / before < 2:
            return start
        centre = run.fixed.grid.centre
        return Affine.about(np.eye(2) * after / before, centre, centre).then(start)

    def compared(self, grid: Grid, transform: Transform) -> tuple[Array, Array]:
        """Return where each specimen lies on a grid of the fixed world, less what is ignored."""
        counted = ~self.ignored(grid, transform)
        fixed, moving = self.specimens.values()
        return fixed.on(grid) & counted, moving.on(grid, transform) & counted

    def ignored(self, grid: Grid, transform: Transform) -> Array:
        """Return what is ignored in either image, on a grid of the fixed world."""
        fixed, moving = self.specimens.values()
        return np.asarray(fixed.ignored_on(grid) | moving.ignored_on(grid, transform))

    def before_and_after(self, longest: int) -> Image.Image:
        grid = self.grid(longest)
        fixed = self.fixed.on(grid)
        before, after = (
            upright(
                self.overlay(grid, t, (fixed, self.moving.on(grid, t))), self.run.fixed.orientation
            )
            for t in (self.start, self.run.transform)
        )
        rule = np.full((len(before), 2, 3), 200, np.uint8)
        return Image.fromarray(np.hstack([before, rule, after]))


def _background(scan: "numerics.Scan", specimen: Specimen | None) -> Array:
    """Return each channel's value around the specimen or, if it fills its image, the image's."""
    if specimen:
        grid, beside = specimen.surroundings()
        if beside.sum() > _LEAST_BACKGROUND * beside.size:
            values = np.nan_to_num(scan.on(grid)[beside], posinf=0, neginf=0)
            return np.asarray(np.median(values, axis=0), values.dtype)
    return scan.background()
