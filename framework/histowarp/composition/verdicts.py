"""Has each piece judged, and gives the whole a verdict that accounts for all the tissue."""

from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from histowarp import numerics
from histowarp.composition.execution import finite
from histowarp.interfaces.assessment import Judge
from histowarp.interfaces.component import blaming
from histowarp.interfaces.findings import Depth
from histowarp.interfaces.judgement import Judgement, Stray
from histowarp.interfaces.side import Side
from histowarp.interfaces.state import State
from histowarp.values.errors import PluginError
from histowarp.values.frames import FRAMES, Frame, other_frame
from histowarp.values.transform import Transform
from histowarp.values.verdict import Verdict

_SERIOUS = 0.05
"""From this share of the tissue, what is not placed makes a result doubtful."""
_WORTH_NAMING = 0.02
_GUIDE_TOLERANCE = 0.05
"""Guides may be rough: they count as missed from this share of the tissue's length."""
_PLACES = (
    ("top left", "top", "top right"),
    ("left", "middle", "right"),
    ("bottom left", "bottom", "bottom right"),
)
_USES = ("single cells", 5), ("glands, but not single cells", 100)
"""With the largest radius, in µm, that each allows."""
_MOST_LISTED = 8
_ALONE = Judgement(Verdict.FAILED, ("no piece matches better than it does in other poses",))


@attrs.frozen(eq=False)
class Assessment:
    """`transform` gives no place to what has no counterpart, unless the whole has failed.

    `placed` are the pieces that it carries, in the order of its routes. `unplaced` is the tissue
    of each territory that it does not, with the reasons.
    """

    whole: Judgement
    transform: Transform
    placed: list[tuple[State, Judgement]]
    unplaced: list[tuple[Side, tuple[str, ...]]]


def assess(judge: Judge | None, state: State) -> Assessment:
    states = state.pieces or (state,)
    judged = list(
        zip(states, numerics.parallel_map(lambda s: _judged(judge, s), states), strict=True)
    )
    if all(own.verdict == Verdict.FAILED or own.needs_others for _, own in judged):
        judged = [(piece, _ALONE if own.needs_others else own) for piece, own in judged]
    placed = [pair for pair in judged if pair[1].verdict != Verdict.FAILED]
    if not placed:
        whole = attrs.evolve(judged[0][1], reasons=(*judged[0][1].reasons, *_notes(state)))
        return Assessment(
            whole.doubted(_missed_guides(state, state.transform)), state.transform, judged, []
        )
    transform, lost = state.transform, []
    if isinstance(transform, numerics.Piecewise):
        lost = list(_unplaced(state, transform, [judgement for _, judgement in judged]))
        routes = (r for r, pair in zip(transform.routes, judged, strict=True) if pair in placed)
        transform = attrs.evolve(transform, routes=tuple(routes), guessing=False)
    whole = _summed_up(state, placed) if state.pieces else placed[0][1]
    strays = [
        stray
        for number, (_, judgement) in enumerate(placed)
        for stray in judgement.strays
        if not (stray.alone and _is_guest(transform, number, stray.frame))
    ]
    strays += [_stray(side) for side, _ in lost]
    doubts, notes = _account(state, strays)
    doubts += _missed_guides(state, transform)
    notes += _precision(*placed[0]) + _notes(state)
    whole = attrs.evolve(whole, reasons=(*whole.reasons, *notes)).doubted(doubts)
    return Assessment(whole, transform, placed, lost)


def _judged(judge: Judge | None, state: State) -> Judgement:
    if judge is None:
        return Judgement(Verdict.DOUBTFUL, ("the pipeline has no judge, so nothing was checked",))
    with blaming(judge):
        judgement = judge.assess(state)
    if not isinstance(judgement, Judgement):
        raise PluginError(f"judge {judge.name!r} returned {judgement!r}, not a Judgement")
    judgement = attrs.evolve(
        judgement, reasons=tuple(judgement.reasons), figures=finite(judge, judgement.figures)
    )
    for where in (doubt.where for doubt in state.doubts):
        if where and (radius := judgement.uncertainty):
            wide = where.on(radius.grid) * np.float32(np.sqrt(state.fixed.tissue_area))
            radius = numerics.Scan.of(np.maximum(radius.on(radius.grid), wide)[..., 0], radius.grid)
            judgement = attrs.evolve(judgement, uncertainty=radius)
    return judgement.doubted([doubt.reason for doubt in state.doubts])


def _unplaced(
    state: State, forward: "numerics.Piecewise", judgements: Sequence[Judgement]
) -> Iterator[tuple[Side, tuple[str, ...]]]:
    for frame, way in zip(FRAMES, (forward, forward.inverse()), strict=True):
        for label in way.source.windows:
            tried = [j for r, j in zip(way.routes, judgements, strict=True) if label in r.source]
            if all(judgement.verdict == Verdict.FAILED for judgement in tried):
                none = f"it has no counterpart in the {other_frame(frame)} image"
                why = [f"where it was tried, {judgement.reasons[0]}" for judgement in tried[:1]]
                yield getattr(state, frame).within(*way.source.mask((label,))), (none, *why)


def _is_guest(transform: Transform, number: int, frame: Frame) -> bool:
    """Say whether a piece lies on another's territory, most of which is then none of its own."""
    if not isinstance(transform, numerics.Piecewise):
        return False
    way = transform if frame == "fixed" else transform.inverse()
    return bool(way.route_of[way.routes[number].source[0]] != number)


def _stray(side: Side) -> Stray:
    x, y = side.tissue_points.mean(axis=0).tolist()
    return Stray(side.frame or "moving", side.tissue_area, (x, y), alone=True)


