"""Maps of a run that the viewer draws over the fixed image, in the pixels of a picture's grid."""

import numpy as np

from histowarp import numerics
from histowarp.runs.record import Run
from histowarp.values.arrays import Array, placed
from histowarp.values.grid import Grid
from histowarp.values.transform import Transform

_LINES = 28
_POINTS_A_CELL = 4
_MAP_SIDE = 256
_MOST_LANDMARKS = 2000


def deformed_lines(transform: Transform, grid: Grid) -> list[Array]:
    """Return where straight lines on each piece end up, once its pose is taken out."""
    nodes = grid.reduced(max(grid.shape) / (_LINES * _POINTS_A_CELL))
    points, lines = nodes.points(), []
    for rows, smooth, _ in numerics.branches(transform, points):
        bent = np.full_like(points, np.nan)
        straight = numerics.fit_affine(points[rows], smooth(points[rows]))(points[rows])
        bent[rows] = grid.to_pixels(smooth.inverse()(straight)).round(1)
        mesh = bent.reshape(*nodes.shape, 2)
        for line in (*mesh[::_POINTS_A_CELL], *mesh.swapaxes(0, 1)[::_POINTS_A_CELL]):
            parts = np.split(line, np.flatnonzero(np.diff(placed(line))) + 1)
            lines += [part for part in parts if len(part) > 1 and placed(part).all()]
    return lines


def stretch_map(transform: Transform, grid: Grid, *, true_size: bool) -> Array:
    """Red where the section is larger than its reference, blue where smaller, black in folds."""
    ratios = numerics.area_ratios(transform, _map_grid(grid), true_size=true_size)
    change = np.log2(np.maximum(ratios, 1e-3))
    colours = np.where(change[..., None] > 0, (214, 47, 39), (33, 102, 214))
    colours[ratios <= 0] = 0
    return _rgba(colours, np.minimum(np.abs(change) * 1.5, 0.85))


def piece_outlines(run: Run, grid: Grid) -> list[dict[str, object]]:
    """Return the number, verdict and rings of each piece that the fixed image holds."""
    to_picture = run.fixed.grid.to_world.then(grid.to_pixels)
    return [
        {
            "number": number,
            "verdict": piece.verdict,
            "rings": [
                to_picture(ring[::2]).round(1).ravel().tolist() for ring in piece.fixed_outline
            ],
        }
        for number, piece in enumerate(run.pieces, 1)
        if piece.fixed_outline
    ]


def confidence_map(confidence: "numerics.Scan", grid: Grid) -> Array:
    """Amber where the judge did not find the tissue in place, and clear where it did."""
    doubt = 1 - confidence.on(_map_grid(grid), fill=1)[..., 0]
    return _rgba(np.broadcast_to((255, 160, 0), (*doubt.shape, 3)), 0.7 * doubt.clip(0, 1))


def landmark_arrows(run: Run, transform: Transform, grid: Grid) -> list[list[float]]:
    """Return (x, y) of each fixed landmark, then (x, y) of where its partner lands."""
    if run.landmarks is None:
        return []
    every = slice(None, None, len(run.landmarks.fixed) // _MOST_LANDMARKS + 1)
    ends = (
        run.landmarks.fixed[every],
        numerics.best_guess(transform).inverse()(run.landmarks.moving[every]),
    )
    arrows: list[list[float]] = np.hstack([grid.to_pixels(end) for end in ends]).round(2).tolist()
    return arrows


def _map_grid(grid: Grid) -> Grid:
    rows, columns = np.ceil(np.array(grid.shape) * _MAP_SIDE / max(grid.shape)).astype(int)
    return grid.with_shape((rows, columns))


def _rgba(colours: Array, opacity: Array) -> Array:
    return np.dstack([colours, np.rint(opacity * 32) * 7.96]).astype(np.uint8)
