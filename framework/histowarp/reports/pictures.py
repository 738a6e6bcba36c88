"""A run's images as 8-bit colour pictures in the fixed frame."""

import numpy as np
from PIL import Image

from histowarp import numerics
from histowarp.runs.opened import OpenRun
from histowarp.runs.record import Run
from histowarp.values.arrays import Array
from histowarp.values.grid import Grid
from histowarp.values.transform import IDENTITY, Transform

_SPARE_COLOURS = (0, 90, 255), (0, 255, 0), (255, 0, 0), (0, 255, 255), (255, 0, 255), (255, 255, 0)


class Display:
    """Shows any scan in colour, with one contrast for all its pictures. None shows as blank."""

    def __init__(self, scan: "numerics.Scan | None") -> None:
        self._scan = scan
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
            spare = _SPARE_COLOURS if len(info.channels) > 1 else ((255, 255, 255),)
            colours = [c.colour or spare[i % len(spare)] for i, c in enumerate(info.channels)]
            self._colours = np.array(colours if len(colours) > 1 else spare, np.float32)
        self.background = self._coloured(self._fill[None, None])[0, 0]

    def on(self, grid: Grid, transform: Transform = IDENTITY) -> Array:
        if self._scan is None:
            return np.full((*grid.shape, 3), 255, np.uint8)
        return self._coloured(self._scan.on(grid, transform, fill=self._fill))

    def ink(self, grid: Grid, transform: Transform = IDENTITY) -> Array:
        """Return how far each pixel is from the background, 0 to 1, whatever the polarity."""
        gaps = np.abs(self.on(grid, transform) - self.background.astype(np.float32))
        ink = gaps[..., 0] + gaps[..., 1] + gaps[..., 2]
        sample = ink[::3, ::3]
        typical = np.median(sample[sample >= 0.1 * np.percentile(sample, 99)]) + 1
        return np.asarray(ink * ink / (ink * ink + 0.5 * typical * typical))

    def _coloured(self, pixels: Array) -> Array:
        if self._as_is:
            return pixels
        shares = np.nan_to_num((pixels - self._low) * self._gain).clip(0, 1)
        return np.asarray((shares @ self._colours).clip(0, 255), np.uint8)


def overlay(fixed: Array, moving: Array) -> Array:
    """Mix two inks on white: the fixed one alone is green, the moving one magenta, both grey."""
    return np.asarray(255 - 225 * np.dstack([fixed, moving, fixed]), np.uint8)


class Pictures:
    def __init__(
        self, run: Run, fixed: "numerics.Scan | None", moving: "numerics.Scan | None"
    ) -> None:
        self.run = run
        self.fixed = Display(fixed)
        self.moving = Display(moving)

    @classmethod
    def of(cls, run: OpenRun) -> "Pictures":
        return cls(run, run.view("fixed"), run.view("moving"))

    def grid(self, longest: int) -> Grid:
        """Return the region that was registered, with `longest` pixels along its longer side."""
        spacing = max(self.run.grid.extent) / longest
        return self.run.grid.with_spacing((spacing, spacing))

    def before_and_after(self, longest: int) -> Image.Image:
        grid = self.grid(longest)
        fixed = self.fixed.ink(grid)
        start = self.run.steps[0].transform or IDENTITY
        before, after = (
            overlay(fixed, self.moving.ink(grid, t)) for t in (start, self.run.transform)
        )
        rule = np.full((grid.shape[0], 2, 3), 200, np.uint8)
        return Image.fromarray(np.hstack([before, rule, after]))
