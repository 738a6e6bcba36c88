"""Moves the borders between pieces to where their final transforms say that the tear was.

A border through unbroken tissue was drawn from rough poses. Left there, it would cut a sliver
off one piece, and show glass from beside the other in its place.
"""

import attrs
import numpy as np

from histowarp import numerics
from histowarp.interfaces.side import Side
from histowarp.interfaces.state import State
from histowarp.values.arrays import Array
from histowarp.values.grid import Grid
from histowarp.values.transform import IDENTITY, Transform

_BAND = 8
"""A border moves by at most this many of the territories' pixels."""
_MOST_SIDE = 1536
_FAINT = 0.15
"""Ink below this share of the tissue's mean is glass."""
_CLEARLY_MORE = 2.0


def settled(state: State) -> State:
    forward = state.transform
    assert isinstance(forward, numerics.Piecewise)
    if len(forward.routes) == 1:
        return state
    source = _settled(forward, state.fixed, [piece.moving for piece in state.pieces])
    target = _settled(forward.inverse(), state.moving, [piece.fixed for piece in state.pieces])
    return attrs.evolve(state, transform=attrs.evolve(forward, source=source, target=target))


def _settled(pieces: "numerics.Piecewise", own: Side, others: list[Side]) -> "numerics.Territories":
    """Give each pixel of tissue near a border to the piece that brings tissue to it."""
    rough = pieces.source
    cuts = _borders(rough.labels) & own.tissue_on(rough.grid)
    if not cuts.any():
        return rough
    grid = rough.grid.reduced(0.5).fitted(_MOST_SIDE)
    labels = rough(grid.points()).reshape(grid.shape)
    band = numerics.Scan.of(numerics.dilate(cuts, _BAND), rough.grid).covers(grid)
    ink = _ink(own, grid)
    band &= ink > _FAINT * ink[band].mean()
    held, best = np.zeros((2, *grid.shape), np.float32)
    claims = labels.copy()
    for route, other in zip(pieces.routes, others, strict=True):
        window = grid.window(rough.mask(route.source)[1].corners, 2 * _BAND)
        mine = np.isin(labels[window], route.source)
        near = numerics.dilate(mine, 2 * _BAND) & band[window]
        if near.any():
            brought = np.where(near, _ink(other, grid.crop(window), route.transform), np.float32(0))
            brought /= brought[near].mean() + 1e-9
            held[window] = np.maximum(held[window], brought * mine)
            claims[window][brought > best[window]] = route.source[0]
            best[window] = np.maximum(best[window], brought)
    moved = numerics.Territories(
        grid, np.where(best > _CLEARLY_MORE * held + _FAINT, claims, labels)
    )
    return moved if moved.windows.keys() == rough.windows.keys() else rough


def _borders(labels: Array) -> Array:
    found = np.zeros(labels.shape, bool)
    found[1:] = labels[1:] != labels[:-1]
    found[:, 1:] |= labels[:, 1:] != labels[:, :-1]
    return found


def _ink(side: Side, grid: Grid, transform: Transform = IDENTITY) -> Array:
    """Return how far each pixel is from the background."""
    pixels = side.image(grid, transform).pixels
    return numerics.gaussian(np.abs(pixels - side.appearance.background_tone), 1.0)


def with_attached(
    state: State, kept: "numerics.Piecewise", tried: "numerics.Piecewise"
) -> "numerics.Piecewise":
    """Let a piece that failed follow one that it is joined to by tissue in both images.

    It was then no piece of its own, and the middle of an unbroken sheet must keep its place.
    """
    routes = list(kept.routes)

    def joined(
        territories: "numerics.Territories",
        side: Side,
        own: tuple[int, ...],
        other: tuple[int, ...],
    ) -> bool:
        inside, grid = territories.mask(own)
        labels = territories(grid.points()).reshape(grid.shape)
        ink, tissue = _ink(side, grid), side.tissue_on(grid)
        solid = tissue & (ink > _FAINT * ink[tissue].sum() / max(tissue.sum(), 1))
        return bool((numerics.dilate(inside & solid, 1) & solid & np.isin(labels, other)).any())

    for failed in (route for route in tried.routes if route not in kept.routes):
        near = kept.source.near(kept.source.mask(failed.source)[1].corners)
        for number, route in enumerate(routes):
            if not np.isin(route.source, near).any():
                continue
            sides = (
                (kept.source, state.fixed, failed.source, route.source),
                (kept.target, state.moving, failed.target, route.target),
            )
            if all(joined(*side) for side in sides):
                source, target = {*route.source, *failed.source}, {*route.target, *failed.target}
                routes[number] = numerics.Route(
                    tuple(sorted(source)), tuple(sorted(target)), route.transform
                )
                break
    return attrs.evolve(kept, routes=tuple(routes))
