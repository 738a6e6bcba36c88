"""Turns a labelling into territories and routes. What one smooth transform explains stays whole."""

from functools import reduce

import attrs
import numpy as np
from scipy import ndimage

from histowarp import numerics
from histowarp.plugin import Array, Doubt, Points, State, Transform
from histowarp_plugins.solvers.pieces._labelling import NOBODY, Labelling
from histowarp_plugins.solvers.pieces._placement import Placement
from histowarp_plugins.solvers.pieces._proposals import DRIFT
from histowarp_plugins.solvers.pieces._regions import unpaired, unseen

# Lengths are in the canvases' pixels.
_BORDER = 2
"""Two placements' tissue touches if it comes this near."""
_SMOOTH_JUMP = 4.0
"""Two placements are one sheet if they differ by less than this where they touch, or all over."""
_UNBROKEN = 0.65
"""They may differ by twice that if this share of their border is unbroken in both images."""
_NECK, _SWING = 1.5 * _BORDER, 0.75
"""In widths of a part: the area of a neck's border, and how far the part may swing from it."""
_PAIRED_BODY = 0.35
"""A body has no counterpart if less than this share of it lands on tissue."""
_CRUMB = 7
"""A small body within this distance of a piece follows that piece."""
_CLOSE_MATCH = 0.5
"""From this typical score the images show the same structures, so what one lacks is truly lost."""
_MATCHES = _CLOSE_MATCH / 2
"""Tissue with this score has a partner, even where the other image's map shows none."""
_SAME_CELLS = 0.75
"""Only images of the same cells score this much."""
_FOLD = "a flap seems to be folded over the section, and a point there may be on either layer"


def divided(state: State, labelling: Labelling, first: Placement) -> State:
    placements = labelling.placements
    if not any(p.believed for p in placements) or any((s == NOBODY).all() for s in labelling.seeds):
        return state
    sheets = _sheets(labelling)
    areas = np.max([_paired_areas(labelling, sheets, side) for side in (0, 1)], axis=0)
    order = [n for n in np.argsort(-areas, kind="stable").tolist() if areas[n]]
    order.sort(key=lambda number: placements[number].guest is not None)
    flaps = {number for number in order if _is_flap(labelling, number, order[0])}
    labels = [_territories(labelling, side, sheets) for side in (0, 1)]

    def transform(number: int) -> Transform:
        members = np.flatnonzero(sheets == number).tolist()
        if members == [0] and placements[0] is first and len(order) == 1:
            return state.transform
        return _blended(labelling, members) if members[1:] else placements[number].pose

    if len(order) == 1 and all(own.max() < len(sheets) for own in labels):
        whole = attrs.evolve(state, transform=transform(order[0]))
        return whole.noting(mirrored=placements[order[0]].pose.mirrored)
    source, target = (
        numerics.Territories(c.grid, own) for c, own in zip(labelling.canvases, labels, strict=True)
    )

    def territories(number: int, side: int) -> tuple[int, ...]:
        hosts = {int(sheets[n]) for n in labelling.hosts(number, side)}
        return tuple(sorted(hosts & (source, target)[side].windows.keys()))

    order = [n for n in order if territories(n, 0) and territories(n, 1)]
    if not order:
        return state
    routes = (numerics.Route(territories(n, 0), territories(n, 1), transform(n)) for n in order)
    state = state.split(numerics.Piecewise(source, target, tuple(routes)))

    def started(piece: State, number: int) -> State:
        piece = piece.noting(mirrored=placements[number].pose.mirrored)
        doubts = (_fold_doubt(labelling, number, flap) for flap in flaps)
        return reduce(State.reporting, filter(None, doubts), piece)

    return state.joined(list(map(started, state.pieces, order)))


def _paired_areas(labelling: Labelling, sheets: Array, side: int) -> Array:
    paired = labelling.labels[side][labelling.partners[side] >= 0]
    return np.bincount(sheets[paired], minlength=len(sheets))


