"""Overlap of labelled regions."""

from pathlib import Path

import numpy as np

import histowarp
from histowarp import numerics
from histowarp.plugin import Array, Grid, InputError, Landmarks, Metric, State, component, option

_COLOUR = 1 << 40
"""Marks a label as a colour, which is then in its low three bytes."""
_MOST_LISTED = 64
"""With more labels, as in a map of cells, none has a figure of its own."""


@component("label-dice")
class LabelDice(Metric):
    """The Dice overlap of each label that two label images share, and its `mean` and `min`.

    A label is a number or a colour, and 0 or black is none. `overlap:3` is the figure of label 3.
    Each label image shows what its own image shows, at any size.
    """

    best_when_high = ("mean", "min", "overlap")

    fixed: Path | None = option(None, "The fixed image's labels.", column="fixed_labels")
    moving: Path | None = option(None, "The moving image's labels.", column="moving_labels")
    size: int = option(2048, "The most pixels along a side.", minimum=16, maximum=8192)

    def measure(self, state: State, landmarks: Landmarks | None) -> dict[str, float]:
        if self.fixed is None or self.moving is None:
            return {}
        first, second = _open(self.fixed, state.fixed.grid), _open(self.moving, state.moving.grid)
        grid = first.grid.fitted(self.size)
        fixed = _numbered(first.on(grid, labels=True))
        unmoved = _numbered(second.on(second.grid.fitted(self.size), labels=True))
        labels = np.setdiff1d(np.intersect1d(fixed, unmoved), [0])
        if len(labels) == 0:
            raise InputError(f"{self.fixed} and {self.moving} have no label in common")
        moving = _numbered(second.on(grid, state.transform, labels=True))

        def areas(values: Array) -> Array:
            places = np.searchsorted(labels, values[np.isin(values, labels)])
            return np.bincount(places, minlength=len(labels))

        overlaps = 2 * areas(fixed[fixed == moving]) / (areas(fixed) + areas(moving))
        figures = {"mean": float(overlaps.mean()), "min": float(overlaps.min())}
        if len(labels) <= _MOST_LISTED:
            names = (f"overlap:{_name(label)}" for label in labels.tolist())
            figures |= dict(zip(names, overlaps.tolist(), strict=True))
        return figures


def _open(path: Path, grid: Grid) -> "numerics.Scan":
    scan = histowarp.open_on(path, grid)
    if scan.source.info.lossy:
        raise InputError(f"{path} is compressed with loss, which blends labels: save it as PNG")
    return scan


def _name(label: int) -> str:
    return f"#{label - _COLOUR:06x}" if label >= _COLOUR else str(label)


def _numbered(pixels: Array) -> Array:
    """Return one number for each pixel. A grey in a colour file keeps its value."""
    values = np.nan_to_num(pixels).astype(np.int64)
    if values.shape[2] == 1:
        return values[..., 0]
    if values.shape[2] != 3 or pixels.dtype != np.uint8:
        raise InputError("a label image has one channel, or is 8-bit RGB")
    red, green, blue = np.moveaxis(values, 2, 0)
    colours = _COLOUR | red << 16 | green << 8 | blue
    return np.asarray(np.where((red == green) & (red == blue), red, colours))
