"""The figures that the judge rests on."""

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Affine, Grid, GuidedPose, PoseLead, State, Transform
from histowarp_plugins._geometry import box_area, coarser_pixel, linear_part, shared_tissue
from histowarp_plugins._patches import match_patches
from histowarp_plugins.solvers.pose_search._choice import differ, lead_of

_RADIUS = 6
_GUIDED_LEAD = 1.2
"""Guides settle a rival pose, but are no sign that the two images show the same tissue."""


def inspect(state: State) -> dict[str, float]:
    """`fine` and `coarse` are the shares of patches found in place at two scales."""
    points, finest, linear = shared_tissue(state), coarser_pixel(state), linear_part(state)

    def grid_of(size: int) -> Grid:
        spacing = max(np.sqrt(box_area(points)) / size, finest)
        return state.fixed.grid.around(points, spacing, 4 * spacing)

    grid = grid_of(192)
    fine, patches = _agreement(state, linear, grid, 1.5)
    coarse, _ = _agreement(state, linear, grid_of(96), 2.5)
    return {"fine": fine, "patches": patches, "coarse": coarse, **_distortion(state, linear, grid)}


def pose_lead(state: State) -> float:
    """Return how many times better the final pose matches than any other.

    The search is made here unless a stage has made it, so that no choice of stages escapes it.
    """
    if state.finding(GuidedPose):
        return _GUIDED_LEAD
    found, linear = state.finding(PoseLead), linear_part(state)
    if found and not differ(found.pose, linear, state.fixed.tissue_points):
        return found.lead
    return lead_of(state)


def _distortion(state: State, linear: Affine, grid: Grid) -> dict[str, float]:
    fixed, moving = state.fixed.tissue_on(grid), state.moving.tissue_on(grid, state.transform)
    both = fixed & moving
    tissue = both if both.any() else np.ones_like(both)
    ratios = numerics.area_ratios(state.transform, grid)[tissue]
    stretches = np.linalg.svd(linear.linear, compute_uv=False)
    return {
        "overlap": float(both.sum() / max(min(fixed.sum(), moving.sum()), 1)),
        "folded": float((ratios <= 0).mean()),
        "strain": float(np.log(np.maximum(ratios, 0.05)).std()),
        "elongation": float(stretches[0] / (stretches[1] + 1e-12)),
    }


def _agreement(state: State, linear: Affine, grid: Grid, tolerance: float) -> tuple[float, float]:
    """Return the share of the patches that lie within `tolerance` pixels, and their count."""
    smooth = attrs.evolve(state, transform=_smoothed(state, linear, grid))
    patches = match_patches(*smooth.images(grid), _RADIUS)
    weights = np.minimum(patches.fixed_texture, patches.moving_texture)
    agreeing = patches.within(tolerance)
    return float((weights * agreeing).sum() / (weights.sum() + 1e-9)), float((weights > 0.1).sum())


def _smoothed(state: State, linear: Affine, grid: Grid) -> Transform:
    """Drop the bends that are finer than a patch, with which a flow can make anything match."""
    nodes = grid.reduced(4)
    points = nodes.points()
    vectors = (linear.inverse()(state.transform(points)) - points).reshape(*nodes.shape, 2)
    return numerics.Field.from_vectors(nodes, numerics.gaussian(vectors, 2.0)).then(linear)