def _sheets(labelling: Labelling) -> Array:
    """Return for each placement the number of the largest one on its sheet."""
    sheets = np.arange(len(labelling.placements))
    areas = np.maximum(*(_paired_areas(labelling, sheets, side) for side in (0, 1)))
    order = np.argsort(-areas, kind="stable").tolist()
    for rank, small in enumerate(order):
        near = _touching(labelling, small) | {order[0]}
        for large in order[:rank]:
            if large in near and _join_smoothly(labelling, large, small):
                sheets[small] = sheets[large]
                break
    return sheets


def _touching(labelling: Labelling, number: int) -> set[int]:
    window = labelling.placements[number].supports[0].window
    labels, tissue = labelling.labels[0][window], labelling.canvases[0].tissue[window]
    return set(np.unique(labels[numerics.dilate(tissue & (labels == number), _BORDER) & tissue]))


def _join_smoothly(labelling: Labelling, first: int, second: int) -> bool:
    large, small = labelling.placements[first], labelling.placements[second]

    def tissue(side: int, touching: bool) -> Points:
        """Return the second placement's tissue, or only that which touches the first's."""
        canvas, window = labelling.canvases[side], small.supports[side].window
        labels = np.where(canvas.tissue[window], labelling.labels[side][window], NOBODY)
        own = (labels == second) & (numerics.dilate(labels == first, _BORDER) | (not touching))
        return canvas.grid.crop(window).to_world(np.argwhere(own)[:, ::-1])

    def jump(points: Points, side: int) -> float:
        if len(points) == 0:
            return np.inf
        jumps = np.hypot(*(large.away_from(side)(points) - small.away_from(side)(points)).T)
        return float(np.percentile(jumps, 85) / labelling.canvases[1 - side].grid.pixel)

    if large.pose.mirrored != small.pose.mirrored or small.guest is not None:
        return False
    if labelling.canvases[0].is_crowded:
        # Neighbours in an array each move their own way, which no smooth bend can follow.
        return jump(tissue(0, touching=False), 0) < _SMOOTH_JUMP / 4
    borders = [tissue(side, touching=True) for side in (0, 1)]
    shorter, longer = sorted(map(len, borders))
    own = tissue(0, touching=False)
    width = np.sqrt(len(own))
    if shorter == 0 and longer < _BORDER * width / 2:  # At most it leans on its neighbour.
        return jump(own, 0) < max(_SMOOTH_JUMP, DRIFT * width)
    unbroken = shorter > _UNBROKEN * longer
    if unbroken and large.guided and small.guided:
        return True
    allowed = _SMOOTH_JUMP * (2 if unbroken else 1)
    if shorter > 0 and longer < _NECK * width:  # A part that hangs by a neck swings freely.
        allowed = max(allowed, _SWING * width)
    return jump(own, 0) < _SMOOTH_JUMP or all(
        jump(border, side) < allowed for side, border in enumerate(borders)
    )


def _blended(labelling: Labelling, members: list[int]) -> Transform:
    """Return one smooth transform that follows each placement of a sheet on its own tissue."""
    canvas, step = labelling.canvases[0], 4
    own = canvas.tissue & np.isin(labelling.labels[0], members)
    labels = canvas.nearest(np.where(own, labelling.labels[0], NOBODY))[0][::step, ::step].ravel()
    nodes = canvas.grid.every(step)
    points, places = nodes.points(), nodes.points()
    for number in members:
        places[labels == number] = labelling.placements[number].fit.bent(points[labels == number])
    pose = numerics.fit_affine(points, places, own[::step, ::step].ravel() + 1e-6)
    vectors = (pose.inverse()(places) - points).reshape(*nodes.shape, 2) / nodes.pixel
    vectors = numerics.unfold(numerics.gaussian(vectors, 1.0)) * nodes.pixel
    return numerics.Field.from_vectors(nodes, vectors).then(pose)


def _is_flap(labelling: Labelling, number: int, main: int) -> bool:
    """A flap is mirrored against the main sheet, and still joined to it in both images."""
    placements = labelling.placements

    def island(of: int, side: int) -> int:
        own, islands = placements[of].supports[side], labelling.canvases[side].islands
        return int(np.bincount(islands[own.window][own.explained], minlength=1).argmax())

    return placements[number].pose.mirrored != placements[main].pose.mirrored and all(
        island(number, side) == island(main, side) for side in (0, 1)
    )


