"""Typical and worst places of a run, at the finest level that it reached."""

from collections.abc import Iterator

import attrs
import numpy as np

from histowarp import numerics
from histowarp.inputs.turned import upright
from histowarp.reports.pictures import Pictures
from histowarp.values.arrays import Array, Points
from histowarp.values.grid import Grid

_SIDE, _LEAST_SIDE = 256, 24
_OF_EACH_KIND = 2
_ALIKE = 0.05
"""A place is typical if its radius is within this share of the run's typical one."""
_BLANK = 0.4
"""A place with less than this share of the tissue's median texture shows nothing to compare."""


@attrs.frozen(eq=False)
class CloseUp:
    """The fixed image, the moving one and their overlay, on a `grid` of the fixed world."""

    kind: str
    grid: Grid
    pictures: list[Array]
    radius: float | None


def close_ups(pictures: Pictures, nodes: Grid, tissue: Array, radii: Array | None) -> list[CloseUp]:
    """Return places that do not overlap. `tissue` and the uncertainty's `radii` lie on `nodes`."""
    run = pictures.run
    pixel = run.finest_pixel or run.grid.pixel
    side = int(np.clip(np.sqrt(tissue.sum()) * nodes.pixel / pixel / 4, _LEAST_SIDE, _SIDE))
    free = _on_tissue(pictures, nodes, tissue, side * pixel / nodes.pixel)
    points, found = nodes.points().reshape(*nodes.shape, 2), []
    for kind, allowed, score in _kinds(pictures, nodes, tissue, radii):
        for _ in range(_OF_EACH_KIND):
            if not (choices := free & allowed).any():
                break
            at = np.unravel_index(np.argmax(np.where(choices, score, -np.inf)), nodes.shape)
            free &= np.abs(points - points[at]).max(axis=2) > side * pixel
            radius = None if radii is None else float(radii[at])
            found.append(_close_up(pictures, kind, points[at], side, pixel, radius))
    return sorted(found, key=lambda close_up: close_up.kind)


def _on_tissue(pictures: Pictures, nodes: Grid, tissue: Array, width: float) -> Array:
    """Return the nodes at which a close-up, so many nodes wide, is filled by tissue."""
    if not tissue.any():
        return tissue
    sigma = max(width / 4, 0.7)
    filling = numerics.gaussian(tissue, sigma) * tissue
    chosen = filling >= 0.85 * filling.max()
    for picture in (pictures.fixed.on(nodes), pictures.moving.on(nodes, pictures.run.transform)):
        grey = picture.mean(axis=2)
        texture = numerics.gaussian(np.abs(grey - numerics.gaussian(grey, 2.0)), sigma / 2)
        chosen &= texture >= _BLANK * np.median(texture[tissue])
    return np.asarray(chosen)


def _kinds(
    pictures: Pictures, nodes: Grid, tissue: Array, radii: Array | None
) -> Iterator[tuple[str, Array, Array]]:
    """Yield each kind of close-up, where it may lie, and how well each node stands for it."""
    run = pictures.run
    if radii is not None and run.typical_uncertainty:
        excess = np.nan_to_num(radii / run.typical_uncertainty - 1, nan=-1)
        yield "Worst", excess > _ALIKE, excess
        yield "Typical", np.abs(excess) <= _ALIKE, -np.abs(excess)
        return
    if run.confidence:
        mismatch = 1 - run.confidence.on(nodes, fill=1)[..., 0]
        yield "Worst", mismatch > 0.5, mismatch
    yield "Sample", tissue, numerics.gaussian(tissue, max(nodes.shape) / 16)


def _close_up(
    pictures: Pictures, kind: str, centre: Points, side: int, pixel: float, radius: float | None
) -> CloseUp:
    run = pictures.run
    grid = Grid((side, side), (pixel, pixel), centre - pixel * (side - 1) / 2, run.grid.unit)
    drawn = grid.with_shape((_SIDE, _SIDE))
    pair = pictures.fixed.on(drawn), pictures.moving.on(drawn, run.transform)
    shown = *pair, pictures.overlay(drawn, run.transform, pair)
    return CloseUp(kind, grid, [upright(p, run.fixed.orientation) for p in shown], radius)
