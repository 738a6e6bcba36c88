"""The paper's baseline, section 2.3: registration by the tissue's outline alone.

Elliptic Fourier descriptors give starting poses, iterated closest points (ICP) refine them, and a
spline bends one outline onto the other. It needs no shared texture, and so can correct none.
"""

import attrs

from histowarp.plugin import Solver, State, TransformModel, component, option

_POINTS_HELP = "Points along each outline."


@component("fourier-icp")
class FourierIcp(Solver):
    """Aligns the outlines by elliptic Fourier descriptors, then by iterated closest points."""

    transform: TransformModel = option("similarity", "The family that the closest points fit.")
    harmonics: int = option(8, "Harmonics that describe an outline.", minimum=2, maximum=64)
    mirror: bool = option(True, "Allow the section to be mirrored.")
    points: int = option(256, _POINTS_HELP, minimum=129, maximum=4096)
    rounds: int = option(40, "Rounds of closest points.", minimum=0, maximum=1000)

    def apply(self, state: State) -> State:
        from histowarp_plugins.solvers.edges._matching import align_outlines

        found = align_outlines(
            state, self.transform, self.harmonics, self.mirror, self.points, self.rounds
        )
        return attrs.evolve(state, transform=found)


@component("edge-tps")
class EdgeTps(Solver):
    """Bends the image so that the outlines meet. It knows nothing of what lies inside them."""

    transform: TransformModel = option(
        {"use": "thin-plate-spline", "stiffness": 0.001}, "The family that is fitted."
    )
    points: int = option(128, _POINTS_HELP, minimum=8, maximum=2000)
    rounds: int = option(3, "How often the points are matched again.", minimum=1, maximum=50)

    def apply(self, state: State) -> State:
        from histowarp_plugins.solvers.edges._matching import bend_outlines

        return state.refined(bend_outlines(state, self.transform, self.points, self.rounds))
