"""How far a registration can be trusted."""

from enum import StrEnum

import attrs


class Verdict(StrEnum):
    GOOD = "good"
    DOUBTFUL = "doubtful"
    FAILED = "failed"

    @property
    def severity(self) -> int:
        return list(Verdict).index(self)


@attrs.frozen
class Judgement:
    """A verdict, its reasons in plain words, and the figures that it rests on."""

    verdict: Verdict = attrs.field(converter=Verdict)
    reasons: tuple[str, ...]
    figures: dict[str, float] = attrs.field(factory=dict)
