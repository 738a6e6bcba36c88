"""Finds the pieces of a torn or scattered section, and the pose of each."""

from histowarp.plugin import PoseLimits, Solver, State, component, option


@component("pieces")
class Pieces(Solver):
    """Searches for the tissue that the pose leaves unexplained, and splits it off if found.

    The stages that follow run on each piece. What one smooth transform explains is left whole.
    """

    mirror: bool = option(True, "Allow a piece to be mirrored against the others.")
    smallest: float = option(
        0.015, "The least share of the tissue that is searched for.", minimum=0.001, maximum=1
    )
    attempts: int = option(
        8, "How many searches may find nothing before it stops.", minimum=0, maximum=1000
    )

    def apply(self, state: State) -> State:
        if state.fixed.territory is not None or not (state.fixed.tissue and state.moving.tissue):
            return state
        from histowarp_plugins.solvers.pieces._search import Settings, split

        limits = state.finding(PoseLimits) or PoseLimits()
        return split(state, Settings(limits, self.mirror, self.smallest, self.attempts))
