"""Checks that the parts of one section were not put on top of each other."""

from collections.abc import Iterator, Sequence
from typing import Any

from histowarp import numerics
from histowarp.outputs.layers import placed_outlines
from histowarp.runs.record import Run
from histowarp.values.verdict import Verdict

_MOST_OVERLAP = 0.2
"""Parts of one section meet along their cuts, and cover less than this share of each other."""


def _tissue_in_frame(run: Run) -> Any:
    """Return the moving image's placed tissue, as a region of the fixed world."""
    import shapely

    back = run.moving.grid.to_world.then(numerics.best_guess(run.transform).inverse())
    polygons = [shapely.Polygon(back(ring)) for ring in placed_outlines(run) if len(ring) > 3]
    return shapely.union_all(shapely.buffer(shapely.make_valid(polygons), 0))


def overlap_doubts(parts: Sequence[Run]) -> list[list[str]]:
    """Return each part's doubts. The runs share a fixed world, and are named by their rows."""
    placed = [run for run in parts if run.verdict != Verdict.FAILED and len(parts) > 1]
    regions = {run: _tissue_in_frame(run) for run in placed}

    def doubts(run: Run) -> Iterator[str]:
        for other in (other for other in placed if other is not run and run in regions):
            share = regions[run].intersection(regions[other]).area / (regions[run].area or 1)
            if share > _MOST_OVERLAP:
                yield f"{share:.0%} of it lies on {other.context.row}, which has the same z"

    return [[*doubts(run)] for run in parts]
