"""The verdict, from the final alignment and without landmarks."""

from collections.abc import Iterator

from histowarp import numerics
from histowarp.plugin import (
    FlowReturn,
    Judge,
    Judgement,
    PartOfWhole,
    State,
    Verdict,
    component,
    option,
)
from histowarp_plugins._geometry import same_units

# These were chosen on the data of docs/performance.md.
_FEWEST_PATCHES = 24
_LEAST_OVERLAP, _HARDLY_OVERLAPS = 0.5, (0.35, 0.1)
_MOST_FOLDED = 0.002
_MOST_STRAIN = 0.4
_MOST_ELONGATION = 1.6
_LEAST_LEAD = 1.15
_CLEAR_LEAD, _CLEAR_RETURN = 1.6, 0.36
"""Unrelated tissue reaches neither this lead of a pose nor this share of returning flow."""
_SHAPE_LEAD = 4.0
"""From this lead the shapes alone are proof, for images that share no fine detail."""
_TRADE = 0.15
"""Fine patches in place make up for coarse ones, by at most this share."""
_FILLS_ITS_GAP = 0.9
_MORE_OF_A_PIECE = 0.1
"""A piece had more places to choose from than a whole section, so it must show more."""
_MOST_SCALE = 1.25
_IMPOSSIBLE_SCALE = 1.6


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
        from histowarp_plugins.judges._inspection import Inspection
        from histowarp_plugins.judges._uncertainty import uncertainty

        inspection = Inspection(state)
        figures, returned = inspection.figures, state.finding(FlowReturn)
        clear = figures["lead"] >= _CLEAR_LEAD or (
            returned is not None and returned.share >= _CLEAR_RETURN
        )
        fills = figures["overlap"] > _FILLS_ITS_GAP and figures["lead"] >= _LEAST_LEAD
        is_piece = state.finding(PartOfWhole) is not None
        verdict, reason = self._agreement(figures, clear or (fills and is_piece), is_piece)
        if verdict == Verdict.FAILED:
            reason = f"{reason}: {_advice(state, figures)}"
            return Judgement(verdict, (reason,), figures, matched=inspection.matched)
        doubts = list(_doubts(figures))
        doubts += _scale_doubts(state)
        if not clear:
            doubts.append("neither the pose nor the flow stood out from chance")
        if inspection.is_microarray:
            doubts.append(
                "a microarray was placed as one sheet, which any array of its layout would fit"
            )
        strays = tuple(inspection.strays())
        return Judgement(
            verdict, (reason,), figures, strays, inspection.matched, uncertainty(inspection)
        ).doubted(doubts)

    def _agreement(
        self, figures: dict[str, float], clear: bool, is_piece: bool
    ) -> tuple[Verdict, str]:
        coarse, fine = figures["coarse"], figures["fine"]
        if figures["overlap"] < _HARDLY_OVERLAPS[clear]:
            return Verdict.FAILED, "the two images' tissue hardly overlaps"
        if figures["patches"] < _FEWEST_PATCHES:
            return Verdict.DOUBTFUL, "there is too little texture to check the alignment"
        if coarse < self.failed / (2 if clear else 1):
            return Verdict.FAILED, f"only {coarse:.0%} of the tissue matches"
        found = f"{coarse:.0%} of the tissue matches where it was placed"
        if coarse + min(max(fine - self.detail, 0), _TRADE) < self.good:
            return Verdict.DOUBTFUL, f"only {found}"
        if fine >= self.detail + _MORE_OF_A_PIECE * is_piece:
            return Verdict.GOOD, f"{found}, and {fine:.0%} in fine detail"
        if figures["lead"] >= _SHAPE_LEAD:
            return Verdict.GOOD, f"{found}, in shape alone: the images share little fine detail"
        return Verdict.DOUBTFUL, f"{found}, but only {fine:.0%} in fine detail"


def _doubts(figures: dict[str, float]) -> Iterator[str]:
    if figures["folded"] > _MOST_FOLDED:
        yield f"the transform folds over {figures['folded']:.1%} of the tissue and shows it twice"
    if figures["strain"] > _MOST_STRAIN or figures["elongation"] > _MOST_ELONGATION:
        yield "the tissue is stretched more than sections are"
    if figures["overlap"] < _LEAST_OVERLAP:
        yield f"only {figures['overlap']:.0%} of the smaller piece of tissue lies on the other"
    if figures["lead"] < _LEAST_LEAD:
        yield "another rotation or mirroring fits almost as well; guide points would settle it"


def _scale_doubts(state: State) -> Iterator[str]:
    """Unlike the pose search, guides fit at any scale."""
    if state.fixed.guides is not None and same_units(state):
        scale = numerics.nearest_affine(state.transform, state.fixed.grid).scale
        if not 1 / _IMPOSSIBLE_SCALE < scale < _IMPOSSIBLE_SCALE:
            yield f"the moving tissue is {scale:.2g} times as wide, so check the pixel sizes"


def _advice(state: State, figures: dict[str, float]) -> str:
    """Name the causes that there is a sign of."""
    fixed, moving = state.fixed, state.moving
    sizes = (moving.tissue_area / fixed.tissue_area) ** 0.5
    unequal = same_units(state) and not 1 / _MOST_SCALE < sizes < _MOST_SCALE
    masks = (side.mask for side in (fixed, moving) if side.mask)
    on_rim = any(mask.on(mask.grid.with_shape((8, 8)))[::7, ::7].min() > 0.9 for mask in masks)
    guided = fixed.guides is not None
    seen = {
        f"the moving tissue is {sizes:.2g} times as wide, so check the pixel sizes": unequal
        and not state.finding(PartOfWhole),
        "a mask covers the frame's corners, so it may be inverted": on_rim,
        "check that the guide points are in one order": guided,
        "no pose stands out, so give guide points if this is the same tissue": not guided
        and figures["lead"] < _CLEAR_LEAD,
    }
    causes = [cause for cause, is_seen in seen.items() if is_seen]
    return (
        "; ".join(causes) or "the pose is clear, so the sections may lie too far apart in the block"
    )
