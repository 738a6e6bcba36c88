"""Turns claims into territories and routes, and leaves whole what a smooth transform explains."""

from functools import reduce
from itertools import combinations

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, Doubt, Points, State
from histowarp_plugins.solvers.pieces._claims import NOBODY, Claims
from histowarp_plugins.solvers.pieces._placement import Placement
from histowarp_plugins.solvers.pieces._regions import TRUSTED_LEAD

# These were chosen on the data of docs/performance.md. Lengths are in the canvases' pixels.
_BELIEVED = 0.15
"""Nothing is split unless poses that led clearly place this share of the tissue."""
_BORDER = 2
"""Two placements' tissue touches if it comes this near."""
_SMOOTH_JUMP, _SAME_PLACE = 4.0, 4.5
"""Two placements are one sheet if they touch and differ there by less than the first, or if they
differ by less than the second all over."""
_UNBROKEN, _UNBROKEN_JUMP = 0.65, 9.0
"""They may differ by more if this share of their border is unbroken in both images."""
_PAIRED_BODY, _EXPLAINED_BODY = 0.35, 0.1
"""A body has no counterpart if less than these shares of it are paired and explained."""
_PLAINLY_ALIKE = 0.25
_CRUMBS = (0.1, 7), (0.04, 25)
"""A body below such a share of the tissue, and so near to a piece, follows that piece."""
_FOLD = "it seems to be a flap that is folded over the section"


def divided(state: State, claims: Claims, first: Placement | None) -> State:
    if any((seeds == NOBODY).all() for seeds in claims.seeds):
        return state
    sheets = _sheets(claims)
    owners = [
        np.where(claims.partners[side] >= 0, sheets[claims.labels[side]], NOBODY) for side in (0, 1)
    ]
    areas = [max((owners[0] == n).sum(), (owners[1] == n).sum()) for n in range(len(sheets))]
    order = [n for n in np.argsort(np.negative(areas), kind="stable").tolist() if areas[n]]
    labels = [_territories(claims, side, sheets[claims.labels[side]]) for side in (0, 1)]
    if not order:
        return state
    believed = sum(areas[n] for n in order if claims.placements[n].lead >= TRUSTED_LEAD)
    if len(order) > 1 and believed < _BELIEVED * min(canvas.area for canvas in claims.canvases):
        return state
    main = claims.placements[order[0]]
    if len(order) == 1 and all(own.max() < len(sheets) for own in labels):
        return state if main is first else _started(attrs.evolve(state, transform=main.pose), main)
    source, target = (
        numerics.Territories(c.grid, own) for c, own in zip(claims.canvases, labels, strict=True)
    )

    def territories(number: int, side: int) -> tuple[int, ...]:
        shared = {int(sheets[n]) for n in claims.holders(number, side)}
        return tuple(sorted(shared & (source, target)[side].windows.keys()))

    order.sort(key=lambda number: any(number in twins for twins in claims.twins))
    order = [n for n in order if territories(n, 0) and territories(n, 1)]
    if not order:
        return state
    routes = [
        numerics.Route(territories(n, 0), territories(n, 1), claims.placements[n].pose)
        for n in order
    ]
    state = state.split(numerics.Piecewise(source, target, tuple(routes)))
    flaps = _flaps(claims, order)

    def started(piece: State, number: int) -> State:
        placement = claims.placements[number]
        if placement is first and placement.lead < TRUSTED_LEAD:
            # The rival of the whole's pose was another piece's, so the judge must look again.
            placement = attrs.evolve(placement, findings=())
        piece = _started(piece, placement)
        return piece.reporting(Doubt(_FOLD)) if number in flaps else piece

    return state.joined(list(map(started, state.pieces, order)))


def _started(state: State, placement: Placement) -> State:
    return reduce(State.reporting, placement.findings, state).noting(
        mirrored=placement.pose.mirrored
    )


def _sheets(claims: Claims) -> Array:
    """Return for each placement the number of the largest one on its sheet."""
    areas = [len(_tissue_of(claims, n, 0)) for n in range(len(claims.placements))]
    sheets = np.arange(len(areas))
    for a, b in combinations(np.argsort(np.negative(areas), kind="stable").tolist(), 2):
        if sheets[b] == b and _join_smoothly(claims, a, b):
            sheets[b] = sheets[a]
    return sheets


def _tissue_of(claims: Claims, number: int, side: int) -> Points:
    own = np.isin(claims.labels[side], claims.holders(number, side)) & (claims.partners[side] >= 0)
    return claims.canvases[side].points(own)


def _border(claims: Claims, first: int, second: int, side: int) -> Points:
    """Return the second placement's tissue that touches the first's."""
    canvas, labels = claims.canvases[side], claims.labels[side]
    near = numerics.dilate(canvas.tissue & (labels == first), _BORDER)
    return canvas.points(near & canvas.tissue & (labels == second))


def _join_smoothly(claims: Claims, first: int, second: int) -> bool:
    large, small = claims.placements[first], claims.placements[second]

    def differ_by(points: Points, side: int) -> float:
        if len(points) == 0:
            return np.inf
        jumps = np.hypot(*(large.away_from(side)(points) - small.away_from(side)(points)).T)
        return float(np.percentile(jumps, 85) / claims.canvases[1 - side].grid.pixel)

    if large.pose.mirrored != small.pose.mirrored:
        return False
    if differ_by(_tissue_of(claims, second, 0), 0) < _SAME_PLACE:
        return True
    borders = [_border(claims, first, second, side) for side in (0, 1)]
    shorter, longer = sorted(map(len, borders))
    allowed = _UNBROKEN_JUMP if shorter > _UNBROKEN * longer else _SMOOTH_JUMP
    return all(differ_by(border, side) < allowed for side, border in enumerate(borders))


def _territories(claims: Claims, side: int, labels: Array) -> Array:
    """Give each body without a counterpart a number of its own, past those of the placements."""
    canvas = claims.canvases[side]
    paired = canvas.shares(canvas.islands, claims.partners[side] >= 0)
    alike = claims.seeds[side] != NOBODY
    for placement in claims.placements:  # The other image's mask may have missed what matches.
        alike[placement.supports[side].window] |= placement.supports[side].score > _PLAINLY_ALIKE
    explained = canvas.shares(canvas.islands, alike)
    areas = np.bincount(canvas.islands[canvas.tissue])
    alone = (paired < _PAIRED_BODY) & (explained < _EXPLAINED_BODY) & (areas > 0)
    held = canvas.tissue & ~alone[canvas.islands]
    for share, distance in _CRUMBS:
        near = canvas.shares(canvas.islands, numerics.dilate(held, distance)) > 0
        alone &= ~(near & (areas < share * canvas.area))
    if not (alone.any() and held.any()):
        return labels
    numbers = len(claims.placements) - 1 + np.cumsum(alone)
    seeds = np.where(alone[canvas.islands], numbers[canvas.islands], labels)
    return canvas.nearest(np.where(canvas.tissue, seeds, NOBODY))[0]


def _flaps(claims: Claims, pieces: list[int]) -> set[int]:
    """A flap is mirrored against a larger sheet, and still joined to it in both images."""

    def body(number: int, side: int) -> int:
        canvas = claims.canvases[side]
        explained = claims.placements[number].supports[side].on(canvas)
        return int(np.bincount(canvas.islands[explained], minlength=1).argmax())

    return {
        b
        for a, b in combinations(pieces, 2)
        if claims.placements[a].pose.mirrored != claims.placements[b].pose.mirrored
        and all(body(a, side) == body(b, side) for side in (0, 1))
    }
