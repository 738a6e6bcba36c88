"""One section's image from its runs: several parts are joined, and a mask leaves out the rest."""

from collections.abc import Sequence

import attrs

from histowarp.outputs.canvas import Canvas
from histowarp.outputs.cases import Slide
from histowarp.outputs.layers import Layer, moving_layers
from histowarp.outputs.mosaic import Mosaic
from histowarp.outputs.sources import Warped
from histowarp.runs.opened import OpenRun
from histowarp.values.grid import Grid
from histowarp.values.source import ImageSource


def section_on(grid: Grid, parts: Sequence[OpenRun]) -> ImageSource:
    """The runs share a fixed world, which the grid is in."""
    canvas = Canvas(grid, parts[0].fixed.grid, None)

    def with_overview(layer: Layer) -> Layer:
        """A volume's planes are far coarser than its slides."""
        image = Warped(layer.image.scan.with_overview(), layer.image.transform, canvas)
        return attrs.evolve(layer, image=image)

    slides = [Slide(run, run.context.row) for run in parts]
    layers = [with_overview(layer) for layer in moving_layers(slides, canvas)]
    return layers[0].image if len(layers) == 1 and layers[0].mask is None else Mosaic(layers)
