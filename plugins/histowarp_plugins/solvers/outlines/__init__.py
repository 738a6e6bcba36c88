"""Registration for images that share little but the specimen's outline."""

import attrs

from histowarp.plugin import Doubt, GuidedPose, Solver, State, component, option


@component("outline-fit")
class FitOutlines(Solver):
    """Makes the outlines of the two masks meet, with any guides, and bends the inside smoothly.

    Guides or a start give the pose. Without them, the outlines are tried in every pose. Run
    again after other solvers, it takes back what they did, unless the images match inside.
    """

    mirror: bool = option(True, "Allow the section to be mirrored.")

    def apply(self, state: State) -> State:
        from histowarp_plugins._outline_fit import OutlineFit, inside_matches
        from histowarp_plugins.solvers.outlines._poses import best_bends, radius_of

        if earlier := state.finding(OutlineFit):
            if earlier.confirmed:
                return state
            # A flow bends any two images until they seem to match.
            return attrs.evolve(state, transform=earlier.transform, confidence=None)
        bends = best_bends(state, self.mirror)
        for bend in bends:
            placed = attrs.evolve(state, transform=bend.transform)
            if inside_matches(placed):
                fit = OutlineFit(bend.transform, radius_of([bend]), confirmed=True)
                return placed.reporting(fit).reporting(GuidedPose())
        fit = OutlineFit(bends[0].transform, radius_of(bends), confirmed=False)
        placed = attrs.evolve(state, transform=fit.transform).reporting(fit).reporting(GuidedPose())
        if len(bends) == 1:
            return placed
        return placed.reporting(
            Doubt("the outlines fit as well turned or mirrored; guide points would settle it")
        )
