"""A run's images as 8-bit colour pictures in the fixed frame."""

from collections.abc import Collection, Iterable
from functools import cached_property

import numpy as np
from PIL import Image, ImageDraw

from histowarp import numerics
from histowarp.reports.overlay import Overlay
from histowarp.runs.opened import OpenRun
from histowarp.runs.record import Run
from histowarp.values.arrays import Array, Points
from histowarp.values.frames import Frame
from histowarp.values.grid import Grid
from histowarp.values.transform import IDENTITY, Affine, Transform

SPARE_COLOURS = (0, 90, 255), (0, 255, 0), (255, 0, 0), (0, 255, 255), (255, 0, 255), (255, 255, 0)
_TONE_SIDE = 512


class Display:
    """Shows any scan in colour, with one contrast for all its pictures. None shows as blank.

    `only` names the channels to show, in lower case; by default it is all of them.
    """

    def __init__(self, scan: "numerics.Scan | None", only: Collection[str] = ()) -> None:
        self.scan = scan
        if scan is None:
            self.background = np.full(3, 255, np.uint8)
            return
        info = scan.source.info
        self._fill = scan.background()
        self._as_is = info.rgb and info.dtype == np.uint8
        if not self._as_is:
            samples = np.nan_to_num(scan.on(scan.grid.fitted(128), fill=self._fill), posinf=0)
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
        self.fixed, self.moving = Display(fixed, shared), Display(moving, shared)

    @classmethod
    def of(cls, run: OpenRun) -> "Pictures":
        return cls(run, run.view("fixed"), run.view("moving"))

    def grid(self, longest: int) -> Grid:
        """Return the region that was registered, with `longest` pixels along its longer side."""
        spacing = max(self.run.grid.extent) / longest
        return self.run.grid.with_spacing((spacing, spacing))

    @cached_property
    def overlay(self) -> Overlay:
        """Its tones are fitted to the final alignment, and hold for every stage."""
        grid = self.grid(_TONE_SIDE)
        shown = self.fixed.on(grid), self.moving.on(grid, self.run.transform)
        fixed, moving = self.tissue("fixed", grid), self.tissue("moving", grid)
        glass = _glass(shown[0], fixed, self.fixed), _glass(shown[1], moving, self.moving)
        return Overlay.fitted(shown, glass, fixed & moving)

    @cached_property
    def start(self) -> Transform:
        """Without pixel sizes, a run starts pixel for pixel, which shows a speck of a slide."""
        run = self.run
        start = run.steps[0].transform or IDENTITY
        before, after = (numerics.nearest_affine(t, run.grid).scale for t in (start, run.transform))
        if (run.fixed.grid.calibrated and run.moving.grid.calibrated) or 0.5 < after / before < 2:
            return start
        centre = run.fixed.grid.centre
        return Affine.about(np.eye(2) * after / before, centre, centre).then(start)

    def tissue(self, frame: Frame, grid: Grid) -> Array:
        """Return where one image's tissue lies on a grid of the fixed world."""
        own: Grid = getattr(self.run, frame).grid
        rings = [ring for piece in self.run.pieces for ring in getattr(piece, f"{frame}_outline")]
        if frame == "fixed":
            return filled(map(own.to_world.then(grid.to_pixels), rings), grid.shape)
        small = own.fitted(512)
        inside = filled(map(own.to_world.then(small.to_pixels), rings), small.shape)
        return numerics.Scan.of(inside, small).covers(grid, self.run.transform)

    def before_and_after(self, longest: int) -> Image.Image:
        grid = self.grid(longest)
        fixed = self.fixed.on(grid)
        before, after = (
            upright(self.overlay(fixed, self.moving.on(grid, t)), self.run.fixed.orientation)
            for t in (self.start, self.run.transform)
        )
        rule = np.full((len(before), 2, 3), 200, np.uint8)
        return Image.fromarray(np.hstack([before, rule, after]))


def _glass(picture: Array, tissue: Array, display: Display) -> Array:
    """Return the colour beside the tissue, since an image's rim may be padding."""
    beside = numerics.dilate(tissue, 16) & ~numerics.dilate(tissue, 4)
    enough = beside.sum() > 0.05 * tissue.sum() > 0
    return np.asarray(np.median(picture[beside], axis=0)) if enough else display.background


def filled(rings: Iterable[Points], shape: tuple[int, int]) -> Array:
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


def upright(picture: Array, orientation: int) -> Array:
    """Turn a picture as its EXIF orientation asks."""
    flips = [axis for axis, ways in enumerate(((3, 4, 6, 7), (2, 3, 7, 8))) if orientation in ways]
    flipped = np.flip(picture, tuple(flips))
    return flipped.swapaxes(0, 1) if 5 <= orientation <= 8 else flipped
