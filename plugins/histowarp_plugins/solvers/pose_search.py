"""Finds the section's rotation, mirroring, shift and scale."""

import attrs

from histowarp.plugin import GuidedPose, PoseLead, PoseLimits, Solver, State, component, option
from histowarp_plugins._geometry import same_units, shape_keeping


@component("pose-search")
class PoseSearch(Solver):
    """Tries every pose at a coarse scale, then checks the best few at finer ones.

    It does nothing once guide points or `--start` have given the pose.
    """

    mirror: bool = option(True, "Allow the section to be mirrored.")
    mirror_lead: float = option(
        1.08, "How many times better a mirrored pose must match to be chosen.", minimum=1
    )
    rotation: float = option(
        180.0,
        "The most that the section may be turned either way, in degrees.",
        minimum=0,
        maximum=180,
    )
    scale_range: float = option(
        1.28,
        "The most that the tissue may have grown or shrunk, as a factor, if pixel sizes are known.",
        minimum=1,
        maximum=4,
    )
    candidates: int = option(
        4,
        "Poses checked at first; wider searches check three times as many.",
        minimum=1,
        maximum=64,
    )
    convincing: float = option(
        0.16,
        "A match below this starts a wider, slower search. Half is enough for a clear leader.",
        minimum=0,
        maximum=1,
    )

    def apply(self, state: State) -> State:
        if state.finding(GuidedPose):
            return state
        state = state.reporting(PoseLimits(self.mirror, self.rotation))
        from histowarp_plugins._poses.search import Settings, find_pose

        settings = Settings(*(getattr(self, name) for name in Settings._fields))
        pose, lead = find_pose(settings, state)
        rigid = self.scale_range == 1 and same_units(state)
        transform = shape_keeping(pose.to_moving, pose.anchors.mean(axis=0), rigid)
        found = attrs.evolve(state, transform=transform).reporting(PoseLead(pose.to_moving, lead))
        return found.noting(pose_match=pose.score, pose_lead=lead, mirrored=pose.transform.mirrored)
