"""The verdict, from the final alignment and without landmarks."""

from histowarp.plugin import Judge, Judgement, State, Verdict, component, option

_FEWEST_PATCHES = 24
_MOST_FOLDED = 0.002
_MOST_STRAIN = 0.35
_LEAST_POSE_LEAD = 1.15


@component("judge")
class PatchJudge(Judge):
    """Searches afresh for patches of tissue, and counts those that are found where they were put."""

    good: float = option(0.6, "The share of patches that `good` needs.", minimum=0, maximum=1)
    failed: float = option(0.35, "Below this share, it has `failed`.", minimum=0, maximum=1)

    def assess(self, state: State) -> Judgement:
        from histowarp_plugins.judges._inspection import inspect

        figures = inspect(state)
        findings = [self._agreement(figures)]
        if figures["folded"] > _MOST_FOLDED:
            folded = f"the transform folds over {figures['folded']:.1%} of the tissue"
            findings.append((Verdict.DOUBTFUL, f"{folded}, so some of it is shown twice"))
        if figures["strain"] > _MOST_STRAIN:
            findings.append((Verdict.DOUBTFUL, "the tissue is stretched more than sections are"))
        if state.evidence.get("pose_lead", 10) < _LEAST_POSE_LEAD:
            rival = (
                "another rotation or mirroring fits almost as well; guide points would settle it"
            )
            findings.append((Verdict.DOUBTFUL, rival))
        verdict = max((verdict for verdict, _ in findings), key=lambda verdict: verdict.severity)
        findings.sort(key=lambda finding: -finding[0].severity)
        return Judgement(verdict, tuple(reason for _, reason in findings), figures)

    def _agreement(self, figures: dict[str, float]) -> tuple[Verdict, str]:
        share = figures["agreement"]
        if figures["overlap"] < 0.1:
            return Verdict.FAILED, "the two images' tissue hardly overlaps"
        if figures["patches"] < _FEWEST_PATCHES:
            return Verdict.DOUBTFUL, "there is too little texture to check the alignment"
        if share < self.failed:
            return Verdict.FAILED, (
                f"only {share:.0%} of the tissue matches: the images may show different tissue, "
                "or the pose is wrong and needs guide points"
            )
        if share < self.good:
            return Verdict.DOUBTFUL, f"only {share:.0%} of the tissue matches where it was placed"
        return Verdict.GOOD, f"{share:.0%} of the tissue matches where it was placed"
