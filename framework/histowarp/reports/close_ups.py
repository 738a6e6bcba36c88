"""Typical and worst places of a run, at the finest level that it reached."""

import attrs
import numpy as np

from histowarp import numerics
from histowarp.reports.pictures import Pictures, upright
from histowarp.values.arrays import Array, Points
from histowarp.values.grid import Grid

_SIDE, _LEAST_SIDE = 256, 48
_EACH = 2


@attrs.frozen(eq=False)
class CloseUp:
    """The fixed image, the moving one and their overlay, on a `grid` of the fixed world."""

    kind: str
    grid: Grid
    pictures: list[Array]
    radius: float | None


def close_ups(pictures: Pictures, nodes: Grid, tissue: Array, radii: Array | None) -> list[CloseUp]:
    """`tissue` and the uncertainty's `radii` lie on `nodes`."""
    run = pictures.run
    pixel = run.finest_pixel or run.grid.pixel
    side = int(np.clip(np.sqrt(tissue.sum()) * nodes.pixel / pixel / 3.5, _LEAST_SIDE, _SIDE))
    reach = side * pixel / nodes.pixel
    inner = numerics.gaussian(tissue, max(reach / 4, 0.7)) > 0.8
    inner = inner & tissue if (inner & tissue).any() else tissue
    doubt = radii
    if radii is None and run.confidence:
        doubt = 1 - run.confidence.on(nodes)[..., 0]
    if not inner.any():
        return []
    texture = numerics.gaussian(np.abs(np.gradient(pictures.fixed.on(nodes).mean(axis=2))[0]), 2.0)[
        inner
    ]
    points, taken = nodes.points()[inner.ravel()], np.empty((0, 2))
    ranks = np.zeros(len(points)) if doubt is None else _ranks(np.nan_to_num(doubt[inner]))
    wishes = {"Typical": 0.2 * _ranks(texture) - np.abs(ranks - 0.5)}
    if doubt is not None:
        wishes = {"Worst": ranks} | wishes
    found = []
    for kind, wish in wishes.items():
        for _ in range(_EACH):
            at = int(np.argmax(wish - 2 * _near(points, taken, 1.2 * side * pixel)))
            taken = np.vstack([taken, points[at]])
            radius = None if radii is None else float(radii[inner][at])
            found.append(_close_up(pictures, kind, points[at], side, pixel, radius))
    return sorted(found, key=lambda close_up: close_up.kind)


def _close_up(
    pictures: Pictures, kind: str, centre: Points, side: int, pixel: float, radius: float | None
) -> CloseUp:
    run = pictures.run
    grid = Grid((side, side), (pixel, pixel), centre - pixel * (side - 1) / 2, run.grid.unit)
    drawn = grid.with_shape((_SIDE, _SIDE))
    fixed, moving = pictures.fixed.on(drawn), pictures.moving.on(drawn, run.transform)
    shown = [
        upright(p, run.fixed.orientation) for p in (fixed, moving, pictures.overlay(fixed, moving))
    ]
    return CloseUp(kind, grid, shown, radius)


def _ranks(values: Array) -> Array:
    return np.argsort(np.argsort(values)) / max(len(values) - 1, 1)


def _near(points: Points, taken: Points, distance: float) -> Array:
    return np.asarray((np.abs(points[:, None] - taken).max(axis=2) < distance).any(axis=1))
