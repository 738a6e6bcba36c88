"""Resamples through a piecewise transform: each piece by itself, and background between them."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from histowarp.numerics.mapping import map_grid
from histowarp.numerics.piecewise import NO_ROUTE, Piecewise, around_pieces
from histowarp.numerics.resampler import LONGEST_STEP, Resampler
from histowarp.values.arrays import Array, Points
from histowarp.values.grid import Grid, Window
from histowarp.values.source import ImageSource
from histowarp.values.transform import Transform

_PROBES = 9
"""A window is first tried at this many points each way, since most lie within one piece."""


def resampler_for(
    source: ImageSource, target: Grid, to_source: Transform, fill: ArrayLike, labels: bool
) -> Resampler:
    if found := around_pieces(to_source):
        return _PieceResampler(source, target, found, fill, labels)
    return Resampler(source, target, to_source, fill=fill, labels=labels)


class _PieceResampler(Resampler):
    def __init__(
        self,
        source: ImageSource,
        target: Grid,
        chain: tuple[Transform, Piecewise, Transform],
        fill: ArrayLike,
        labels: bool,
    ) -> None:
        before, self._pieces, after = chain
        self._to_pieces = target.to_world.then(before)
        self._whole = Grid(target.shape)
        sample = source.read_labels((slice(0, 1), slice(0, 1))) if labels else None
        count = len(source.info.channels) if sample is None else sample.shape[2]
        self._background = np.full(
            count, fill, source.info.dtype if sample is None else sample.dtype
        )

        @lru_cache(None)
        def of_route(number: int) -> Resampler:
            own = before.then(self._pieces.routes[number].transform).then(after)
            return resampler_for(source, target, own, fill, labels)

        self._of_route = of_route

    def __call__(self, window: Window) -> tuple[Array, Array]:
        grid, pieces = self._whole.crop(window), self._pieces
        steps = (np.array(grid.shape[::-1]) - 1 + 1e-6) / (_PROBES - 1)
        probes = map_grid(self._to_pieces, Grid((_PROBES, _PROBES), steps, grid.origin))
        first, *others = np.unique(pieces.route_of[pieces.source.near(probes, 2)]).tolist()
        if not others and first != NO_ROUTE and self._stays_at_home(first, probes):
            return self._of_route(first)(window)
        pixels = np.tile(self._background, (*grid.shape, 1))
        inside = np.zeros(grid.shape, bool)
        points = map_grid(self._to_pieces, grid)
        numbers = pieces.route_of[pieces.source(points)].reshape(grid.shape)
        for number, part in _spans(numbers).items():
            own = numbers[part] == number
            landed = pieces.routes[number].transform(points.reshape(*grid.shape, 2)[part][own])
            own[own] = pieces.owns(number, pieces.target(landed))
            rows, columns = (
                slice(outer.start + inner.start, outer.start + inner.stop)
                for outer, inner in zip(window, part, strict=True)
            )
            found, covered = self._of_route(number)((rows, columns))
            np.copyto(pixels[part], found, where=own[..., None])
            inside[part] |= own & covered
        return pixels, inside

    def _stays_at_home(self, number: int, probes: Points) -> bool:
        """Say whether all between the probes lands on the route's own territories, with room."""
        target = self._pieces.target
        landed = self._pieces.routes[number].transform(probes)
        room = 2 + int(np.ptp(landed, axis=0).max() / target.grid.pixel / (_PROBES - 1))
        return bool(self._pieces.owns(number, target.near(landed, room)).all())


def _spans(numbers: Array) -> dict[int, Window]:
    """Return each route's part of a window. It starts where windows join exactly."""
    from scipy import ndimage

    def aligned(side: slice) -> slice:
        return slice(side.start - side.start % LONGEST_STEP, side.stop)

    found = ndimage.find_objects(numbers + 1)
    return {n: (aligned(at[0]), aligned(at[1])) for n, at in enumerate(found) if at}
