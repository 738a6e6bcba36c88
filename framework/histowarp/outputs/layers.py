"""The slides of a case on one canvas, each with the tissue that its run found."""

from collections.abc import Sequence
from functools import cached_property

import attrs

from histowarp import numerics
from histowarp.outputs.canvas import Canvas
from histowarp.outputs.cases import Slide, slide_names
from histowarp.outputs.sources import Warped
from histowarp.runs.record import Run
from histowarp.values.arrays import Array, Points
from histowarp.values.grid import Grid
from histowarp.values.transform import IDENTITY

_TISSUE_SIDE = 512


@attrs.frozen(eq=False, slots=False)
class Layer:
    """`outlines` are closed rings in the slide's own pixels, and `mask` is the user's, if any."""

    name: str
    image: Warped
    outlines: Sequence[Points]
    mask: Array | None = None

    @cached_property
    def tissue(self) -> "numerics.Scan":
        """All that lies within the outlines, holes included, in the slide's own world."""
        return within_outlines(self.outlines, self.image.scan.grid)

    def masked_on(self, grid: Grid) -> Array | None:
        """Return the user's mask on a grid of the canvas's world."""
        if self.mask is None:
            return None
        own = self.image.scan.grid.with_shape((self.mask.shape[0], self.mask.shape[1]))
        return numerics.Scan.of(self.mask, own).covers(grid, self.image.transform)


def within_outlines(outlines: Sequence[Points], own: Grid) -> "numerics.Scan":
    """The rings are in the pixels of `own`, and the mask is in its world."""
    import shapely

    from histowarp.numerics.shapes import rasterize

    grid = own.fitted(_TISSUE_SIDE)
    rings = [shapely.Polygon(own.to_world(ring)) for ring in outlines if len(ring) > 3]
    region = shapely.union_all(shapely.buffer(shapely.make_valid(rings), 0))
    if region.is_empty:
        region = shapely.Polygon(own.corners)
    return numerics.Scan.of(rasterize(region, grid), grid)


def placed_outlines(run: Run) -> list[Points]:
    return [ring for piece in run.pieces if piece.placed for ring in piece.moving_outline]


def fixed_layer(case: Sequence[Slide], canvas: Canvas) -> Layer:
    run = case[0].run
    image = Warped(numerics.Scan(run.source("fixed"), canvas.target), IDENTITY, canvas)
    outlines = [ring for piece in run.pieces for ring in piece.fixed_outline]
    return Layer(slide_names(case)[0], image, outlines)


def moving_layers(case: Sequence[Slide], canvas: Canvas) -> list[Layer]:
    def layer(slide: Slide, name: str) -> Layer:
        run = slide.run
        scan = numerics.Scan(run.source("moving"), run.moving.grid)
        image = Warped(scan, slide.transform_from(canvas.target), canvas)
        return Layer(name, image, placed_outlines(run), run.hints.get("moving_mask"))

    return list(map(layer, case, slide_names(case)[1:]))
