"""How far a registration can be trusted."""

from enum import StrEnum


class Verdict(StrEnum):
    """Whether the tissue is in the right place. Each equals its text."""

    GOOD = "good"
    DOUBTFUL = "doubtful"
    FAILED = "failed"

    @property
    def severity(self) -> int:
        """0 for `good`, 1 for `doubtful` and 2 for `failed`."""
        return list(Verdict).index(self)
