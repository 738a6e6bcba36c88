"""What the judge says of a transform's shape, and of the likely causes of a failure."""

from collections.abc import Iterator

import numpy as np

from histowarp import numerics
from histowarp.plugin import State
from histowarp_plugins._geometry import linear_part, same_units

_MOST_FOLDED = 0.002
"""Of the tissue's area."""
_MOST_STRAIN = 0.4
"""The standard deviation of the logarithm of the change in area."""
_MOST_ELONGATION = 1.6
_USUAL_SCALE, _IMPOSSIBLE_SCALE = 1.25, 1.6
"""Processing changes a tissue's width by up to the first factor, and never by the second."""


def distortions(state: State) -> Iterator[str]:
    """Yield the doubts that the transform's shape gives."""
    grid, linear = state.grid.fitted(192), linear_part(state)
    both = state.fixed.tissue_on(grid) & state.moving.tissue_on(grid, state.transform)
    ratios = numerics.area_ratios(state.transform, grid)[both if both.any() else ~both]
    if (folded := (ratios <= 0).mean()) > _MOST_FOLDED:
        yield f"the transform folds over {folded:.1%} of the tissue and shows it twice"
    strain = np.log(np.maximum(ratios, 0.05)).std()
    if strain > _MOST_STRAIN or linear.elongation > _MOST_ELONGATION:
        yield "the tissue is stretched more than sections are"
    yield from _scale(state, linear.scale, _IMPOSSIBLE_SCALE, np.inf)


def remarks(state: State) -> Iterator[str]:
    """Yield what is worth knowing, and no doubt about the tissue's place."""
    yield from _scale(state, linear_part(state).scale, _USUAL_SCALE, _IMPOSSIBLE_SCALE)


def advice(state: State) -> str:
    fixed, moving = state.fixed, state.moving
    sizes = (moving.tissue_area / fixed.tissue_area) ** 0.5
    # The area of a piece, of a mask or of a guess amid clutter says nothing about the pixel sizes.
    is_part = fixed.whole or any(side.mask or side.clutter for side in (fixed, moving))
    causes = [] if is_part else list(_scale(state, sizes, _IMPOSSIBLE_SCALE, np.inf))
    masks = (side.mask for side in (fixed, moving) if side.mask)
    if any(mask.on(mask.grid.with_shape((8, 8)))[::7, ::7].min() > 0.9 for mask in masks):
        causes.append("a mask covers the frame's corners, so it may be inverted")
    help_ = "guide points"
    if fixed.clutter or moving.clutter:
        help_ = "a loose mask around it, or guide points"
    return "; ".join(causes) or f"if this is the same tissue, give {help_}"


def _scale(state: State, scale: float, least: float, most: float) -> Iterator[str]:
    if same_units(state) and least <= max(scale, 1 / scale) < most:
        yield f"the moving tissue is {scale:.2g} times as wide, so check the pixel sizes"
