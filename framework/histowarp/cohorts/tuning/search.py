"""Finds the best candidate, and says how much of its gain would hold for new tissue.

A Halton sequence covers the ranges, since the error has plateaus and several minima, and an
optimizer refines its best point. The gain is estimated by leave-one-group-out cross-validation over
the sequence's scores, which needs no further registration.
"""

from collections.abc import Sequence
from contextlib import suppress

import attrs
import numpy as np

from histowarp.cohorts.tuning.scoring import Scorer
from histowarp.cohorts.tuning.space import Candidate, Space
from histowarp.interfaces.backends import Optimizer
from histowarp.values.arrays import Array

_COARSE_SHARE = 0.6


@attrs.frozen(eq=False)
class SearchResult:
    """The scores are each pair's: at the `start`, and under a choice that never saw its group.

    That choice is the pair's entry in `folds`. A score that was not measured is NaN. `helps` says
    whether those choices beat the start, with failures counted against them.
    """

    best: Candidate
    start: Array
    held_out: Array | None = None
    folds: Sequence[Candidate] = ()
    helps: bool = True

    @property
    def gain(self) -> float | None:
        """The cross-validated fall of the mean score as a share, where both were measured."""
        if self.held_out is None:
            return None
        both = np.isfinite(self.start + self.held_out)
        before, after = self.start[both].sum(), self.held_out[both].sum()
        return float(1 - after / before) if before else 0.0


class _BudgetSpent(BaseException):
    """Stops an optimizer that would overrun, even one that catches exceptions."""


@attrs.frozen
class CandidateSearch:
    space: Space
    scorer: Scorer
    optimizer: Optimizer
    evaluations: int

    def coarse_then_fine(self, groups: Sequence[str]) -> SearchResult:
        candidates = [{}, *self.space.spread(max(int(_COARSE_SHARE * self.evaluations) - 1, 1))]
        table = self.scorer.table("Coarse search", candidates, {})
        penalised = self.scorer.penalised(table)
        means = penalised.mean(axis=0)
        best = candidates[int(means.argmin())]
        bounds = np.tile([0.0, 1.0], (len(self.space.axes), 1))
        refined = self._refine(best, means.min(), bounds, self.evaluations - len(candidates))
        if (choices := cross_validate(penalised, groups)) is None:
            return SearchResult(refined, table[:, 0])
        own = np.arange(len(table)), choices
        folds = [candidates[choice] for choice in choices]
        return SearchResult(
            refined, table[:, 0], table[own], folds, penalised[own].mean() < means[0]
        )

    def alternate(self, rounds: int, step: float) -> SearchResult:
        """Hold the last round's flows, move the options a limited step, and solve again."""
        best: Candidate = {}
        scores = []
        for _ in range(rounds):
            scores.append(self.scorer.table("", [best], best))
            score = self.scorer.penalised(scores[-1]).mean()
            bounds = np.clip(self.space.shares(best)[:, None] + [-step, step], 0, 1)
            best = self._refine(best, score, bounds, self.evaluations // rounds - 1)
        return SearchResult(best, scores[0][:, 0])

    def _refine(self, start: Candidate, score: float, bounds: Array, budget: int) -> Candidate:
        seen = {tuple(start.items()): score}

        def mean_score(shares: Array) -> float:
            candidate = self.space.candidate(shares)
            if (key := tuple(candidate.items())) not in seen:
                if len(seen) > budget:
                    raise _BudgetSpent
                seen[key] = self.scorer.penalised(self.scorer.table("", [candidate], start)).mean()
                self.scorer.workers.progress("Refining", len(seen) - 1, budget)
            return seen[key]

        with suppress(_BudgetSpent):
            self.optimizer.search(mean_score, self.space.shares(start), bounds, max(budget, 1))
        return dict(min(seen, key=seen.__getitem__))


def cross_validate(table: Array, groups: Sequence[str]) -> Array | None:
    """Return for each pair the column that is best for all the other groups."""
    names = np.array(groups)
    totals = table.sum(axis=0)
    if len(set(groups)) < 2:
        return None
    choices = np.empty(len(table), int)
    for group in set(groups):
        own = names == group
        choices[own] = (totals - table[own].sum(axis=0)).argmin()
    return choices
