"""The verdict, from the final alignment and without landmarks."""

from collections.abc import Iterator

from histowarp.plugin import FlowReturn, Judge, Judgement, State, Verdict, component, option

_FEWEST_PATCHES = 24
_LEAST_OVERLAP = 0.5
_MOST_FOLDED = 0.002
_MOST_STRAIN = 0.4
_MOST_ELONGATION = 1.6
_LEAST_POSE_LEAD = 1.15
_CLEAR_LEAD, _CLEAR_RETURN = 1.6, 0.36
"""Unrelated tissue reaches neither this lead of a pose nor this share of returning flow."""


@component("judge")
class PatchJudge(Judge):
    """Searches afresh for patches of tissue, and counts those that are found where they were put.

    It looks at two scales: stains of one section share fine detail, and distant sections shapes.
    """

    good: float = option(
        0.75, "The share of coarse patches that `good` needs.", minimum=0, maximum=1
    )
    detail: float = option(
        0.45, "The share of fine patches that `good` needs.", minimum=0, maximum=1
    )
    failed: float = option(
        0.6,
        "Below this share of coarse patches it has `failed`. The share is halved if the pose beat "
        "its rivals by 1.6 times, or over a third of the first flow returned.",
        minimum=0,
        maximum=1,
    )

    def assess(self, state: State) -> Judgement:
        from histowarp_plugins.judges._inspection import inspect, pose_lead

        figures = inspect(state)
        lead, returned = pose_lead(state), state.finding(FlowReturn)
        clear = lead >= _CLEAR_LEAD or (returned is not None and returned.share >= _CLEAR_RETURN)
        verdict, reason = self._agreement(figures, clear)
        if verdict == Verdict.FAILED:
            return Judgement(verdict, (f"{reason}: {_advice(state)}",), figures)
        doubts = list(_doubts(figures))
        if lead < _LEAST_POSE_LEAD:
            doubts.append(
                "another rotation or mirroring fits almost as well; guide points would settle it"
            )
        if not clear:
            doubts.append("neither the pose nor the flow stood out from chance")
        return Judgement(verdict, (reason,), figures).doubted(doubts)

    def _agreement(self, figures: dict[str, float], clear: bool) -> tuple[Verdict, str]:
        coarse, fine = figures["coarse"], figures["fine"]
        if figures["overlap"] < (0.1 if clear else 0.35):
            return Verdict.FAILED, "the two images' tissue hardly overlaps"
        if figures["patches"] < _FEWEST_PATCHES:
            return Verdict.DOUBTFUL, "there is too little texture to check the alignment"
        if coarse < self.failed / (2 if clear else 1):
            return Verdict.FAILED, f"only {coarse:.0%} of the tissue matches"
        found = f"{coarse:.0%} of the tissue matches where it was placed"
        if coarse < self.good:
            return Verdict.DOUBTFUL, f"only {found}"
        if fine < self.detail:
            return Verdict.DOUBTFUL, f"{found}, but only {fine:.0%} in fine detail"
        return Verdict.GOOD, f"{found}, and {fine:.0%} in fine detail"


def _doubts(figures: dict[str, float]) -> Iterator[str]:
    if figures["folded"] > _MOST_FOLDED:
        yield f"the transform folds over {figures['folded']:.1%} of the tissue and shows it twice"
    if figures["strain"] > _MOST_STRAIN or figures["elongation"] > _MOST_ELONGATION:
        yield "the tissue is stretched more than sections are"
    if figures["overlap"] < _LEAST_OVERLAP:
        yield f"only {figures['overlap']:.0%} of the smaller piece of tissue lies on the other"


def _advice(state: State) -> str:
    """Name what the user gave that could be wrong."""
    sides = (state.fixed, state.moving)
    guided = state.fixed.guides is not None
    suspects = {
        "the guide points may be in another order": guided,
        "a pixel size may be wrong": all(side.grid.calibrated for side in sides),
        "a mask may be inverted": any(side.mask or side.exclude for side in sides),
        "the pose may be wrong and need guide points": not guided,
    }
    causes = [cause for cause, possible in suspects.items() if possible]
    return ", or ".join(["the images may show different tissue", *causes])
