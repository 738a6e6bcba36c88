"""Tests a finished placement against rival poses, whoever made it.

The placement's own pose is refined and scored as its close rivals are, so that bends which a
solver was free to choose cannot speak for it.
"""

from collections.abc import Iterator

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Affine, GuidedPose, PoseLimits, Side, State, Transform
from histowarp_plugins._geometry import matcher_of
from histowarp_plugins._poses.fitting import Fit
from histowarp_plugins._poses.search import (
    CLEAR,
    USUAL_RIVAL,
    USUAL_SCALES,
    Search,
    about,
    allows,
    expected_scale,
    is_smaller,
    lead,
)

_PAST_TIES = 2
"""A symmetric specimen ties with up to so many rivals. The next one shows what chance gives."""
_NEIGHBOURHOOD = 2.5
"""A piece's rivals are looked for within so many of its widths."""
_NEARLY_ALL = 0.9
"""A piece with this share of both specimens is tested as the whole is."""
_SURE = 1.25
"""Unrelated pairs now and then get a lead between 1 and this."""
_NEAR = 0.03
"""Of the tissue's width. A transform that lies further from its refined pose has stopped short."""
_OFF = 0.1
"""A transform is not at the pose that was scored if it is this share of the tissue's width off."""


@attrs.frozen
class Standing:
    """The evidence for a placement and for its best rival. Leads are in units of chance.

    `off` is how far the transform lies from its own refined pose, as a share of the tissue's width.
    """

    evidence: float
    rival: float
    lead_past_ties: float
    off: float = 0.0

    @property
    def lead(self) -> float:
        return lead(self.evidence, self.rival)

    @property
    def believed(self) -> bool:
        """A bare lead is chance unless the solvers, too, settled where it was found."""
        return self.lead >= 1 and not (self.lead < _SURE and self.stopped_short)

    @property
    def narrow(self) -> bool:
        return self.lead < CLEAR

    @property
    def stopped_short(self) -> bool:
        return self.off > _NEAR

    @property
    def tied(self) -> bool:
        """Whether the tissue matches, but as well in another pose."""
        return not (self.believed or self.beaten) and self.lead_past_ties >= CLEAR

    @property
    def beaten(self) -> bool:
        return self.lead <= -1


def standing(state: State, *, within_territory: bool = False) -> Standing:
    """Rivals may lie anywhere in the other image or, for a piece, only within its territory."""
    if not within_territory and all(map(_is_nearly_whole, (state.fixed, state.moving))):
        # The pose's own search then serves again.
        state = attrs.evolve(state, fixed=_whole(state.fixed), moving=_whole(state.moving))
    found = []
    for search, scene, transform, thorough in _searches(state):
        pose = numerics.fit_affine(search.anchors, transform(search.anchors))
        if pose.scale == 0:
            return Standing(0.0, 0.0, 0.0)
        anywhere = scene if within_territory else _whole(scene)
        if scene.whole:
            reach = _NEIGHBOURHOOD * search.width * pose.scale
            middle, corners = pose(search.anchors).mean(axis=0), anywhere.tissue_points
            box = np.clip([middle - reach, middle + reach], corners.min(0), corners.max(0))
            search.sweep(anywhere, about(pose.scale, 1), thorough=thorough, box=box)
        else:
            expected = expected_scale(search.template, anywhere)
            is_usual = abs(np.log(pose.scale / expected)) < np.log(USUAL_SCALES) * 2 / 3
            search.sweep(anywhere, about(expected if is_usual else pose.scale), thorough=thorough)
        own = search.fitted(pose, anywhere)
        gaps = np.hypot(*(own.bent(search.anchors) - transform(search.anchors)).T)
        if (off := float(np.median(gaps)) / (search.width * pose.scale)) > _OFF:
            own = Fit(pose)
        found.append(attrs.evolve(_against(own, search, scene, state), off=off))
        # A quick search may find only poor rivals, so it settles nothing with little evidence.
        clear = min(found[-1].lead, np.inf if thorough else lead(own.evidence, USUAL_RIVAL))
        if clear >= CLEAR or found[-1].lead <= -CLEAR:
            return found[-1]
    # A weak lead is noisy, so the thorough views from both images have an equal say.
    return Standing(*np.mean([attrs.astuple(view) for view in found[1:]], axis=0).tolist())


def _whole(side: Side) -> Side:
    return side.whole or side


def _is_nearly_whole(side: Side) -> bool:
    return side.tissue_area > _NEARLY_ALL * _whole(side).tissue_area


def _searches(state: State) -> Iterator[tuple[Search, Side, Transform, bool]]:
    """The smaller specimen is the better template, since all of it may lie in the other."""
    scale = numerics.nearest_affine(state.transform, state.grid).scale
    # No other piece asks for a piece's searches, and hundreds of them would fill the memory.
    matcher, cache = matcher_of(state), {} if state.fixed.territory else state.cache
    ways = [
        (Search(matcher, state.moving, cache), state.fixed, state.transform.inverse()),
        (Search(matcher, state.fixed, cache), state.moving, state.transform),
    ]
    if is_smaller(state.fixed, state.moving, scale):
        ways.reverse()
    yield *ways[0], False
    for way in ways:
        yield *way, True


def _against(own: Fit, search: Search, scene: Side, state: State) -> Standing:
    rivals = search.rivals(own)
    if rivals and 0 < lead(own.evidence, rivals[0].evidence) < 2 * CLEAR:
        # The placement had been refined before it came here, so its rivals get a second go too.
        again = [search.fitted(rival.pose, _whole(scene)) for rival in rivals[:_PAST_TIES]]
        rivals[: len(again)] = (
            new if new.evidence > old.evidence and search.differ(new.pose, own.pose) else old
            for old, new in zip(rivals, again, strict=False)
        )
        rivals.sort(key=lambda rival: -rival.evidence)
    # A tie that the user has settled, or that another piece has taken, is no doubt.
    ties = [
        rival
        for rival in rivals[:_PAST_TIES]
        if _is_ruled_out(rival.pose, own, search, scene, state)
    ]
    ties = [rival for rival in ties if abs(lead(own.evidence, rival.evidence)) < CLEAR]
    others = [rival for rival in rivals if rival not in ties]
    past_ties = lead(own.evidence, rivals[: _PAST_TIES + 1][-1].evidence if rivals else USUAL_RIVAL)
    if ties and past_ties >= CLEAR:
        rivals = others
    usual = scene.whole is None and not own.pose.mirrored
    best = max((r.credence if usual else r.evidence for r in rivals), default=USUAL_RIVAL)
    return Standing(own.evidence, best, past_ties)


def _is_ruled_out(rival: Affine, own: Fit, search: Search, scene: Side, state: State) -> bool:
    if state.finding(GuidedPose) or not allows(state.finding(PoseLimits) or PoseLimits(), rival):
        return True
    if scene.territory is None:
        return False
    grid = search.levels(1)[0].grid
    return bool(scene.territory.covers(grid, rival)[search.template.tissue_on(grid)].mean() < 0.5)
