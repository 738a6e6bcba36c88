"""Labels each place in both images with a placement, and says what that labelling is worth."""

from collections.abc import Iterator
from functools import cached_property

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Array
from histowarp_plugins.solvers.pieces._canvas import SLACK
from histowarp_plugins.solvers.pieces._placement import Canvases, Placement

NOBODY = -1

_SEAM_PRICE, _FOLD_PRICE = 2.0, 0.5
"""In score, for each pixel of a seam through unbroken tissue, and of a crease."""
_FULL_JUMP = 8
"""A seam costs its full price if the two placements differ there by this many pixels."""
_LEAST_MARGIN = 0.05
"""Where two placements score within this of each other, neither explains the place."""
_SMALLEST_ISLAND = 0.08
"""A part of what a placement explains, below this share of the largest part, is chance."""


@attrs.frozen(eq=False, slots=False)
class Labelling:
    """Each map comes as a pair, for the fixed and the moving canvas. Placements go by number."""

    canvases: Canvases
    placements: tuple[Placement, ...]

    def adding(self, placement: Placement) -> "Labelling":
        return Labelling(self.canvases, (*self.placements, placement))

    def without(self, number: int) -> "Labelling":
        return Labelling(self.canvases, self.placements[:number] + self.placements[number + 1 :])

    @cached_property
    def seeds(self) -> tuple[Array, Array]:
        """The placement that explains each pixel best, or `NOBODY`."""
        return self._seeds(0), self._seeds(1)

    @cached_property
    def best_scores(self) -> tuple[Array, Array]:
        """The highest score that any placement has at each pixel."""
        fixed, moving = (np.zeros(canvas.grid.shape, np.float32) for canvas in self.canvases)
        for placement in self.placements:
            for best, own in zip((fixed, moving), placement.supports, strict=True):
                np.maximum(best[own.window], own.score, out=best[own.window])
        return fixed, moving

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
        whole = 1 - self._broken_side(labels[0], labels[1])
        if (brought := self._brought(whole, labels[1 - whole])).max() != NOBODY:
            labels[whole] = self.canvases[whole].nearest(brought)[0]
        return labels[0], labels[1]

    @cached_property
    def partners(self) -> tuple[Array, Array]:
        """The flat place in the other canvas of the tissue that each pixel lies on, or -1."""
        return self._partners(0), self._partners(1)

    @cached_property
    def worth(self) -> float:
        """The mean score of the tissue, where it is paired, less the price of its seams."""
        total = 0.0
        for side in (0, 1):
            for number, placement in enumerate(self.placements):
                own = placement.supports[side]
                mine = self.labels[side][own.window] == number
                total += float(own.score[mine & (self.partners[side][own.window] >= 0)].sum())
        return (total / 2 - self._price_of_seams()) / min(canvas.area for canvas in self.canvases)

    def hosts(self, number: int, side: int) -> list[int]:
        """Return the labels that a placement's tissue bears: its own, unless it is a guest."""
        if self.placements[number].guest != side:
            return [number]
        own = self.placements[number].supports[side]
        counts = np.bincount(self.seeds[side][own.window][own.explained] + 1, minlength=2)[1:]
        return list(np.flatnonzero(counts > _SMALLEST_ISLAND * counts.max()).tolist())

    def _residents(self, side: int) -> list[int]:
        return [n for n, placement in enumerate(self.placements) if placement.guest != side]

    def _seeds(self, side: int) -> Array:
        shape = self.canvases[side].grid.shape
        highest, seeds = np.zeros(shape, np.float32), np.full(shape, NOBODY, np.int32)
        for number in self._residents(side):
            own = self.placements[number].supports[side]
            lead = own.score - highest[own.window]
            np.maximum(highest[own.window], own.score, out=highest[own.window])
            winner = np.where(own.explained & (lead > _LEAST_MARGIN), number, NOBODY)
            np.copyto(seeds[own.window], winner, where=lead > -_LEAST_MARGIN)
        for number in self._residents(side):
            _drop_islands(seeds[self.placements[number].supports[side].window], number)
        return seeds

    def _seams(self, labels: Array, side: int) -> Iterator[tuple[Array, Array, Array]]:
        """Yield where tissue changes label downwards, then across, and the labels on each hand."""
        tissue = self.canvases[side].tissue
        for before, after in (np.s_[:-1, :], np.s_[1:, :]), (np.s_[:, :-1], np.s_[:, 1:]):
            seam = (labels[before] != labels[after]) & tissue[before] & tissue[after]
            yield seam, labels[before][seam], labels[after][seam]

    def _broken_side(self, *labels: Array) -> int:
        """Return the side on which the borders run more through glass, and less through tissue."""
        lengths = [sum(len(s[1]) for s in self._seams(labels[side], side)) for side in (0, 1)]
        return int(lengths[1] <= lengths[0])

    def _price_of_seams(self) -> float:
        """A section cannot jump where it is unbroken in both images, except at a fold."""
        side, price = self._broken_side(*self.labels), 0.0
        for seam, *hands in self._seams(self.labels[side], side):
            points, pairs = self.canvases[side].points(seam), np.column_stack(hands)
            for pair in np.unique(pairs, axis=0):
                first, second = (self.placements[number] for number in pair)
                own = points[(pairs == pair).all(axis=1)]
                jumps = np.hypot(*(first.away_from(side)(own) - second.away_from(side)(own)).T)
                steep = np.minimum(jumps / self.canvases[1 - side].grid.pixel / _FULL_JUMP, 1).sum()
                folds = first.pose.mirrored != second.pose.mirrored
                price += steep * (_FOLD_PRICE if folds else _SEAM_PRICE)
        return price

    def _brought(self, side: int, others: Array) -> Array:
        """Return the best placement that brings tissue of its own to each pixel, or `NOBODY`."""
        shape, tissue = self.canvases[side].grid.shape, self.canvases[1 - side].tissue.ravel()
        highest, brought = np.full(shape, -np.inf, np.float32), np.full(shape, NOBODY, np.int32)
        for number in self._residents(side):
            own = self.placements[number].supports[side]
            mine = np.isin(others.ravel()[own.partners], self.hosts(number, 1 - side))
            mine &= (own.partners >= 0) & tissue[own.partners]
            ahead = mine & (own.score > highest[own.window])
            np.copyto(highest[own.window], own.score, where=ahead)
            brought[own.window][ahead] = number
        return brought

    def _partners(self, side: int) -> Array:
        partners = np.full(self.canvases[side].grid.shape, -1, np.int32)
        home = np.zeros(self.canvases[1 - side].grid.shape, bool)
        for number in self._residents(side):
            own, other = (self.placements[number].supports[at] for at in (side, 1 - side))
            theirs = np.isin(self.labels[1 - side][other.window], self.hosts(number, 1 - side))
            home[other.window] = numerics.dilate(theirs, SLACK)
            paired = (self.labels[side][own.window] == number) & home.ravel()[own.partners]
            np.copyto(partners[own.window], own.partners, where=paired)
            home[other.window] = False
        return partners


def _drop_islands(seeds: Array, number: int) -> None:
    own = seeds == number
    islands, areas = numerics.label(numerics.dilate(own, 1))
    if len(areas) > 2:
        areas = np.bincount(islands[own])
        small = np.flatnonzero(areas < _SMALLEST_ISLAND * areas.max())
        seeds[own & np.isin(islands, small)] = NOBODY
