"""The differences between pipelines, and what may be concluded from each."""

import itertools
from collections.abc import Mapping, Sequence
from enum import StrEnum

import attrs
import numpy as np

from histowarp.cohorts.statistics import LEVEL, Estimate, estimate, holm, specimens_needed
from histowarp.values.arrays import Array
from histowarp.values.figures import figure

TIE = 1e-3
"""Two pipelines tie if no pair's figures differ by more than this share of the mean figure."""


class Reading(StrEnum):
    UNSHARED = "no shared pair"
    TIE = "a tie"
    TOO_FEW = "too few specimens"
    TUNED = "tuned on these pairs"
    CHANCE = "may be chance"
    REAL = "unlikely to be chance"


@attrs.frozen(kw_only=True)
class Difference:
    """`first` minus `second`, over the `pairs` that both measured. `means` are their own there.

    `corrected` is the p after Holm's correction for so many `tests`.
    """

    first: str
    second: str
    pairs: int
    means: tuple[float, float]
    estimate: Estimate
    corrected: float
    tests: int
    reading: Reading

    @property
    def significance(self) -> str:
        """Say in a sentence whether the difference may be chance."""
        found = self.estimate
        if self.reading == Reading.TOO_FEW:
            return (
                "These are too few specimens to tell a difference from chance: "
                f"it takes {specimens_needed(self.tests)}."
            )
        if self.reading not in (Reading.CHANCE, Reading.REAL):
            return f"The difference is not tested: {self.reading}."
        correction = f" after Holm's correction for {self.tests} tests" * (self.tests > 1)
        return (
            f"The difference, {figure(found.mean)} (95% interval {figure(found.low)} to "
            f"{figure(found.high)}), {'is ' * (self.reading == Reading.REAL)}{self.reading} "
            f"(p = {self.corrected:.2g}{correction})."
        )


def differences(
    figures: Mapping[str, Array], specimens: Sequence[str], *, tuned: bool = False
) -> list[Difference]:
    """Compare every two pipelines. `figures` has each one's for every pair, or NaN."""
    names = list(itertools.combinations(figures, 2))
    found = [estimate(figures[first] - figures[second], specimens) for first, second in names]

    def between(first: str, second: str, difference: Estimate, corrected: float) -> Difference:
        both = np.array([figures[first], figures[second]])
        both = both[:, np.isfinite(both).all(axis=0)]
        if both.size == 0:
            reading = Reading.UNSHARED
        elif np.ptp(both, axis=0).max() <= TIE * np.abs(both).mean():
            reading = Reading.TIE
        elif tuned:
            reading = Reading.TUNED
        elif difference.specimens < specimens_needed(len(names)):
            reading = Reading.TOO_FEW
        else:
            reading = Reading.REAL if corrected < LEVEL else Reading.CHANCE
        if reading not in (Reading.REAL, Reading.CHANCE):
            difference, corrected = Estimate(difference.mean, difference.specimens), np.nan
        one, other = both.mean(axis=1).tolist() if both.size else (np.nan, np.nan)
        return Difference(
            first=first,
            second=second,
            pairs=both.shape[1],
            means=(one, other),
            estimate=difference,
            corrected=corrected,
            tests=len(names),
            reading=reading,
        )

    corrected = holm([each.p for each in found]).tolist()
    return [between(*two, mean, p) for two, mean, p in zip(names, found, corrected, strict=True)]
