"""Maps of a run that the viewer draws over the fixed image, in the pixels of a picture's grid."""

import numpy as np

from histowarp import numerics
from histowarp.runs.record import Run
from histowarp.values.arrays import Array
from histowarp.values.grid import Grid
from histowarp.values.transform import Transform

_LINES = 28
_POINTS_A_CELL = 4
_MAP_SIDE = 256
_MOST_LANDMARKS = 2000


def deformed_lines(transform: Transform, grid: Grid) -> list[Array]:
    """Return where straight lines on the section end up, once its pose is taken out."""
    nodes = grid.reduced(max(grid.shape) / (_LINES * _POINTS_A_CELL))
    points = nodes.points()
    on_section = numerics.nearest_affine(transform, grid)(points)
    bent = grid.to_pixels(transform.inverse()(on_section)).reshape(*nodes.shape, 2).round(1)
    return [*bent[::_POINTS_A_CELL], *bent.swapaxes(0, 1)[::_POINTS_A_CELL]]


def stretch_map(transform: Transform, grid: Grid) -> Array:
    """Red where the section is larger than its reference, blue where smaller, black in folds."""
    ratios = numerics.area_ratios(transform, _map_grid(grid))
    change = np.log2(np.maximum(ratios, 1e-3))
    colours = np.where(change[..., None] > 0, (214, 47, 39), (33, 102, 214))
    colours[ratios <= 0] = 0
    return _rgba(colours, np.minimum(np.abs(change) * 1.5, 0.85))


def confidence_map(confidence: "numerics.Scan", grid: Grid) -> Array:
    """Amber where the field was filled in from its surroundings, and clear where it matched."""
    doubt = 1 - confidence.on(_map_grid(grid))[..., 0]
    return _rgba(np.broadcast_to((255, 160, 0), (*doubt.shape, 3)), 0.7 * doubt.clip(0, 1))


def landmark_arrows(run: Run, transform: Transform, grid: Grid) -> list[list[float]]:
    """Return (x, y) of each fixed landmark, then (x, y) of where its partner lands."""
    if run.landmarks is None:
        return []
    every = slice(None, None, len(run.landmarks.fixed) // _MOST_LANDMARKS + 1)
    ends = run.landmarks.fixed[every], transform.inverse()(run.landmarks.moving[every])
    arrows: list[list[float]] = np.hstack([grid.to_pixels(end) for end in ends]).round(2).tolist()
    return arrows


def _map_grid(grid: Grid) -> Grid:
    rows, columns = np.ceil(np.array(grid.shape) * _MAP_SIDE / max(grid.shape)).astype(int)
    return grid.with_shape((rows, columns))


def _rgba(colours: Array, opacity: Array) -> Array:
    return np.dstack([colours, np.rint(opacity * 32) * 7.96]).astype(np.uint8)
