"""Gives each image its map of the specimen, from the user's mask or from a segmenter."""

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, Grid, Preprocessor, Segmenter, Side, State, component, option

_WORTH_A_LOOK = 2.0
"""A specimen is segmented again in a crop that shows it at least this many times finer."""
_CROP_MARGIN = 0.15
_PIXELS_A_BODY, _MOST_PIXELS = 48, 2048
"""A crop gives each body of an array the first number of pixels squared, up to the second."""
_SAME_THING = 0.25
"""The crop's candidate replaces the first one if their intersection over union is this large."""


@component("tissue-mask")
class TissueMask(Preprocessor):
    """Finds each image's specimen, unless the user gave a mask. All later stages read this map.

    If the segmenter offers several candidates, `pose-search` keeps the one that matches.
    """

    segmenter: Segmenter = option("grounds", "What finds the specimen in one image.")
    size: int = option(
        384, "Pixels along the image's longer side.", minimum=32, maximum=_MOST_PIXELS
    )

    def apply(self, state: State) -> State:
        fixed, moving = numerics.parallel_map(self._found, (state.fixed, state.moving))
        return attrs.evolve(state, fixed=fixed, moving=moving)

    def _found(self, side: Side) -> Side:
        if side.mask is not None:
            return side
        grid = side.grid.fitted(self.size)
        masks = self.segmenter.candidates(side.image(grid))
        if not masks:
            return side
        sides = [side.with_specimen(*self._closer(side, masks[0], grid))]
        sides += [side.with_specimen(mask, grid) for mask in masks[1:]]
        return attrs.evolve(sides[0], candidates=tuple(sides))

    def _closer(self, side: Side, mask: Array, grid: Grid) -> tuple[Array, Grid]:
        """A biopsy on a whole slide, or a core of hundreds, gets few of the overview's pixels."""
        from histowarp_plugins._masks import box_around

        points = box_around(mask, grid)
        margin = round(_CROP_MARGIN * np.ptp(points, axis=0).max() / side.grid.pixel)
        crop = side.grid.crop(
            side.grid.window(points, margin + round(4 * grid.pixel / side.grid.pixel))
        )
        bodies = len(numerics.label(numerics.erode(mask, 1))[1]) - 1
        crop = crop.fitted(max(self.size, min(round(_PIXELS_A_BODY * bodies**0.5), _MOST_PIXELS)))
        if grid.pixel < _WORTH_A_LOOK * crop.pixel:
            return mask, grid
        before = numerics.Scan.of(mask, grid).covers(crop)
        for finer in self.segmenter.candidates(side.image(crop)):
            if (finer & before).sum() > _SAME_THING * (finer | before).sum():
                return finer, crop
        return mask, grid
