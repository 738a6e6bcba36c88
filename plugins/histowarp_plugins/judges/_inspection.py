"""The figures that the judge rests on."""

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Grid, State, Transform
from histowarp_plugins._geometry import box_area, coarser_pixel, linear_part, shared_tissue
from histowarp_plugins._patches import match_patches

_SIZE = 192
_RADIUS = 6
_AGREES = 1.5


def inspect(state: State) -> dict[str, float]:
    points = shared_tissue(state)
    spacing = max(np.sqrt(box_area(points)) / _SIZE, coarser_pixel(state))
    grid = state.fixed.grid.around(points, spacing, 4 * spacing)
    smooth = attrs.evolve(state, transform=_smoothed(state, grid))
    patches = match_patches(*smooth.images(grid), _RADIUS)
    fixed, moving = state.fixed.tissue_on(grid), state.moving.tissue_on(grid, smooth.transform)
    both = fixed & moving
    weights = np.minimum(patches.fixed_texture, patches.moving_texture)
    agreeing = np.hypot(*patches.shifts().T) <= _AGREES
    ratios = numerics.area_ratios(state.transform, grid)[both if both.any() else slice(None)]
    stretches = np.linalg.svd(linear_part(state).linear, compute_uv=False)
    return {
        "agreement": float((weights * agreeing).sum() / (weights.sum() + 1e-9)),
        "prominence": float(
            (weights * agreeing * patches.prominence()).sum() / (weights.sum() + 1e-9)
        ),
        "patches": float((weights > 0.1).sum()),
        "overlap": float(both.sum() / max(min(fixed.sum(), moving.sum()), 1)),
        "folded": float((ratios <= 0).mean()),
        "strain": float(np.log(np.maximum(ratios, 0.05)).std()),
        "elongation": float(stretches[0] / (stretches[1] + 1e-12)),
    }


def _smoothed(state: State, grid: Grid) -> Transform:
    """Drop the bends that are finer than a patch, with which a flow can make anything match."""
    linear, nodes = linear_part(state), grid.reduced(4)
    points = nodes.points()
    vectors = (linear.inverse()(state.transform(points)) - points).reshape(*nodes.shape, 2)
    return numerics.Field.from_vectors(nodes, numerics.gaussian(vectors, 2.0)).then(linear)
