"""One level of `detail`: patches tile by tile, and a field whose stiffness is cross-validated."""

import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, Grid, State, Window
from histowarp_plugins._membrane import membrane
from histowarp_plugins._patches import CELL, match_patches
from histowarp_plugins._probes import RADIUS, significance

# These were chosen on the data of docs/performance.md. Shifts are in the level's pixels.
_TILE, _MARGIN = 60, 2
"""In cells."""
_STIFFNESSES = 0.3, 3.0, 30.0
_HOLE, _SMALL_HOLE = 5, 3
"""Squares of so many cells are held out, so that no fitted patch overlaps a middle one. Patches
that are nearly all certain need only the small one, which can follow shorter bends."""
_NEARLY_CERTAIN = 0.7
_LEAST_GAIN = 0.03
_OUTLIER = 0.8
_SAMPLE = 256
"""The stiffness is chosen on at most this many cells squared."""
_LEAST_RADIUS, _RADIUS_OF_SCATTER, _UNSUPPORTED = 0.145, 1.3, 0.05


def solved(
    state: State, grid: Grid, coarser: "numerics.Scan | None"
) -> tuple["numerics.Field | None", "numerics.Scan"]:
    """Return the correction, or None if it foretells nothing, and the map of uncertainty."""
    cells = grid.reduced(CELL)
    shifts, weights = _matched(state, grid, cells)
    stiffness = _cross_validated(shifts, weights)
    fit = np.zeros_like(shifts) if stiffness is None else _robustly(shifts, weights, stiffness)
    uncertainty = _uncertainty(shifts - fit, weights, cells, coarser)
    if stiffness is None:
        return None, uncertainty
    return numerics.Field.from_vectors(
        cells, numerics.unfold(fit / CELL, 0.5) * cells.pixel
    ), uncertainty


def _matched(state: State, grid: Grid, cells: Grid) -> tuple[Array, Array]:
    """Return each cell's shift and its weight."""
    found = np.zeros((*cells.shape, 3), np.float32)

    def match(window: Window) -> None:
        part = cells.crop(window)
        if not state.fixed.tissue_on(part).any():
            return
        corner = np.subtract(part.top_left, (_MARGIN * CELL - 0.5) * grid.pixel)
        tile = Grid((np.add(part.shape, 2 * _MARGIN)) * CELL, grid.spacing, corner, grid.unit)
        patches = match_patches(*state.images(tile), RADIUS)
        x, y = np.rint(part.to_pixels(patches.centres)).astype(int).T
        own = (x >= 0) & (x < part.shape[1]) & (y >= 0) & (y < part.shape[0])
        found[window][y[own], x[own]] = np.column_stack(
            [patches.shifts, significance(patches) ** 2]
        )[own]

    numerics.parallel_map(match, cells.tiles(_TILE))
    return found[..., :2], found[..., 2]


def _robustly(shifts: Array, weights: Array, stiffness: float) -> Array:
    fit = membrane(shifts, weights, max(_STIFFNESSES))
    for tolerance in (2 * _OUTLIER, _OUTLIER):
        fit = membrane(shifts, weights * _trust(shifts - fit, tolerance), stiffness)
    return fit


def _trust(misses: Array, tolerance: float) -> Array:
    return np.asarray(1 / (1 + (misses[..., 0] ** 2 + misses[..., 1] ** 2) / tolerance**2) ** 2)


def _cross_validated(shifts: Array, weights: Array) -> float | None:
    """Return the stiffness that best foretells held-out patches, if any beats doing nothing."""
    pixels = Grid(weights.shape)
    middle = np.average(pixels.points(), 0, weights.ravel() + 1e-9)
    window = pixels.window(middle[None], _SAMPLE // 2)
    shifts, weights = shifts[window], weights[window]
    certain = weights.sum() > _NEARLY_CERTAIN * np.count_nonzero(weights)
    side = _SMALL_HOLE if certain else _HOLE
    y, x = np.indices(weights.shape) % (2 * side + 1)
    hole, held = (y < side) & (x < side), (y == side // 2) & (x == side // 2)

    def loss(fit: Array) -> float:
        return float(weights[held] @ np.minimum(np.hypot(*(shifts - fit)[held].T), 2 * _OUTLIER))

    losses = [loss(_robustly(shifts, weights * ~hole, stiffness)) for stiffness in _STIFFNESSES]
    if min(losses) >= (1 - _LEAST_GAIN) * loss(np.zeros_like(shifts)):
        return None
    return _STIFFNESSES[int(np.argmin(losses))]


def _uncertainty(
    misses: Array, weights: Array, cells: Grid, coarser: "numerics.Scan | None"
) -> "numerics.Scan":
    """The scatter of the patches about the fit, which counts for more where few were found."""
    squared = np.minimum(misses[..., 0] ** 2 + misses[..., 1] ** 2, 4 * _OUTLIER**2)
    factor = -(-max(cells.shape) // 512)
    sums = numerics.block_mean(np.dstack([weights * squared, weights]), factor)
    scatter, support = numerics.gaussian(sums, 2.5 / factor).transpose(2, 0, 1)
    radii = (_LEAST_RADIUS + _RADIUS_OF_SCATTER * np.sqrt(scatter / (support + 1e-6))) * (
        1 + _UNSUPPORTED / (support + 1e-4)
    )
    grid, radii = cells.reduced(factor), radii * np.float32(cells.pixel / CELL)
    if coarser is not None:
        radii = np.minimum(radii, coarser.on(grid, fill=1e30)[..., 0])
    return numerics.Scan.of(radii.astype(np.float32), grid)
