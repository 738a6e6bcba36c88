"""Runs searches until one convinces, and chooses the pose and the two specimens."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from histowarp.plugin import IDENTITY, Affine, Array, PoseLimits, Side, State
from histowarp_plugins._geometry import linear_part, matcher_of, same_units
from histowarp_plugins._poses.fitting import Fit
from histowarp_plugins._poses.search import CLEAR, Search, allows, lead
from histowarp_plugins.solvers.pose_search._attempts import attempts, candidates_of

_PAST_TIES = 1
"""Searches are compared by their lead over this rank of rival, since a symmetric specimen, or one
in pieces, has several right poses."""
_SECOND_OPINIONS = 3
_UNSEARCHED = 0.6
"""The lead that a pose has for not being the best of many tries."""
_OVERVIEW = 256
_FAR_BETTER = 2.0
"""Tighter maps are taken if they raise the intersection over union by this factor."""


class Choice(NamedTuple):
    """`pose` maps the fixed world to the moving one. The sides are the candidates that matched."""

    pose: Affine
    lead: float
    evidence: float
    fixed: Side
    moving: Side


def best_pose(state: State, limits: PoseLimits, scale_range: float) -> Choice:
    searches: dict[Side, Search] = {}
    choices: dict[Side, Choice] = {}
    for attempt in attempts(state, scale_range):
        if attempt.template not in searches:
            searches[attempt.template] = Search(matcher_of(state), attempt.template, state.cache)
        search = searches[attempt.template]
        search.sweep(attempt.scene, attempt.scales, thorough=attempt.thorough, limits=limits)
        if finalists := search.finalists(limits):
            fit, scene = max(finalists, key=lambda found: found[0].credence)
            choice = _choice(fit, search.lead_of(fit, _PAST_TIES), attempt.specimen, scene)
            choices[attempt.template] = choice
            if choice.lead >= CLEAR and not _is_outdone(choice, choices.values()):
                return choice
    # Nothing convinced, so each image's whole specimen gets to weigh what the others found.
    found = sorted(choices.values(), key=lambda choice: -choice.lead)[:_SECOND_OPINIONS]
    poses = [(choice.pose, 0.0) for choice in found]
    poses += [(pose, _UNSEARCHED) for pose in _as_they_lie(state) if allows(limits, pose)]
    for own, other in (state.fixed, state.moving), (state.moving, state.fixed):
        for pose, bonus in poses if own in searches else ():
            fit = searches[own].fitted(pose if own is state.fixed else pose.inverse(), other)
            margin = searches[own].lead_of(fit, _PAST_TIES) + bonus
            found.append(_choice(fit, margin, own, other))
    unsearched = Choice(linear_part(state), 0.0, 0.0, state.fixed, state.moving)
    allowed = [choice for choice in found if allows(limits, choice.pose)]
    standing = (choice for choice in allowed if not _is_outdone(choice, allowed))
    return max(standing, key=lambda choice: choice.lead, default=unsearched)


def _is_outdone(choice: Choice, others: Iterable[Choice]) -> bool:
    """A search that misses the best pose may still find one that leads its own poor rivals."""
    return any(o.lead >= 1 and lead(o.evidence, choice.evidence) >= CLEAR for o in others)


def _choice(fit: Fit, margin: float, own: Side, other: Side) -> Choice:
    if own.frame == "fixed":
        return Choice(fit.pose, margin, fit.evidence, own, other)
    return Choice(fit.pose.inverse(), margin, fit.evidence, other, own)


def _as_they_lie(state: State) -> list[Affine]:
    """Return the frames laid on each other, as two scans of one slide lie."""
    fixed, moving = state.fixed.grid, state.moving.grid
    if same_units(state) or fixed.extent == moving.extent:
        return [linear_part(state)]
    scale = np.sqrt(np.prod(moving.extent) / np.prod(fixed.extent))
    return [linear_part(state), Affine.about(scale * np.eye(2), fixed.centre, moving.centre)]


def given_pose(state: State) -> Choice:
    """Return the candidates that match best under the pose that the user gave."""
    pose, pairs = linear_part(state), []
    for fixed in candidates_of(state.fixed):
        search = Search(matcher_of(state), fixed)
        for moving in candidates_of(state.moving):
            if moving.tissue_on(grid := search.levels(1)[0].grid, pose)[
                fixed.tissue_on(grid)
            ].any():
                pairs.append((search.fitted(pose, moving).evidence, fixed, moving))
    _, fixed, moving = max(pairs, key=lambda pair: pair[0], default=(0, state.fixed, state.moving))
    return Choice(pose, 0.0, 0.0, fixed, moving)


def tightened(choice: Choice, state: State) -> Choice:
    """Exchange the two candidates for tighter ones that agree far better under the pose."""
    grid = choice.fixed.grid.fitted(_OVERVIEW)

    def options(chosen: Side, side: Side, pose: Affine) -> list[tuple[Side, Array]]:
        sides = dict.fromkeys((chosen, *candidates_of(side)))
        maps = [(each, each.tissue_on(grid, pose)) for each in sides]
        return [(each, own) for each, own in maps if 2 * (own & maps[0][1]).sum() >= own.sum()]

    if max(len(state.fixed.candidates), len(state.moving.candidates)) < 2:
        return choice
    pairs = [
        ((own & other).sum() / ((own | other).sum() + 1), fixed, moving)
        for fixed, own in options(choice.fixed, state.fixed, IDENTITY)
        for moving, other in options(choice.moving, state.moving, choice.pose)
    ]
    overlap, fixed, moving = max(pairs, key=lambda pair: pair[0])
    is_better = overlap > _FAR_BETTER * pairs[0][0]
    return choice._replace(fixed=fixed, moving=moving) if is_better else choice
