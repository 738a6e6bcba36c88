"""The Dice overlap of the tissue. It needs no landmarks, but sees only the outlines."""

from histowarp.plugin import Landmarks, Metric, State, component


@component("dice")
class Dice(Metric):
    """The Dice overlap of the two tissue masks, the user's or the automatic ones, from 0 to 1.

    Where tissue fills an image, the mask is all of it.
    """

    best_when_high = ("overlap",)

    def measure(self, state: State, landmarks: Landmarks | None) -> dict[str, float]:
        grid = state.fixed.grid.fitted(192)
        fixed, moving = state.fixed.tissue_on(grid), state.moving.tissue_on(grid, state.transform)
        return {"overlap": float(2 * (fixed & moving).sum() / max(fixed.sum() + moving.sum(), 1))}
