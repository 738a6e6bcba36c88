"""Takes the user's start as the result."""

from histowarp.plugin import GuidedPose, InputError, Preprocessor, State, component
from histowarp_plugins.solvers.pose_search import PoseSearch


@component("keep-start")
class KeepStart(Preprocessor):
    """Requires `--start`, and lets it decide among each image's candidates for the specimen."""

    def apply(self, state: State) -> State:
        if state.finding(GuidedPose) is None:
            raise InputError("this pipeline keeps a transform that you give: add --start FILE")
        return PoseSearch().apply(state)
