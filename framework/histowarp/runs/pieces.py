"""What a run remembers of each piece of tissue."""

from collections.abc import Sequence

import attrs
import numpy as np

from histowarp import numerics
from histowarp.composition.verdicts import Assessment
from histowarp.interfaces.judgement import Judgement
from histowarp.interfaces.side import Side
from histowarp.interfaces.state import State
from histowarp.numerics.scan import whole
from histowarp.values.arrays import Array, Points
from histowarp.values.grid import Grid
from histowarp.values.verdict import Verdict

_OUTLINE_SIDE = 192
_GROWTH_OUTSIDE = 0.1
"""Beyond its map, the uncertainty grows by this share of the distance."""


@attrs.frozen(kw_only=True, eq=False)
class Piece:
    """A region of the moving image and its counterpart in the fixed one.

    An outline is some closed rings (n, 2) in that image's full-resolution pixels. Tissue without a
    counterpart has none in the other image, and has `failed`. `share` is of the moving image's
    tissue, or of the fixed image's for a piece that only it holds. `typical_uncertainty` is the
    median over its tissue, in the fixed world's units. `uncertainty` is the map that it is from.
    """

    verdict: Verdict
    reasons: tuple[str, ...]
    share: float
    fixed_outline: tuple[Points, ...] = attrs.field(default=(), repr=False)
    moving_outline: tuple[Points, ...] = attrs.field(default=(), repr=False)
    typical_uncertainty: float | None = None
    uncertainty: "numerics.Scan | None" = attrs.field(default=None, repr=False)

    @property
    def placed(self) -> bool:
        """Whether it lies in both images."""
        return bool(self.fixed_outline and self.moving_outline)


def pieces_of(state: State, assessment: Assessment) -> tuple[Piece, ...]:
    """The placed ones come first, in the order of the transform's routes."""

    def placed(piece: State, judgement: Judgement) -> Piece:
        known = judgement.uncertainty
        radii = None if known is None else radii_at(known, piece.fixed.tissue_points)
        return Piece(
            verdict=judgement.verdict,
            reasons=judgement.reasons,
            share=min(piece.moving.tissue_area / state.moving.tissue_area, 1.0),
            fixed_outline=_outline(piece.fixed),
            moving_outline=_outline(piece.moving),
            typical_uncertainty=None if radii is None else float(np.median(radii)),
            uncertainty=judgement.uncertainty,
        )

    def unplaced(side: Side, reasons: tuple[str, ...]) -> Piece:
        fixed = side.frame == "fixed"
        return Piece(
            verdict=Verdict.FAILED,
            reasons=reasons,
            share=min(side.tissue_area / (state.fixed if fixed else state.moving).tissue_area, 1.0),
            fixed_outline=_outline(side) if fixed else (),
            moving_outline=() if fixed else _outline(side),
        )

    return (
        *(placed(*pair) for pair in assessment.placed),
        *(unplaced(*pair) for pair in assessment.unplaced),
    )


def radii_at(uncertainty: "numerics.Scan", points: Points) -> Array:
    """Read a map of uncertainty at (n, 2) points of its world."""
    grid = uncertainty.grid
    radii = uncertainty.source.read(0, whole(grid))
    vectors = numerics.Field.from_vectors(grid, np.dstack([radii, np.zeros_like(radii)]))
    beyond = np.hypot(*(points - np.clip(points, grid.corners[0], grid.corners[2])).T)
    return np.asarray(vectors(points)[:, 0] - points[:, 0] + _GROWTH_OUTSIDE * beyond)


def matched_map(pieces: Sequence[tuple[State, Judgement]], grid: Grid) -> "numerics.Scan | None":
    """Lay the judge's maps of the pieces side by side, or else the flows' confidence."""
    maps = [(piece, judgement.matched or piece.confidence) for piece, judgement in pieces]
    if len(maps) == 1 or not all(own for _, own in maps):
        return maps[0][1]
    joined = np.zeros(grid.shape, np.float32)
    for piece, own in reversed(maps):
        assert own is not None and piece.fixed.territory is not None
        window = grid.window(own.grid.corners)
        part = grid.crop(window)
        np.copyto(joined[window], own.on(part)[..., 0], where=piece.fixed.territory.covers(part))
    return numerics.Scan.of(joined, grid)


def unmatched_share(
    matched: "numerics.Scan | None", fixed: Side, pieces: Sequence[Piece]
) -> float | None:
    if matched is None:
        return None
    grid = matched.grid.fitted(64)
    shares = matched.on(grid, fill=1)[..., 0][fixed.tissue_on(grid)]
    lost = sum(piece.share for piece in pieces if not piece.fixed_outline)
    return float(1 - (shares.mean() if shares.size else 0) * max(1 - lost, 0))


def frame_outline(grid: Grid) -> tuple[Points, ...]:
    return (grid.to_pixels(grid.corners[[0, 1, 2, 3, 0]]),)


def _outline(side: Side) -> tuple[Points, ...]:
    from contourpy import contour_generator

    if side.tissue is None:
        return frame_outline(side.grid)
    grid = side.tissue.grid.fitted(_OUTLINE_SIDE)
    shares = np.pad(numerics.gaussian(side.tissue.on(grid)[..., 0], 0.7), 1)
    rings = contour_generator(z=shares).lines(min(0.5, float(shares.max()) / 2))
    to_pixels = grid.to_world.then(side.grid.to_pixels)
    return tuple(to_pixels(np.asarray(ring) - 1).round(1) for ring in rings)