def _territories(labelling: Labelling, side: int, sheets: Array) -> Array:
    """Give each region without a place a number of its own, past those of the placements."""
    canvas, labels = labelling.canvases[side], sheets[labelling.labels[side]]
    placeless = _lone_bodies(labelling, side) | _lost_parts(labelling, side)
    if not (placeless.any() and (canvas.tissue & ~placeless).any()):
        return np.asarray(labels)
    regions, _ = numerics.label(numerics.dilate(placeless, 1))
    seeds = np.where(placeless, len(sheets) - 1 + regions, labels)
    return canvas.nearest(np.where(canvas.tissue, seeds, NOBODY))[0]


def _lone_bodies(labelling: Labelling, side: int) -> Array:
    """Return the bodies that land on no tissue, but for crumbs beside a piece."""
    canvas = labelling.canvases[side]
    # The other image's map may have missed tissue that matches.
    placed = (labelling.partners[side] >= 0) | (labelling.best_scores[side] > _MATCHES)
    lone = canvas.shares(canvas.islands, placed) < _PAIRED_BODY
    lone &= canvas.shares(canvas.islands, unpaired(labelling, side)) > 1 - _PAIRED_BODY
    if canvas.is_crowded:  # Among cores that match closely, one that does not is another core.
        scores = ndimage.mean(labelling.best_scores[side], canvas.islands, range(len(lone)))
        usual = np.median(scores[canvas.islands[canvas.tissue]])
        in_view = canvas.shares(canvas.islands, unseen(labelling, side)) == 0
        lone |= in_view & (usual > _SAME_CELLS) & (scores < _SAME_CELLS * usual)
    near = numerics.dilate(canvas.tissue & ~lone[canvas.islands], _CRUMB)
    small = np.bincount(canvas.islands[canvas.tissue]) < (2 * _CRUMB) ** 2
    return np.asarray(
        canvas.tissue
        & (lone & ~(small & (canvas.shares(canvas.islands, near) > 0)))[canvas.islands]
    )


def _lost_parts(labelling: Labelling, side: int) -> Array:
    """Return the thick parts of placed bodies that land on glass.

    Two stains may show different parts of one tissue, so this holds only for a close match.
    """
    main = labelling.placements[0].supports[side]
    paired = main.partners >= 0
    if not paired.any() or np.median(main.score[paired]) < _CLOSE_MATCH:
        return np.zeros_like(labelling.canvases[side].tissue)
    stray = unpaired(labelling, side)
    thick = stray & numerics.dilate(numerics.erode(stray, _CRUMB), 2 * _CRUMB)
    # A map of nuclei alone leaves out the stroma between them, which still matches.
    parts, areas = numerics.label(thick)
    thick &= (ndimage.mean(labelling.best_scores[side], parts, range(len(areas))) < _MATCHES)[parts]
    rest = labelling.canvases[side].tissue & ~thick
    return np.asarray(thick & (stray[rest].sum() < _PAIRED_BODY / 3 * rest.sum()))


def _doubled(labelling: Labelling, flap: int) -> tuple[int, Array]:
    """Return the side on which a flap lies on other tissue, and where. Both layers show there."""
    found = []
    for side, canvas in enumerate(labelling.canvases):
        layers = np.zeros((2, *canvas.grid.shape), bool)
        for number, placement in enumerate(labelling.placements):
            own = placement.supports[side]
            shown = labelling.labels[side][own.window] == flap if number == flap else True
            layers[int(number == flap)][own.window] |= (shown | own.explained) & (own.partners >= 0)
        found.append(layers[0] & layers[1])
    side = int(found[1].sum() >= found[0].sum())
    return side, numerics.dilate(found[side], _BORDER)


def _fold_doubt(labelling: Labelling, number: int, flap: int) -> Doubt | None:
    side, inside = _doubled(labelling, flap)
    grid, away = labelling.canvases[0].grid, labelling.placements[number].away_from(0)
    if side == 1:
        inside = numerics.Scan.of(inside, labelling.canvases[1].grid).covers(grid, away)
    inside = inside & (labelling.labels[0] == number if side else True)
    return Doubt(_FOLD, numerics.Scan.of(inside, grid)) if number == flap or inside.any() else None
