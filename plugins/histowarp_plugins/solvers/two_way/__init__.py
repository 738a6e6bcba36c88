"""Turns any dense solver's raw flow into a smooth field that cannot fold.

The flow is solved in both directions. `_agreement` weighs each vector by a forward-backward
consistency check, and `_filling` smooths the weighted vectors by normalised convolution. Sections
have folds, tears and tissue that only one of them shows. A flow there is arbitrary, so it seldom
returns, and the tissue around decides instead.
"""

import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, DenseSolver, Flow, Image, component, option

_NODE_STEP = 2
"""The result is smooth, so its nodes lie at least this many pixels apart."""


@component("two-way")
class TwoWay(DenseSolver):
    """Solves in both directions, keeps the vectors that return, and fills in between them.

    A tear becomes a steep stretch, so no tissue is shown twice. It also gives a confidence map.
    """

    solver: DenseSolver = option("siftflow", "The solver that is run in both directions.")
    tolerance: float = option(
        1.5, "How near its start a vector must return, in pixels.", minimum=0.01, maximum=100
    )
    smoothing: float = option(
        4.0, "Sigma of the finest smoothing, in pixels.", minimum=0.5, maximum=100
    )

    def energy(self, fixed: Image, moving: Image, flow: Flow) -> float:
        return self.solver.energy(fixed, moving, flow)

    def solve(self, fixed: Image, moving: Image) -> Flow:
        from histowarp_plugins.solvers.two_way._agreement import agreed_sums, texture
        from histowarp_plugins.solvers.two_way._filling import filled

        def one_way(pair: tuple[Image, Image]) -> tuple[Flow, Array]:
            return self.solver.flow(*pair), texture(pair[0])

        (forward, own), (backward, other) = numerics.parallel_map(
            one_way, [(fixed, moving), (moving, fixed)]
        )
        step = forward.step * -(-_NODE_STEP // forward.step)
        sums = agreed_sums(forward, backward, (own, other), step, self.tolerance)
        vectors, support = filled(sums, self.smoothing / step)
        return Flow(numerics.unfold(vectors / step) * step, np.clip(support, 0, 1), step)
