"""Evens out the pattern that a scanner's camera fields leave."""

import attrs

from histowarp import numerics
from histowarp.plugin import Note, Preprocessor, State, component


@component("clutter")
class TileShading(Preprocessor):
    """Evens out the shading that repeats with each camera field of a stitched scan.

    Unrelated slides share that pattern too, so it is no evidence. Run it before `contrast`.
    """

    def apply(self, state: State) -> State:
        from histowarp_plugins.preprocessors.clutter._shading import evened

        fixed, moving = numerics.parallel_map(evened, (state.fixed, state.moving))
        for side in filter(None, (fixed, moving)):
            state = state.reporting(Note(f"tile shading in the {side.frame} image did not count"))
        return attrs.evolve(state, fixed=fixed or state.fixed, moving=moving or state.moving)