def _summed_up(state: State, placed: list[tuple[State, Judgement]]) -> Judgement:
    own_doubts = [doubt.reason for doubt in state.doubts]
    if len(placed) == 1:
        return placed[0][1].doubted(own_doubts)
    shares = np.array([piece.moving.tissue_area for piece, _ in placed])
    shares /= shares.sum()
    unsure = [n for n, (_, judgement) in enumerate(placed) if judgement.verdict != Verdict.GOOD]
    names = set.intersection(*(set(judgement.figures) for _, judgement in placed))
    figures = {name: float(shares @ [j.figures[name] for _, j in placed]) for name in sorted(names)}
    everyone = "both" if len(placed) == 2 else f"all {len(placed)}"
    count = f"{len(placed) - len(unsure)} of {len(placed)}" if unsure else everyone
    whole = Judgement(Verdict.GOOD, (f"{count} pieces match where they were placed",), figures)
    reasons = [
        f"piece {n + 1}, {shares[n]:.0%} of the tissue, at the "
        f"{_place(state.moving, _stray(placed[n][0].moving))} of the moving image: "
        f"{placed[n][1].reasons[0]}"
        for n in unsure[:_MOST_LISTED]
    ]
    if shares[unsure].sum() >= _SERIOUS:
        return whole.doubted([*reasons, *own_doubts])
    return attrs.evolve(whole, reasons=(*whole.reasons, *reasons)).doubted(own_doubts)


def _account(state: State, strays: list[Stray]) -> tuple[list[str], list[str]]:
    """Return the doubts and the notes that tissue which is not placed gives."""

    def share(frame: Frame, own: list[Stray]) -> tuple[float, str]:
        side: Side = getattr(state, frame)
        if not (own := [stray for stray in own if stray.frame == frame]):
            return 0.0, ""
        total = min(sum(stray.area for stray in own) / side.tissue_area, 1.0)
        place = _place(side, max(own, key=lambda stray: stray.area))
        most = "chiefly " * (len(own) > 1)
        return total, f"{total:.0%} of the {frame} image's tissue, {most}at its {place},"

    def shares(own: list[Stray]) -> list[tuple[float, str]]:
        return [share(frame, own) for frame in reversed(FRAMES)]

    wrong = max(shares([stray for stray in strays if not stray.alone]))
    doubts = [f"{wrong[1]} does not match what lies on it"] * (wrong[0] >= _SERIOUS)
    moving, fixed = shares([stray for stray in strays if stray.alone and not stray.beyond_edge])
    notes = [
        f"{words} is not in the other image, which ends before it"
        for amount, words in shares([stray for stray in strays if stray.beyond_edge])
        if amount >= _WORTH_NAMING
    ]
    if min(fixed[0], moving[0]) >= _SERIOUS:
        return [*doubts, f"{moving[1]} is not placed, and {fixed[1]} is left over"], notes
    named = [words for amount, words in (moving, fixed) if amount >= _WORTH_NAMING]
    return doubts, [*(f"{words} is not in the other image" for words in named), *notes]


def _place(side: Side, stray: Stray) -> str:
    """Name the ninth of the image that holds the region's centre."""
    shares = (np.array(stray.centre) - side.grid.top_left) / side.grid.extent
    column, row = np.clip(3 * shares, 0, 2).astype(int).tolist()
    return str(_PLACES[row][column])


def _notes(state: State) -> list[str]:
    notes = (note.text for each in (state, *state.pieces) for note in each.notes)
    return [*dict.fromkeys(notes), *filter(None, map(_ignored, (state.fixed, state.moving)))]


def _ignored(side: Side) -> str:
    if side.exclude is None or not (share := side.exclude.on(side.grid.fitted(128)).mean()):
        return ""
    return f"{max(share, 0.01):.0%} of the {side.frame} image was ignored, as asked"


def _precision(state: State, judgement: Judgement) -> list[str]:
    """Say how fine the match went, and what its precision is good for."""
    grid, said = state.fixed.grid, []
    if depth := state.finding(Depth):
        size = depth.pixel if grid.calibrated else depth.pixel / grid.pixel
        unit = "µm" if grid.calibrated else "fixed px"
        said.append(f"it was matched down to {size:.3g} {unit}: {depth.reason}")
    if grid.calibrated and (known := judgement.uncertainty):
        radius = np.median(known.on(known.grid)[state.fixed.tissue_on(known.grid)], axis=None)
        use = next((name for name, most in _USES if radius <= most), "regions, but not glands")
        said.append(f"it is precise enough to compare {use}")
    return said


def _missed_guides(state: State, transform: Transform) -> list[str]:
    fixed, moving = state.fixed.guides, state.moving.guides
    if fixed is None or moving is None:
        return []
    allowed = _GUIDE_TOLERANCE * np.ptp(state.fixed.tissue_points, axis=0).max()
    gaps = np.hypot(*(transform.inverse()(moving) - fixed).T)
    # In a section that is mounted twice, a guide may be met in one direction only.
    scale = numerics.nearest_affine(transform, state.grid).scale
    gaps = np.fmin(gaps, np.hypot(*(transform(fixed) - moving).T) / scale)
    if len(missed := np.flatnonzero(~(gaps <= allowed))) == 0:
        return []
    listed = ", ".join(map(str, missed[:_MOST_LISTED] + 1)) + ", …" * (len(missed) > _MOST_LISTED)
    return [f"the result misses {len(missed)} of the {len(gaps)} guide points: number {listed}"]
