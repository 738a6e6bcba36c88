"""What the outline solvers and the judge share: the fit, and whether anything inside it matches."""

from collections.abc import Iterator

import attrs

from histowarp import numerics
from histowarp.plugin import Finding, Side, State, Transform

_RIM = 0.05
"""The outline shows within this share of the specimen's width of it."""


@attrs.frozen(eq=False)
class OutlineFit(Finding):
    """The `transform` that makes the outlines meet, and its `radius` as in a `Judgement`.

    It is `confirmed` if the tissue inside the outlines matches too.
    """

    transform: Transform
    radius: "numerics.Scan"
    confirmed: bool


def inside_matches(state: State) -> bool:
    """Say whether a placement beats its rivals when the specimens' outlines are hidden."""
    from histowarp_plugins._standing import standing

    inner = attrs.evolve(state, fixed=_inside(state.fixed), moving=_inside(state.moving))
    return standing(inner).believed


def suggestions(state: State) -> Iterator[str]:
    """Yield the advice to match outlines, if the user drew both and they are all there is."""
    is_drawn = all(side.mask and _is_one_part(side) for side in (state.fixed, state.moving))
    if is_drawn and not (state.finding(OutlineFit) or inside_matches(state)):
        yield "nothing inside the masks matches, so try --pipeline outlines"


def _is_one_part(side: Side) -> bool:
    areas = numerics.label(side.tissue_on(side.grid.fitted(256)))[1]
    return bool(areas.max() > 0.9 * areas.sum())


def _inside(side: Side) -> Side:
    from scipy import ndimage

    width = side.tissue_area**0.5
    grid = side.grid.around(side.tissue_points, width / 128, width / 16)
    depths = ndimage.distance_transform_edt(side.tissue_on(grid)) * grid.pixel
    return attrs.evolve(side, territory=numerics.Scan.of(depths > _RIM * width, grid))
