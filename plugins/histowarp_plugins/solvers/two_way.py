"""Turns any dense solver's raw flow into a smooth field that cannot fold."""

import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, DenseSolver, Flow, Grid, Image, State, component, option

_NODE_STEP = 2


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

    def apply(self, state: State) -> State:
        """Tell the judge how much returned in the first pass. Later ones start from its fit."""
        state = super().apply(state)
        if "returned" in state.evidence or state.confidence is None:
            return state
        grid = state.grid.fitted(96)
        both = state.fixed.tissue_on(grid) & state.moving.tissue_on(grid, state.transform)
        return state.noting(
            returned=float(state.confidence.on(grid)[both].sum() / max(both.sum(), 1))
        )

    def energy(self, fixed: Image, moving: Image, flow: Flow) -> float:
        return self.solver.energy(fixed, moving, flow)

    def solve(self, fixed: Image, moving: Image) -> Flow:
        def one_way(pair: tuple[Image, Image]) -> tuple[Flow, Array]:
            return self.solver.flow(*pair), _texture(pair[0])

        (forward, own), (backward, other) = numerics.parallel_map(
            one_way, [(fixed, moving), (moving, fixed)]
        )
        pixels = Grid(fixed.grid.shape)
        step = forward.step * -(-_NODE_STEP // forward.step)
        nodes, thinning = pixels.every(step), step // forward.step
        vectors = forward.vectors[::thinning, ::thinning].astype(np.float32)
        arrivals = nodes.points() + vectors.reshape(-1, 2)
        returns = (backward.field(pixels)(arrivals) - arrivals).astype("f4").reshape(vectors.shape)
        x, y = np.rint(arrivals).astype(int).T
        there = other.take(y * other.shape[1] + x, mode="clip")
        there *= (x >= 0) & (x < other.shape[1]) & (y >= 0) & (y < other.shape[0])
        texture = np.minimum(own[::step, ::step], there.reshape(nodes.shape))
        miss = (vectors + returns) ** 2
        weights = texture / (1 + ((miss[..., 0] + miss[..., 1]) / self.tolerance**2) ** 2) ** 2
        filled = _fill((vectors - returns) / 2, weights, self.smoothing / step)
        confidence = numerics.gaussian(weights, self.smoothing / step)
        return Flow(numerics.unfold(filled / step) * step, np.clip(confidence, 0, 1), step)


def _texture(image: Image) -> Array:
    """Return 0 where there is nothing to match, and nearly 1 on typical tissue."""
    from histowarp_plugins._gradients import gradients

    along_x, along_y = image.derive(gradients)
    energy = numerics.gaussian(np.sqrt(along_x * along_x + along_y * along_y), 2.0)
    roots = np.sqrt(energy[::4, ::4])
    typical = float((roots**3).sum() / (roots.sum() + 1e-9))
    energy *= energy
    return np.asarray(energy / (energy + (0.25 * typical) ** 2 + 1e-12) * image.valid)


def _fill(vectors: Array, weights: Array, sigma: float) -> Array:
    """Normalised convolution; where support is thin, a coarser scale's estimate takes over."""
    sums = [np.dstack([vectors * weights[..., None], weights])]
    while max(sums[-1].shape[:2]) > 8 * sigma:
        sums.append(numerics.block_mean(sums[-1], 2))
    estimate = np.zeros((*sums[-1].shape[:2], 2), np.float32)
    for level in reversed(sums):
        grid = Grid(level.shape[:2])
        if estimate.shape[:2] != grid.shape:
            estimate = numerics.Scan.of(estimate, grid.reduced(2)).on(grid)
        smooth = numerics.gaussian(level, sigma)
        prior = np.float32(0.01 if level is sums[-1] else 0.08)
        estimate = (smooth[..., :2] + prior * estimate) / (smooth[..., 2:] + prior)
    return estimate
