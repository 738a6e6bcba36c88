"""Finds what is on a slide, or in its scan, besides the tissue."""

import attrs

from histowarp import numerics
from histowarp.plugin import Note, Preprocessor, Side, State, component, option


@component("clutter")
class Clutter(Preprocessor):
    """Ignores black padding, pen marks and frames of printed dots, and evens out tile shading.

    Unrelated slides share these too, so they are no evidence. Run it before `contrast`.
    """

    padding: bool = option(True, "Ignore black frames and unscanned tiles in brightfield.")
    ink: bool = option(True, "Ignore pen marks in brightfield colour.")
    dots: bool = option(True, "Ignore a frame of fiducial dots in brightfield.")
    shading: bool = option(True, "Even out the shading that repeats with each camera field.")

    def apply(self, state: State) -> State:
        (fixed, own), (moving, other) = numerics.parallel_map(
            self._cleared, (state.fixed, state.moving)
        )
        state = attrs.evolve(state, fixed=fixed, moving=moving)
        for frame, found in (("fixed", own), ("moving", other)):
            if found:
                state = state.reporting(
                    Note(f"{' and '.join(found)} in the {frame} image did not count")
                )
        return state

    def _cleared(self, side: Side) -> tuple[Side, list[str]]:
        from histowarp_plugins.preprocessors.clutter._marks import without_marks
        from histowarp_plugins.preprocessors.clutter._shading import evened

        side, found = without_marks(side, padding=self.padding, ink=self.ink, dots=self.dots)
        if self.shading and (even := evened(side)):
            return even, [*found, "tile shading"]
        return side, found
