"""The options that are tuned, as axes of a unit cube."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeAlias

import attrs
import numpy as np

from histowarp.composition.pipeline import Pipeline, compose
from histowarp.composition.registry import unknown
from histowarp.interfaces.component import Option, options_of
from histowarp.values.arrays import Array
from histowarp.values.errors import InputError

Candidate: TypeAlias = dict[str, float]
"""Values by their options' paths."""


@attrs.frozen
class Axis:
    """A range that spans a factor of ten or more is searched on a log scale."""

    path: str
    low: float
    high: float
    start: float | None
    whole: bool

    @property
    def _log(self) -> bool:
        return 0 < 10 * self.low <= self.high

    def value(self, share: float) -> float:
        spread = np.geomspace if self._log else np.linspace
        value = float(np.interp(share, np.linspace(0, 1, 1001), spread(self.low, self.high, 1001)))
        return round(value) if self.whole else min(max(float(f"{value:.4g}"), self.low), self.high)

    def share(self, value: float) -> float:
        scale = math.log if self._log else float
        inside = min(max(value, self.low), self.high)
        return (scale(inside) - scale(self.low)) / (scale(self.high) - scale(self.low))


@attrs.frozen
class Space:
    """`axes` are searched. Curves are drawn along those and along the `plotted` ones."""

    axes: tuple[Axis, ...]
    plotted: tuple[Axis, ...]

    @classmethod
    def of(cls, pipeline: Pipeline, vary: Mapping[str, tuple[float, float]] | None) -> "Space":
        options = dict(_numeric_options(pipeline))
        ranges = dict(vary or {p: option.tune for p, (option, _) in options.items() if option.tune})
        if not ranges:
            raise InputError(
                "no option of this pipeline declares a range: use --vary PATH=LOW:HIGH"
            )
        for path, (low, high) in ranges.items():
            if path not in options:
                raise InputError(f"--vary: {unknown('numeric option', path, options)}")
            if not low < high:
                raise InputError(f"--vary {path}: {low:g} must be below {high:g}")

        def axis(path: str, limits: tuple[float, float]) -> Axis:
            option, start = options[path]
            found = Axis(path, *limits, start, option.type is int)
            for share in (0, 1):
                compose(pipeline, {path: found.value(share)})
            return found

        owners = {path.rpartition(".")[0] for path in ranges}
        beside = {p: o for p, (o, _) in options.items() if p.rpartition(".")[0] in owners}
        plotted = [axis(p, o.plot) for p, o in beside.items() if o.plot and p not in ranges]
        return cls(tuple(axis(*pair) for pair in ranges.items()), tuple(plotted))

    def candidate(self, shares: Array) -> Candidate:
        return {axis.path: axis.value(s) for axis, s in zip(self.axes, shares, strict=True)}

    def shares(self, candidate: Candidate) -> Array:
        """The options that a candidate leaves out keep their starting values."""
        values = [candidate.get(axis.path, axis.start) for axis in self.axes]
        pairs = zip(self.axes, values, strict=True)
        return np.array([0.5 if value is None else axis.share(value) for axis, value in pairs])

    def spread(self, count: int) -> list[Candidate]:
        """Cover the cube evenly, with a new value on every axis in each candidate."""
        from scipy.stats import qmc

        points = qmc.Halton(len(self.axes), scramble=False).random(count + 1)[1:]
        return [self.candidate(point) for point in points]


def parse_ranges(texts: Iterable[str]) -> dict[str, tuple[float, float]]:
    ranges = {}
    for text in texts:
        path, _, limits = text.partition("=")
        try:
            low, high = map(float, limits.split(":"))
            math.floor(high - low)
        except (ValueError, OverflowError) as error:
            raise InputError(
                f"--vary {text}: write PATH=LOW:HIGH, as in flow.smoothing=2:8"
            ) from error
        ranges[path.strip()] = low, high
    return ranges


def _numeric_options(pipeline: Pipeline) -> Iterator[tuple[str, tuple[Option, float | None]]]:
    for path, component in pipeline.components.items():
        for option in options_of(type(component)):
            if (
                option.type in (int, float)
                and not option.listed
                and path.partition(".")[0] in pipeline.stages
            ):
                yield f"{path}.{option.name}", (option, getattr(component, option.name))
