"""Finds the best candidate, and says how much of its gain would hold for new tissue."""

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
class Found:
    """The scores are each pair's: at the `start`, and under a choice that never saw its group."""

    best: Candidate
    start: Array
    held_out: Array | None = None

    @property
    def gain(self) -> float | None:
        """The cross-validated fall of the mean score, as a share."""
        if self.held_out is None:
            return None
        return float(1 - self.held_out.mean() / self.start.mean()) if self.start.any() else 0.0


class _BudgetSpent(BaseException):
    """Stops an optimizer that would overrun, even one that catches exceptions."""


@attrs.frozen
class Search:
    space: Space
    scorer: Scorer
    optimizer: Optimizer
    evaluations: int

    def coarse_then_fine(self, groups: Sequence[str]) -> Found:
        candidates = [{}, *self.space.spread(max(int(_COARSE_SHARE * self.evaluations) - 1, 1))]
        table = self.scorer.table("Coarse search", candidates, {})
        means = table.mean(axis=0)
        best = candidates[int(means.argmin())]
        bounds = np.tile([0.0, 1.0], (len(self.space.axes), 1))
        refined = self._refine(best, means.min(), bounds, self.evaluations - len(candidates))
        return Found(refined, table[:, 0], cross_validate(table, groups))

    def alternate(self, rounds: int, step: float) -> Found:
        """Hold the last round's flows, move the options a limited step, and solve again."""
        best: Candidate = {}
        scores = []
        for _ in range(rounds):
            scores.append(self.scorer.table("", [best], best)[:, 0])
            bounds = np.clip(self.space.shares(best)[:, None] + [-step, step], 0, 1)
            best = self._refine(best, scores[-1].mean(), bounds, self.evaluations // rounds - 1)
        return Found(best, scores[0])

    def _refine(self, start: Candidate, score: float, bounds: Array, budget: int) -> Candidate:
        seen = {tuple(start.items()): score}

        def mean_score(shares: Array) -> float:
            candidate = self.space.candidate(shares)
            if (key := tuple(candidate.items())) not in seen:
                if len(seen) > budget:
                    raise _BudgetSpent
                seen[key] = self.scorer.table("", [candidate], start).mean()
                self.scorer.workers.progress("Refining", len(seen) - 1, budget)
            return seen[key]

        with suppress(_BudgetSpent):
            self.optimizer.search(mean_score, self.space.shares(start), bounds, max(budget, 1))
        return dict(min(seen, key=seen.__getitem__))


def cross_validate(table: Array, groups: Sequence[str]) -> Array | None:
    """Score each group's pairs under the column that is best for all the other groups."""
    names = np.array(groups)
    totals = table.sum(axis=0)
    if len(set(groups)) < 2:
        return None
    held_out = np.empty(len(table))
    for group in set(groups):
        own = names == group
        held_out[own] = table[own, (totals - table[own].sum(axis=0)).argmin()]
    return held_out
