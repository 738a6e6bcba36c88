"""Which placement each place in the two images belongs to."""

from functools import cached_property

import attrs
import numpy as np
from scipy import ndimage

from histowarp import numerics
from histowarp.plugin import Array
from histowarp_plugins.solvers.pieces._canvas import SLACK
from histowarp_plugins.solvers.pieces._placement import Canvases, Placement

NOBODY = -1

# These were chosen on the data of docs/performance.md.
_TWIN_OVERLAP, _DISTINCT_OVERLAP = 0.5, 0.25
"""Twins explain over the first share of the same tissue in one image, and under the second in
the other."""
_CUT_COST, _FOLD_COST, _FULL_JUMP = 2.0, 0.5, 8
"""Each pixel of a cut through tissue costs this much score, if it jumps by this many pixels."""
_LEAST_MARGIN = 0.05
"""Where two placements score within this of each other, neither explains the place."""
_SMALLEST_ISLAND = 0.08
"""A part of what a placement explains, below this share of the largest part, is chance."""


@attrs.frozen(eq=False, slots=False)
class Claims:
    """Each map comes as a pair, for the fixed and the moving canvas. Placements go by number."""

    canvases: Canvases
    placements: tuple[Placement, ...]

    def adding(self, placement: Placement) -> "Claims":
        return Claims(self.canvases, (*self.placements, placement))

    def without(self, number: int) -> "Claims":
        return Claims(self.canvases, self.placements[:number] + self.placements[number + 1 :])

    @cached_property
    def seeds(self) -> tuple[Array, Array]:
        """The placement that explains each pixel best, or `NOBODY`."""
        return self._seeds(0), self._seeds(1)

    @cached_property
    def labels(self) -> tuple[Array, Array]:
        """A placement for every pixel.

        In the image that is broken, seeds spread as far as the tears. In the other, nothing shows
        where a piece ends, so there the pieces are laid out as their placements bring them.
        """
        if len(self.placements) == 1 or any((seeds == NOBODY).all() for seeds in self.seeds):
            fixed, moving = (np.zeros(canvas.grid.shape, np.int32) for canvas in self.canvases)
            return fixed, moving
        labels = [
            canvas.nearest(seeds)[0]
            for canvas, seeds in zip(self.canvases, self.seeds, strict=True)
        ]
        whole = int(self._cut_length(labels[1], 1) > self._cut_length(labels[0], 0))
        if (brought := self._brought(whole, labels[1 - whole])).max() != NOBODY:
            labels[whole] = self.canvases[whole].nearest(brought)[0]
        return labels[0], labels[1]

    @cached_property
    def partners(self) -> tuple[Array, Array]:
        """The flat place in the other canvas of the tissue that each pixel lies on, or -1."""
        return self._partners(0), self._partners(1)

    @cached_property
    def worth(self) -> float:
        """The mean score of the tissue, where it is paired, less the cost of cutting it."""
        total = 0.0
        for side in (0, 1):
            for number, placement in enumerate(self.placements):
                own = placement.supports[side]
                mine = (self.labels[side][own.window] == number) & (
                    self.partners[side][own.window] >= 0
                )
                total += float(own.score[mine].sum())
        return (total / 2 - self._cost_of_cuts()) / min(canvas.area for canvas in self.canvases)

    @cached_property
    def twins(self) -> tuple[dict[int, list[int]], dict[int, list[int]]]:
        """The placements that give up their tissue on a side to better ones, and to which."""
        found: tuple[dict[int, list[int]], dict[int, list[int]]] = {}, {}
        strengths = [
            sum(float(s.score[s.explained].sum()) for s in p.supports) for p in self.placements
        ]
        order = np.argsort(np.negative(strengths), kind="stable").tolist()
        for rank, weaker in enumerate(order):
            for stronger in order[:rank]:
                overlaps = [self._overlap(weaker, stronger, side) for side in (0, 1)]
                if max(overlaps) > _TWIN_OVERLAP and min(overlaps) < _DISTINCT_OVERLAP:
                    found[int(np.argmax(overlaps))].setdefault(weaker, []).append(stronger)
        return found

    def holders(self, number: int, side: int) -> list[int]:
        """Return the placements under whose numbers this one's tissue is labelled."""
        return self.twins[side].get(number, [number])

    def overlap(self, first: int, second: int) -> bool:
        """Say whether two placements explain any of the same tissue."""
        return any(self._overlap(first, second, side) > 0 for side in (0, 1))

    def _overlap(self, first: int, second: int, side: int) -> float:
        own, other = (self.placements[number].supports[side] for number in (first, second))
        spans = zip(own.window, other.window, strict=True)
        if any(a.stop <= b.start or b.stop <= a.start for a, b in spans):
            return 0.0
        shared = other.on(self.canvases[side])[own.window] & own.explained
        return float(shared.sum() / max(own.explained.sum(), 1))

    def _contenders(self, side: int) -> list[int]:
        return [n for n in range(len(self.placements)) if n not in self.twins[side]]

    def _seeds(self, side: int) -> Array:
        shape = self.canvases[side].grid.shape
        highest, seeds = np.zeros(shape, np.float32), np.full(shape, NOBODY, np.int32)
        for number in self._contenders(side):
            own = self.placements[number].supports[side]
            lead = own.score - highest[own.window]
            np.maximum(highest[own.window], own.score, out=highest[own.window])
            winner = np.where(own.explained & (lead > _LEAST_MARGIN), number, NOBODY)
            np.copyto(seeds[own.window], winner, where=lead > -_LEAST_MARGIN)
        for number in self._contenders(side):
            _drop_islands(seeds[self.placements[number].supports[side].window], number)
        return seeds

    def _cost_of_cuts(self) -> float:
        """A section cannot jump where it is unbroken in both images, except at a fold."""
        side = int(self._cut_length(self.labels[1], 1) < self._cut_length(self.labels[0], 0))
        canvas, labels, cost = self.canvases[side], self.labels[side], 0.0
        for before, after in (np.s_[:-1, :], np.s_[1:, :]), (np.s_[:, :-1], np.s_[:, 1:]):
            cut = (labels[before] != labels[after]) & canvas.solid[before] & canvas.solid[after]
            points, pairs = (
                canvas.points(cut),
                np.column_stack([labels[before][cut], labels[after][cut]]),
            )
            for pair in np.unique(pairs, axis=0):
                first, second = (self.placements[number] for number in pair)
                own = points[(pairs == pair).all(axis=1)]
                jumps = np.hypot(*(first.away_from(side)(own) - second.away_from(side)(own)).T)
                steep = np.minimum(jumps / self.canvases[1 - side].grid.pixel / _FULL_JUMP, 1).sum()
                cost += steep * (
                    _CUT_COST if first.pose.mirrored == second.pose.mirrored else _FOLD_COST
                )
        return cost

    def _cut_length(self, labels: Array, side: int) -> int:
        solid = self.canvases[side].solid
        down = (labels[1:] != labels[:-1]) & solid[1:] & solid[:-1]
        across = (labels[:, 1:] != labels[:, :-1]) & solid[:, 1:] & solid[:, :-1]
        return int(down.sum() + across.sum())

    def _brought(self, side: int, others: Array) -> Array:
        """Return the best placement that brings tissue of its own to each pixel, or `NOBODY`."""
        shape, tissue = self.canvases[side].grid.shape, self.canvases[1 - side].tissue.ravel()
        highest, brought = np.full(shape, -np.inf, np.float32), np.full(shape, NOBODY, np.int32)
        for number in self._contenders(side):
            own = self.placements[number].supports[side]
            mine = np.isin(others.ravel()[own.partners], self.holders(number, 1 - side))
            ahead = (
                mine
                & (own.partners >= 0)
                & tissue[own.partners]
                & (own.score > highest[own.window])
            )
            np.copyto(highest[own.window], own.score, where=ahead)
            brought[own.window][ahead] = number
        return brought

    def _partners(self, side: int) -> Array:
        partners = np.full(self.canvases[side].grid.shape, -1, np.int32)
        for number in self._contenders(side):
            own, other = (self.placements[number].supports[at] for at in (side, 1 - side))
            home = np.zeros(self.canvases[1 - side].grid.shape, bool)
            theirs = np.isin(self.labels[1 - side][other.window], self.holders(number, 1 - side))
            home[other.window] = numerics.dilate(theirs, SLACK)
            paired = (self.labels[side][own.window] == number) & home.ravel()[own.partners]
            np.copyto(partners[own.window], own.partners, where=paired)
        return partners


def _drop_islands(seeds: Array, number: int) -> None:
    own = seeds == number
    islands, count = ndimage.label(numerics.dilate(own, 1))
    if count > 1:
        areas = np.bincount(islands[own])
        small = np.flatnonzero(areas < _SMALLEST_ISLAND * areas.max())
        seeds[own & np.isin(islands, small)] = NOBODY
