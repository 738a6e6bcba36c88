"""Transforms that take each piece of tissue its own way, and blend nothing between pieces."""

from collections.abc import Iterator
from functools import cached_property, reduce
from typing import NamedTuple

import attrs
import numpy as np
from numpy.typing import ArrayLike

from histowarp.numerics.territories import Territories
from histowarp.values.arrays import Array, Points, as_points, placed
from histowarp.values.errors import InputError
from histowarp.values.transform import IDENTITY, Transform

NO_ROUTE = -1


@attrs.frozen(eq=False)
class Route:
    """A piece: a smooth `transform` from some `source` territories to some `target` ones."""

    source: tuple[int, ...]
    target: tuple[int, ...]
    transform: Transform


@attrs.frozen(eq=False, slots=False)
class Piecewise(Transform):
    """Takes each point by the first of the `routes` that starts in its `source` territory.

    Routes may share territories, as a section that is mounted twice does, so list the best first.
    A point in a territory without a route becomes NaN or, if `guessing`, takes the nearest route.
    """

    source: Territories
    target: Territories
    routes: tuple[Route, ...]
    guessing: bool = False

    def __attrs_post_init__(self) -> None:
        def exist(labels: tuple[int, ...], territories: Territories) -> bool:
            return bool(labels) and all(label in territories.windows for label in labels)

        if not self.routes or not all(
            exist(r.source, self.source) and exist(r.target, self.target) for r in self.routes
        ):
            raise InputError("a piecewise transform needs routes between territories that exist")

    @property
    def detail(self) -> float:
        return min(route.transform.detail for route in self.routes)

    def __call__(self, points: ArrayLike) -> Points:
        given = as_points(points)
        result = np.full_like(given, np.nan)
        for branch in branches(self, given):
            result[branch.rows] = branch.transform(given[branch.rows])
        return result

    def inverse(self) -> "Piecewise":
        return self._inverse

    @cached_property
    def _inverse(self) -> "Piecewise":
        routes = (Route(r.target, r.source, r.transform.inverse()) for r in self.routes)
        return Piecewise(self.target, self.source, tuple(routes), self.guessing)

    @cached_property
    def route_of(self) -> Array:
        """Each source territory's route by its number, or -1."""
        table = np.full(max(self.source.windows) + 1, NO_ROUTE)
        for number, route in reversed(list(enumerate(self.routes))):
            table[list(route.source)] = number
        if self.guessing:
            middles = {k: self.source.grid.crop(w).centre for k, w in self.source.windows.items()}
            known = [label for label in middles if table[label] != NO_ROUTE]
            places = np.array([middles[label] for label in known])
            for label in middles.keys() - known:
                table[label] = table[known[np.hypot(*(places - middles[label]).T).argmin()]]
        return table

    def owns(self, number: int, labels: Array) -> Array:
        """Say whether route `number` may show what lies in each of these target territories."""
        own = self.inverse().route_of == number
        own[list(self.routes[number].target)] = True
        return np.asarray(own[labels])


class Branch(NamedTuple):
    """The `rows` of some points, the smooth `transform` that they all take, and their `piece`."""

    rows: Array
    transform: Transform
    piece: int


def around_pieces(transform: Transform) -> tuple[Transform, Piecewise, Transform] | None:
    """Return what comes before the first piecewise part of a chain, that part, and the rest."""
    parts = transform.parts
    for at, part in enumerate(parts):
        if isinstance(part, Piecewise):
            return chain_of(parts[:at]), part, chain_of(parts[at + 1 :])
    return None


def branches(transform: Transform, points: Points, *, drawn: bool = False) -> Iterator[Branch]:
    """Group (n, 2) points by the smooth transform that each takes. One without pieces has one.

    Points without a place are in no group. With `drawn`, neither are points on glass that would
    land on another piece, where a picture shows background so as to show no tissue twice.
    """
    if (found := around_pieces(transform)) is None:
        yield Branch(np.arange(len(points)), transform, 0)
        return
    before, pieces, after = found
    inner = before(points)
    numbers = np.where(placed(inner), pieces.route_of[pieces.source(inner)], NO_ROUTE)
    order = np.argsort(numbers, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
        if len(rows) and (number := int(numbers[rows[0]])) != NO_ROUTE:
            own = pieces.routes[number].transform
            if drawn:
                rows = rows[pieces.owns(number, pieces.target(own(inner[rows])))]
            for later in branches(before.then(own).then(after), points[rows], drawn=drawn):
                yield Branch(rows[later.rows], later.transform, number)


def best_guess(transform: Transform) -> Transform:
    """Return a transform that gives every point a place."""
    if around_pieces(transform) is None:
        return transform
    return chain_of(
        tuple(
            attrs.evolve(p, guessing=True) if isinstance(p, Piecewise) else p
            for p in transform.parts
        )
    )


def main_branch(transform: Transform) -> Transform:
    """Return the smooth transform of the first piece, which is the largest."""
    while found := around_pieces(transform):
        before, pieces, after = found
        transform = before.then(pieces.routes[0].transform).then(after)
    return transform


def chain_of(parts: tuple[Transform, ...]) -> Transform:
    first: Transform = IDENTITY
    return reduce(Transform.then, parts, first)
