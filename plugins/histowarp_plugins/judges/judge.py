"""The verdict, from the two images and the final transform, without landmarks."""

from collections.abc import Sequence

import numpy as np

from histowarp import numerics
from histowarp.plugin import Depth, GuidedPose, Judge, Judgement, State, Stray, Verdict, component

_MOST = 0.75
"""A piece with this share of the tissue must stand by itself, and not by the gap that it fills."""
_MUCH = 0.2
"""Two outlines differ if this share of the tissue has nothing to lie on."""
_MATCHES = "the tissue matches where it was placed, better than in any other pose"
_BEATEN = "another pose matches better"
_FILLS_A_GAP = "it fills a gap among the other pieces, but matches as well elsewhere"
_CHANCE = "it matches no better than it does in other poses"


@component("judge")
class RivalJudge(Judge):
    """Believes a placement that beats rival poses which were given the same freedom.

    It then maps where the tissue is in place, and measures how precisely. Sharing little fine
    detail widens the uncertainty, and is no doubt.
    """

    def assess(self, state: State) -> Judgement:
        from histowarp_plugins._guides import guided_radius
        from histowarp_plugins._outline_fit import OutlineFit, suggestions
        from histowarp_plugins._precision import Precision
        from histowarp_plugins._standing import standing
        from histowarp_plugins.judges._layout import rests_on_layout
        from histowarp_plugins.judges._strays import strays
        from histowarp_plugins.judges._wording import advice, distortions, remarks

        if (fit := state.finding(OutlineFit)) and not fit.confirmed:
            given = "outlines" if state.fixed.guides is None else "outlines and guides"
            reasons = f"it rests on the {given}: nothing inside them matches", *distortions(state)
            verdict = Verdict.of(believed=False, plausible=True)
            return Judgement(verdict, (*reasons, *remarks(state)), uncertainty=fit.radius)
        found, precision = standing(state), Precision(state)
        figures = {
            "lead": found.lead,
            "evidence": found.evidence,
            "rival": found.rival,
            "ties": found.lead_past_ties,
            "off": found.off,
        }
        guided = state.fixed.guides is not None
        if found.believed:
            support = None
        elif guided or (state.finding(GuidedPose) and not found.beaten):
            fits = _BEATEN if found.beaten else "the images cannot confirm it"
            support = f"it rests on the {'guides' if guided else 'starting pose'}: {fits}"
        elif found.tied:
            support = (
                "another rotation or mirroring fits almost as well; guide points would settle it"
            )
        elif _is_minor(state) and standing(state, within_territory=True).lead > 0:
            support = _FILLS_A_GAP
        else:
            reason = f"{_BEATEN if found.beaten else _CHANCE}: {advice(state)}"
            return Judgement(
                Verdict.of(believed=False),
                (reason, *suggestions(state)),
                figures,
                matched=precision.matched,
            )

        doubts = [support] if support else []
        lost = tuple(strays(state, precision)) if found.believed else ()
        if found.believed and not guided and found.narrow and not _outlines_agree(state, lost):
            doubts.append("it matches only a little better than it does in other poses")
        if is_off := found.believed and found.stopped_short:
            doubts.append(f"the tissue matches better about {found.off:.0%} of its width away")
        if by_layout := found.believed and not guided and rests_on_layout(state):
            doubts.append("only the layout of its round pieces matches, as any like it would")
        doubts += distortions(state)
        radius = _finest(state, precision.radius)
        if found.tied and not guided:
            radius = _anywhere(state, radius)
        elif not found.believed:
            radius = guided_radius(state, radius)
        said = [_MATCHES] * (found.believed and not (is_off or by_layout))
        return Judgement(
            Verdict.of(believed=found.believed, plausible=True, doubts=doubts),
            (*doubts, *said, *remarks(state), *suggestions(state)),
            figures,
            lost,
            precision.matched,
            radius,
            needs_others=support == _FILLS_A_GAP,
        )


def _outlines_agree(state: State, strays: Sequence[Stray]) -> bool:
    """Such outlines back up a narrow lead. Tissue that fills its frame has none."""
    from histowarp_plugins._geometry import is_cut_by_frame

    if not any(side.tissue and not is_cut_by_frame(side) for side in (state.fixed, state.moving)):
        return False
    lone = (stray for stray in strays if stray.alone and not stray.beyond_edge)
    return sum(s.area / getattr(state, s.frame).tissue_area for s in lone) < _MUCH


def _is_minor(state: State) -> bool:
    sides = state.fixed, state.moving
    return any(side.whole and side.tissue_area < _MOST * side.whole.tissue_area for side in sides)


def _anywhere(state: State, radius: "numerics.Scan") -> "numerics.Scan":
    """A pose that ties may put a point anywhere on the specimen."""
    span = np.hypot(*np.ptp((state.fixed.whole or state.fixed).tissue_points, axis=0))
    return numerics.Scan.of(np.full(radius.grid.shape, span, np.float32), radius.grid)


def _finest(state: State, radius: "numerics.Scan") -> "numerics.Scan":
    """Take a finer level's radius wherever it is the smaller."""
    depth = state.finding(Depth)
    if depth is None or depth.uncertainty is None:
        return radius
    finer = depth.uncertainty
    coarse = radius.on(finer.grid, fill=radius.on(radius.grid).max())
    return numerics.Scan.of(np.minimum(coarse, finer.on(finer.grid))[..., 0], finer.grid)
