"""How far a registration can be trusted."""

from collections.abc import Sequence
from enum import StrEnum

import attrs


class Verdict(StrEnum):
    """Whether the tissue is in the right place. Each equals its text."""

    GOOD = "good"
    DOUBTFUL = "doubtful"
    FAILED = "failed"

    @property
    def severity(self) -> int:
        """0 for `good`, 1 for `doubtful` and 2 for `failed`."""
        return list(Verdict).index(self)


@attrs.frozen
class Judgement:
    """A verdict, its reasons in plain words, and the figures that it rests on."""

    verdict: Verdict = attrs.field(converter=Verdict)
    reasons: tuple[str, ...]
    figures: dict[str, float] = attrs.field(factory=dict)

    def doubted(self, doubts: Sequence[str]) -> "Judgement":
        """Return this with more reasons. If there are any, `good` becomes `doubtful`."""
        if doubts and self.verdict == Verdict.GOOD:
            return Judgement(Verdict.DOUBTFUL, (*doubts, *self.reasons), self.figures)
        return attrs.evolve(self, reasons=(*self.reasons, *doubts))
