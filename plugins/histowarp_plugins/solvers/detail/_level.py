"""One level of `detail`: patches tile by tile, and a field whose stiffness is cross-validated."""

import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, Grid, State, Window
from histowarp_plugins._geometry import matcher_of
from histowarp_plugins._membrane import best_stiffness, membrane
from histowarp_plugins._patches import CELL, match_patches
from histowarp_plugins._probes import RADIUS, significance

# Shifts are in the level's pixels.
_TILE, _MARGIN = 60, 2
"""In cells."""
_STIFFNESSES = 0.1, 1.0, 10.0
_BLOCK = 5
"""The side of a held-out block, in cells."""
_LEAST_GAIN = 0.03
_OUTLIER = 0.8
_SAMPLE = 128
"""The stiffness is chosen on at most this many cells squared."""
_LEAST_RADIUS, _RADIUS_OF_SCATTER, _UNSUPPORTED = 0.145, 1.3, 0.05


def solved(
    state: State, grid: Grid, coarser: "numerics.Scan | None"
) -> tuple["numerics.Field | None", "numerics.Scan"]:
    """Return the correction, or None if it predicts nothing, and the map of uncertainty."""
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
        patches = match_patches(matcher_of(state), *state.images(tile), RADIUS)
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
    """Return the stiffness that best predicts held-out patches, if any beats doing nothing."""
    pixels = Grid(weights.shape)
    middle = np.average(pixels.points(), 0, weights.ravel() + 1e-9)
    window = pixels.window(middle[None], _SAMPLE // 2)
    shifts, weights = shifts[window], weights[window]

    def score(predicted: Array, held_out: Array) -> Array:
        """How much nearer each patch is to the prediction than to no correction, as a share."""
        before, after = (
            weights[held_out] * np.minimum(np.hypot(*misses[held_out].T), 2 * _OUTLIER)
            for misses in (shifts, shifts - predicted)
        )
        return np.asarray((before - after) / (before.sum() + 1e-9))

    stiffness, gains = best_stiffness(_robustly, shifts, weights, _STIFFNESSES, _BLOCK, score)
    return stiffness if gains.sum() > _LEAST_GAIN else None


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
