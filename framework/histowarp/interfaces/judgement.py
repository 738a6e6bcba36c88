"""What a judge says of one piece."""

from collections.abc import Sequence

import attrs

from histowarp import numerics
from histowarp.values.frames import Frame
from histowarp.values.verdict import Verdict


@attrs.frozen
class Stray:
    """A coherent region of one image's tissue that is not placed. It is in that image's world.

    With `alone`, the other image has no tissue there; otherwise it has, and the two do not match.
    With `beyond_edge` too, the other image does not reach that far.
    """

    frame: Frame
    area: float
    centre: tuple[float, float]
    alone: bool
    beyond_edge: bool = False


@attrs.frozen
class Judgement:
    """A verdict, its reasons in plain words, and the figures that it rests on.

    The core sums up the `strays` of all pieces, and lowers the verdict if they are too large. The
    maps are in the fixed world. `matched` runs from 0 to 1, and is what reports draw. `uncertainty`
    is a radius in that world's units, which holds the true place nine times in ten. A piece that
    `needs_others` has failed unless another one stands by itself.
    """

    verdict: Verdict = attrs.field(converter=Verdict)
    reasons: tuple[str, ...]
    figures: dict[str, float] = attrs.field(factory=dict)
    strays: tuple[Stray, ...] = ()
    matched: "numerics.Scan | None" = attrs.field(default=None, repr=False)
    uncertainty: "numerics.Scan | None" = attrs.field(default=None, repr=False)
    needs_others: bool = attrs.field(default=False, kw_only=True, repr=False)

    def doubted(self, doubts: Sequence[str]) -> "Judgement":
        """Return this with more reasons. If there are any, `good` becomes `doubtful`."""
        if doubts and self.verdict == Verdict.GOOD:
            verdict = Verdict.of(believed=True, doubts=doubts)
            return attrs.evolve(self, verdict=verdict, reasons=(*doubts, *self.reasons))
        return attrs.evolve(self, reasons=(*self.reasons, *doubts))
