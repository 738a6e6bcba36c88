"""Takes out the bends that the images give no reason for."""

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import (
    Affine,
    Array,
    FlowReturn,
    Grid,
    Relaxed,
    Solver,
    State,
    component,
    option,
)
from histowarp_plugins._geometry import coarser_pixel

_NODE_STEP = 4
_FINER, _LEAST_FINER = 3.0, 2.5
"""Bends are tested this many times finer than the flow, if both images allow the second."""
_CONFIRMED = 0.35
"""From this significance, finer detail confirms a place's bend in full."""
_STRONGEST, _LEAST_CORRELATION = 4.0, 0.03
"""An edge counts for at most so many usual ones, and for a little where its polarity differs."""
_RETURNS = 0.18, 0.36
"""Between these shares of a returning flow, it goes from mere chance to being believed."""
_AFFINE_SHARE = 0.5
"""The overall shape may use this share of `most_stretch`."""


@component("relax")
class Relax(Solver):
    """Refits the whole deformation as a membrane, which is stiff wherever evidence is thin.

    A flow can bend any two images until they seem to match. Its bends are kept where it came back
    to its start and, if the images have finer detail than it saw, where that detail matches too.
    """

    stiffness: float = option(0.21, "More keeps less of the bends.", minimum=0, maximum=10_000)
    unconfirmed: float = option(
        400.0, "How many times stiffer it is where finer detail does not match.", minimum=1
    )
    most_stretch: float | None = option(
        None,
        "Smooth until no tissue is stretched or squeezed by more than this factor.",
        minimum=1.01,
    )

    def apply(self, state: State) -> State:
        from histowarp_plugins._membrane import membrane

        nodes = state.grid.reduced(_NODE_STEP)
        points, sure = nodes.points(), _evidence(state, nodes)
        places = state.transform(points)
        if first := state.finding(FlowReturn):
            posed = state.transform.parts[-1](points)
            places = posed + np.interp(first.share, _RETURNS, (0, 1)) * (places - posed)
        linear = numerics.fit_affine(points, places, sure.ravel() + 1e-6)
        if self.most_stretch:
            linear = _less_elongated(linear, nodes, self.most_stretch**_AFFINE_SHARE)
        vectors = (linear.inverse()(places) - points).reshape(*nodes.shape, 2) / nodes.pixel
        given, vectors = (
            vectors,
            membrane(vectors, sure * self._confirmed(state, nodes), self.stiffness),
        )
        if self.most_stretch:
            vectors = _limited(vectors, linear.linear / linear.scale, self.most_stretch)
        field = numerics.Field.from_vectors(nodes, numerics.unfold(vectors) * nodes.pixel)
        removed = np.hypot(*(given - vectors).astype(np.float32).transpose(2, 0, 1)) * np.float32(
            nodes.pixel
        )
        relaxed = attrs.evolve(state, transform=field.then(linear))
        return relaxed.reporting(Relaxed(numerics.Scan.of(removed, nodes)))

    def _confirmed(self, state: State, nodes: Grid) -> Array | float:
        from histowarp_plugins._probes import probe

        finest = coarser_pixel(state)
        if state.grid.pixel < _LEAST_FINER * finest:
            return 1.0
        found = probe(state, max(state.grid.pixel / _FINER, finest)).on(nodes)
        return np.asarray(self.unconfirmed ** (np.minimum(found / _CONFIRMED, 1) - 1))


def _evidence(state: State, nodes: Grid) -> Array:
    """Weigh each node by how well the images agree there, how strongly, and whether a flow did."""
    from histowarp_plugins._agreement import Agreement

    agreement = Agreement.of(*state.images(state.grid.reduced(2)), _NODE_STEP // 2).smoothed(1.1)
    returned = state.confidence.on(nodes)[..., 0] if state.confidence else np.full(nodes.shape, 0.7)
    energy = agreement.energy
    strength = (
        np.minimum(energy * returned.sum() / (np.vdot(energy, returned) + 1e-12), _STRONGEST) ** 0.7
    )
    return np.asarray(returned * strength * np.maximum(agreement.correlation, _LEAST_CORRELATION))


def _less_elongated(linear: Affine, nodes: Grid, most: float) -> Affine:
    left, sizes, right = np.linalg.svd(linear.linear)
    sizes = np.clip(sizes, linear.scale / most, linear.scale * most)
    return Affine.about(left * sizes @ right, nodes.centre, linear([nodes.centre])[0])


def _limited(vectors: Array, linear: Array, most: float) -> Array:
    from histowarp_plugins._membrane import stretches

    for attempt in range(200):
        if not (over := stretches(vectors, linear) > most).any():
            break
        sigma = 1 + attempt / 2
        blend = np.minimum(numerics.gaussian(over, sigma) * 6 * sigma, 1)[..., None]
        vectors = vectors + blend * (numerics.gaussian(vectors, sigma) - vectors)
    return vectors
