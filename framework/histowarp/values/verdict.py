"""How far a registration can be trusted."""

from collections.abc import Collection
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

    @classmethod
    def of(
        cls, *, believed: bool, plausible: bool = False, doubts: Collection[str] = ()
    ) -> "Verdict":
        """Decide the verdict of a pair, a piece, a stack's section or a located one.

        A placement is `believed` if it beats its rivals. One that does not is still `plausible`
        if a rival only ties with it, or if it follows what the user said. `doubts` name what
        else is amiss, such as a part that is not placed.
        """
        if believed:
            return cls.DOUBTFUL if doubts else cls.GOOD
        return cls.DOUBTFUL if plausible else cls.FAILED
