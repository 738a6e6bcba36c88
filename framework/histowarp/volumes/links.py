"""How one image of a stack lies relative to another."""

from collections.abc import Sequence
from pathlib import Path

import attrs
import numpy as np

from histowarp import numerics
from histowarp.cohorts.manifest import Row
from histowarp.inputs.pair import Pair
from histowarp.inputs.record import ImageRecord
from histowarp.runs.record import Run
from histowarp.values.arrays import Array, Points
from histowarp.values.errors import InputError
from histowarp.values.frames import Frame
from histowarp.values.transform import IDENTITY, Affine
from histowarp.values.verdict import Verdict

_MIRROR = Affine(np.diag([-1, 1, 1]))
_WEIGHTS = {Verdict.GOOD: 1.0, Verdict.DOUBTFUL: 0.4, Verdict.FAILED: 1e-4}
_GOOD_MISS, _FAILED_MISS = 0.015, 0.05
"""How far fiducials may miss each other, as a share of their spread."""


@attrs.frozen(kw_only=True, eq=False)
class Link:
    """`rigid` maps image `first`'s world to `second`'s. `centre` and `radius` are its tissue's.

    If it is `in_pieces`, these are of the largest one. `scale` is the change of size that `rigid`
    leaves out, and `match` the share of the tissue that matches.
    """

    first: int
    second: int
    rigid: Affine
    centre: Points
    radius: float
    verdict: Verdict
    reasons: tuple[str, ...]
    folder: Path | None = None
    in_pieces: bool = False
    scale: float = 1.0
    match: float = 1.0

    @property
    def weight(self) -> float:
        return _WEIGHTS[self.verdict] / (self.second - self.first)

    @property
    def anchors(self) -> Points:
        return np.asarray(self.centre + self.radius * np.array([[1, 0], [0, 1], [-1, 0], [0, -1]]))

    def other(self, end: int) -> int:
        return self.first + self.second - end


def neighbours(members: Sequence[int], reach: int) -> list[tuple[int, int]]:
    return [(a, b) for place, a in enumerate(members) for b in members[place + 1 :][:reach]]


def pair_of(first: Row, second: Row, frame: Frame) -> Pair:
    """Return two rows' photographs, or their sections, as a pair."""
    sides = [attrs.evolve(getattr(row.pair, frame), landmarks=None) for row in (first, second)]
    if any(side.guides is None for side in sides):
        sides = [attrs.evolve(side, guides=None) for side in sides]
    return Pair(sides[0], sides[1], first.pair.point_units)


def link_of_run(first: int, second: int, run: Run, folder: Path) -> Link:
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
        match=1 - (run.unmatched or 0.0),
    )


def link_of_fiducials(first: int, second: int, own: Points, other: Points, names: str) -> Link:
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
    return attrs.evolve(link, verdict=verdict, reasons=(reason,))


def link_in_place(
    first: int, second: int, records: tuple[ImageRecord, ImageRecord], verdict: Verdict, reason: str
) -> Link:
    """Take two images to lie as they are, centre on centre."""
    own, other = (record.grid for record in records)
    return Link(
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
) -> Link:
    flip = _MIRROR if may_mirror and numerics.fit_affine(own, other, weights).mirrored else IDENTITY
    turn = numerics.fit_similarity(flip(own), other, weights, scale=1.0)
    centre = np.average(own, axis=0, weights=weights)
    radius = np.sqrt(np.average(((own - centre) ** 2).sum(axis=1), weights=weights))
    return Link(
        first=first,
        second=second,
        rigid=flip.then(turn),
        centre=centre,
        radius=float(radius) + 1e-9,
        verdict=Verdict.DOUBTFUL,
        reasons=(),
    )
