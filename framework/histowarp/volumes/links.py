"""Links: the rigid motion between two images of a stack.

It is fitted to a run's transform, weighted by that one's certainty, or to fiducials, or is assumed.
"""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import attrs
import numpy as np

from histowarp import numerics
from histowarp.cohorts.manifest import Row
from histowarp.inputs.pair import Pair
from histowarp.inputs.record import ImageRecord
from histowarp.interfaces.stacks import Link
from histowarp.runs.record import Run
from histowarp.values.arrays import Array, Points
from histowarp.values.errors import InputError
from histowarp.values.frames import Frame
from histowarp.values.transform import IDENTITY, Affine
from histowarp.values.verdict import Verdict

_MIRROR = Affine(np.diag([-1, 1, 1]))
_GOOD_MISS = 0.015
"""A link is good if its fiducials miss each other by less than this share of their spread."""
_FAILED_MISS = 0.05
"""It has failed from this share on."""


@attrs.frozen(kw_only=True, eq=False)
class MeasuredLink(Link):
    """A link, and what it rests on: the `folder` of a run, `fiducials`, or else an assumption.

    The run is `in_pieces` if it has split the tissue.
    """

    folder: Path | None = None
    fiducials: bool = False
    in_pieces: bool = False


def neighbours(places: Mapping[int, int], reach: int) -> list[tuple[int, int]]:
    """Pair each row with those of the next `reach` sections, but two parts only if adjacent."""
    rows = defaultdict(list)
    for row, place in sorted(places.items()):
        rows[place].append(row)
    return [
        (first, second)
        for place, own in rows.items()
        for first in own
        for step in range(1, reach + 1)
        for later in [rows.get(place + step, [])]
        for second in later
        if step == 1 or 1 in (len(own), len(later))
    ]


def pair_of(first: Row, second: Row, frame: Frame) -> Pair:
    """Return two rows' photographs, or their sections, as a pair."""
    sides = [attrs.evolve(getattr(row.pair, frame), landmarks=None) for row in (first, second)]
    if any(side.guides is None for side in sides):
        sides = [attrs.evolve(side, guides=None) for side in sides]
    return Pair(sides[0], sides[1], first.pair.point_units)


def link_of_run(first: int, second: int, run: Run, folder: Path) -> MeasuredLink:
    known = run.pieces[0].uncertainty
    grid = (known or run).grid.with_shape((24, 24))
    if known:
        weights = known.on(grid).ravel() ** -2.0
    else:
        weights = run.confidence.on(grid).ravel() + 1e-3 if run.confidence else np.ones(grid.size)
    places = numerics.main_branch(run.transform)(grid.points())
    link = _fitted(first, second, grid.points(), places, weights, may_mirror=True)
    in_pieces = len(getattr(run.transform, "routes", ())) > 1
    return attrs.evolve(
        link,
        verdict=run.verdict,
        reasons=run.reasons,
        folder=folder,
        in_pieces=in_pieces,
        scale=numerics.fit_affine(grid.points(), places, weights).scale,
        difference=run.typical_uncertainty,
    )


def link_of_fiducials(
    first: int, second: int, own: Points, other: Points, names: str
) -> MeasuredLink:
    if len(own) != len(other) or len(own) < 2 or np.isnan([own, other]).any():
        raise InputError(
            f"the photographs of {names} have {len(own)} and {len(other)} guide points; "
            "they are paired by row, so give the same two or more in each"
        )
    link = _fitted(first, second, own, other, np.ones(len(own)), may_mirror=False)
    miss = float(np.sqrt(((link.rigid(own) - other) ** 2).sum(axis=1).mean())) / link.radius
    verdict = list(Verdict)[int(miss > _GOOD_MISS) + int(miss > _FAILED_MISS)]
    advice = "" if verdict == Verdict.GOOD else ": check their order and the pixel size"
    reason = f"the fiducials miss each other by {miss:.1%} of their spread{advice}"
    return attrs.evolve(link, verdict=verdict, reasons=(reason,), fiducials=True)


def link_without_motion(
    first: int, second: int, records: tuple[ImageRecord, ImageRecord], verdict: Verdict, reason: str
) -> MeasuredLink:
    """Take two images to lie as they are, centre on centre."""
    own, other = (record.grid for record in records)
    return MeasuredLink(
        first=first,
        second=second,
        rigid=Affine.about(np.eye(2), own.centre, other.centre),
        centre=own.centre,
        radius=min(own.extent) / 3,
        verdict=verdict,
        reasons=(reason,),
    )


def _fitted(
    first: int, second: int, own: Points, other: Points, weights: Array, *, may_mirror: bool
) -> MeasuredLink:
    flip = _MIRROR if may_mirror and numerics.fit_affine(own, other, weights).mirrored else IDENTITY
    turn = numerics.fit_similarity(flip(own), other, weights, scale=1.0)
    centre = np.average(own, axis=0, weights=weights)
    radius = np.sqrt(np.average(((own - centre) ** 2).sum(axis=1), weights=weights))
    return MeasuredLink(
        first=first,
        second=second,
        rigid=flip.then(turn),
        centre=centre,
        radius=float(radius) + 1e-9,
        verdict=Verdict.DOUBTFUL,
        reasons=(),
    )
