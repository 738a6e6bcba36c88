"""Finds the section's rotation, mirroring, shift and scale."""

import attrs

from histowarp.plugin import GuidedPose, PoseLead, PoseLimits, Solver, State, component, option
from histowarp_plugins._geometry import same_units, shape_keeping, shared_centre


@component("pose-search")
class PoseSearch(Solver):
    """Tries every pose at a coarse scale, and refines the best few until one leads its rivals.

    The match also decides among each image's candidates for the specimen. Once guide points or
    `--start` have given the pose, that is all that it does.
    """

    mirror: bool = option(True, "Allow the section to be mirrored.")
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

    def apply(self, state: State) -> State:
        from histowarp_plugins.solvers.pose_search._attempts import candidates_of
        from histowarp_plugins.solvers.pose_search._choosing import best_pose, given_pose, tightened
        from histowarp_plugins.solvers.pose_search._learning import learned

        limits = PoseLimits(self.mirror, self.rotation)
        state = state.reporting(limits)
        if state.finding(GuidedPose):
            if max(len(state.fixed.candidates), len(state.moving.candidates)) < 2:
                return state
            found = given_pose(state)
            return attrs.evolve(state, fixed=found.fixed, moving=found.moving)
        pose, lead, _, fixed, moving = tightened(best_pose(state, limits, self.scale_range), state)
        if lead >= 1:
            fixed = learned(fixed, candidates_of(state.fixed), moving, pose)
            moving = learned(moving, candidates_of(state.moving), fixed, pose.inverse())
        else:
            fixed, moving = state.fixed, state.moving
        rigid = self.scale_range == 1 and same_units(state)
        transform = shape_keeping(pose, shared_centre(fixed, moving, pose), rigid)
        state = attrs.evolve(state, fixed=fixed, moving=moving, transform=transform)
        return state.reporting(PoseLead(pose, lead)).noting(pose_lead=lead, mirrored=pose.mirrored)
