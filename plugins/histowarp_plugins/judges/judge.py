"""The verdict, from the final alignment and without landmarks."""

from histowarp.plugin import Judge, Judgement, State, Verdict, component, option

_FEWEST_PATCHES = 24
_MOST_FOLDED = 0.002
_MOST_STRAIN = 0.35
_MOST_ELONGATION = 1.6
_LEAST_POSE_LEAD = 1.15
_CLEAR_POSE_LEAD = 2.2
_CLEAR_CONFIDENCE = 0.22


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
        "Below this share of coarse patches it has `failed`; below half of it, if the pose or the flow was clear.",
        minimum=0,
        maximum=1,
    )

    def assess(self, state: State) -> Judgement:
        from histowarp_plugins.judges._inspection import inspect

        figures, lead = inspect(state), state.evidence.get("pose_lead")
        doubts = {
            f"the transform folds over {figures['folded']:.1%} of the tissue, so some of it is shown twice": figures[
                "folded"
            ]
            > _MOST_FOLDED,
            "the tissue is stretched more than sections are": figures["strain"] > _MOST_STRAIN
            or figures["elongation"] > _MOST_ELONGATION,
            "another rotation or mirroring fits almost as well; guide points would settle it": lead
            is not None
            and lead < _LEAST_POSE_LEAD,
        }
        clear = (lead or 0) >= _CLEAR_POSE_LEAD or figures["confidence"] >= _CLEAR_CONFIDENCE
        findings = [self._agreement(figures, clear)]
        findings += [(Verdict.DOUBTFUL, reason) for reason, holds in doubts.items() if holds]
        findings.sort(key=lambda finding: -finding[0].severity)
        return Judgement(findings[0][0], tuple(reason for _, reason in findings), figures)

    def _agreement(self, figures: dict[str, float], clear: bool) -> tuple[Verdict, str]:
        coarse, fine = figures["coarse"], figures["fine"]
        if figures["overlap"] < 0.1:
            return Verdict.FAILED, "the two images' tissue hardly overlaps"
        if figures["patches"] < _FEWEST_PATCHES:
            return Verdict.DOUBTFUL, "there is too little texture to check the alignment"
        if coarse < self.failed / (2 if clear else 1):
            return Verdict.FAILED, (
                f"only {coarse:.0%} of the tissue matches: the images may show different tissue, "
                "or the pose is wrong and needs guide points"
            )
        found = f"{coarse:.0%} of the tissue matches where it was placed"
        if coarse < self.good:
            return Verdict.DOUBTFUL, f"only {found}"
        if fine < self.detail:
            return Verdict.DOUBTFUL, f"{found}, but only {fine:.0%} in fine detail"
        return Verdict.GOOD, f"{found}, and {fine:.0%} in fine detail"
