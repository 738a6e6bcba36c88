"""Moves the borders between pieces to where their final transforms say that the tear was.

A border through unbroken tissue was drawn from rough poses. Left there, it would cut a sliver
off one piece, and show glass from beside the other in its place.
"""

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import IDENTITY, Array, Grid, Side, Solver, State, Transform, component

_BAND = 8
"""A border moves by at most this many of the territories' pixels."""
_MOST_SIDE = 1536
_FAINT = 0.15
"""Ink below this share of the tissue's mean is glass."""
_CLEARLY_MORE = 2.0


@component("piece-borders")
class Borders(Solver):
    """Gives the tissue along each border to the piece that brings tissue to it. Run it last."""

    sees_all_pieces = True

    def apply(self, state: State) -> State:
        forward = state.transform
        if len(state.pieces) < 2:
            return state
        assert isinstance(forward, numerics.Piecewise)
        source = _settled(forward, state.fixed, [piece.moving for piece in state.pieces])
        target = _settled(forward.inverse(), state.moving, [piece.fixed for piece in state.pieces])
        forward = attrs.evolve(forward, source=source, target=target, guessing=False)
        forward = attrs.evolve(forward, source=_with_glass_shared(forward.inverse(), state))
        target = _without_overlaps(forward.inverse(), state.moving)
        return attrs.evolve(state, transform=attrs.evolve(forward, target=target, guessing=True))


def _with_glass_shared(back: "numerics.Piecewise", state: State) -> "numerics.Territories":
    """Give the fixed image's glass to the piece that brings tissue to it, such as its own fat."""
    rough = back.target
    grid, labels = rough.grid, rough.labels.copy()
    free = ~state.fixed.tissue_on(grid)
    for route, piece in zip(back.routes, state.pieces, strict=True):
        window = grid.window(route.transform(piece.moving.tissue_points), _BAND)
        brought = piece.moving.tissue_on(grid.crop(window), piece.transform)
        own = np.isin(labels[window], route.target)
        labels[window][brought & free[window] & ~own] = route.target[0]
        free[window] &= ~brought
    moved = numerics.Territories(grid, labels)
    return moved if moved.windows.keys() == rough.windows.keys() else rough


def _without_overlaps(back: "numerics.Piecewise", own: Side) -> "numerics.Territories":
    """Take the place from tissue that would be drawn on another piece's."""
    grid, theirs = back.source.grid, back.target
    labels, tissue = back.source.labels.copy(), own.tissue_on(grid)
    solid = numerics.Territories(grid, numerics.erode(tissue, 2).astype(np.uint8))
    points, overlaps = grid.to_world(np.argwhere(tissue)[:, ::-1]), np.zeros_like(tissue)
    doubled = np.zeros(len(points), bool)
    for rows, smooth, number in numerics.branches(back, points):
        landed = smooth(points[rows])
        foreign = ~back.owns(number, theirs(landed))
        others = back.inverse()(landed[foreign])
        doubled[rows[foreign]] = np.isfinite(others[:, 0]) & (solid(others) > 0)
    overlaps[tissue] = doubled
    # A border is a pixel or so off, which is no overlap.
    labels[numerics.dilate(numerics.erode(overlaps, 1), 3) & overlaps] = labels.max() + 1
    moved = numerics.Territories(grid, labels)
    return moved if moved.windows.keys() >= back.source.windows.keys() else back.source


def _settled(pieces: "numerics.Piecewise", own: Side, others: list[Side]) -> "numerics.Territories":
    """Give each pixel of tissue near a border to the piece that brings tissue to it."""
    rough = pieces.source
    cuts = _borders(rough.labels) & own.tissue_on(rough.grid)
    if not cuts.any():
        return rough
    grid = rough.grid.reduced(0.5).fitted(_MOST_SIDE)
    labels = rough(grid.points()).reshape(grid.shape)
    band = numerics.Scan.of(numerics.dilate(cuts, _BAND), rough.grid).covers(grid)
    ink, routed = _ink(own, grid), [label for route in pieces.routes for label in route.source]
    # Tissue without a place stays so.
    band &= (ink > _FAINT * ink[band].mean()) & np.isin(labels, routed)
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
