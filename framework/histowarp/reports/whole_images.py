"""Each image as its file has it: to show what was taken for the specimen, and to correct it on."""

from typing import Any

import numpy as np
from PIL import Image

from histowarp import numerics
from histowarp.inputs.turned import upright
from histowarp.reports import layers
from histowarp.reports.pages import embedded
from histowarp.reports.pictures import Display, Pictures
from histowarp.reports.specimens import grid_over
from histowarp.runs.corrections import guides_of, outlined_regions
from histowarp.runs.summaries import length_unit
from histowarp.values.frames import Frame
from histowarp.values.grid import Grid

_THUMBNAIL = 560
_OUTLINE = 0, 200, 255
_SMALL = 0.7
"""A specimen that spans less than this share of its image gets a sharper picture of its own."""


def specimen_picture(pictures: Pictures, frame: Frame) -> str:
    """Return a whole image with its specimen outlined, the rest dimmed and the ignored hatched."""
    specimen, display = pictures.specimens[frame], getattr(pictures, frame)
    grid = grid_over(specimen.record.grid.corners, _THUMBNAIL, specimen.record.grid)
    inside, picture = specimen.on(grid), display.on(grid)
    picture = np.where(inside[..., None], picture, picture // 2 + 40)
    picture[numerics.dilate(inside, 2) & ~inside] = _OUTLINE
    shown = Image.alpha_composite(
        Image.fromarray(picture).convert("RGBA"),
        Image.fromarray(layers.hatched(specimen.ignored_on(grid))),
    )
    turned = upright(np.asarray(shown.convert("RGB")), specimen.record.orientation)
    return embedded(turned, sharp_colours=True)


def whole_sheet(pictures: Pictures, frame: Frame, longest: int) -> tuple[Grid, dict[str, Any]]:
    """Return the grid of a whole image's picture, and what the viewer draws in its pixels."""
    run, specimen = pictures.run, pictures.specimens[frame]
    display: Display = getattr(pictures, frame)
    whole = specimen.record.grid
    grid, inset = whole.fitted(longest), None
    length = float(np.ptp(specimen.box, axis=0).max())
    if length < _SMALL * max(whole.extent) and max(whole.shape) > longest / 2:
        grid = whole.fitted(longest // 2)
        sharp = whole.around(specimen.box, max(length / longest, min(whole.spacing)))
        corners = grid.to_pixels(sharp.corners[[0, 2]])
        inset = {"image": embedded(display.on(sharp)), "box": corners.ravel().tolist()}
    regions = {
        kind: [
            [layers.simplified(ring, grid) for ring in rings]
            for rings in outlined_regions(run, f"{frame}_{kind}")
        ]
        for kind in ("exclude", "mask")
    }
    return grid, {
        "image": embedded(display.on(grid)),
        "inset": inset,
        "home": grid.to_pixels(specimen.box).ravel().tolist(),
        "pixel": _pixel(pictures, frame, grid),
        "orientation": specimen.record.orientation,
        "pieces": layers.piece_outlines(run, frame, grid),
        "toWorld": grid.to_world.matrix[:2].T.ravel().tolist(),
        "guides": grid.to_pixels(getattr(guides_of(run), frame)).tolist(),
        "regions": regions,
    }


def _pixel(pictures: Pictures, frame: Frame, grid: Grid) -> float | None:
    """Return a pixel's size in the page's unit. A failed run does not tell the section's."""
    run = pictures.run
    factor = length_unit(run)[0]
    if grid.calibrated:
        return grid.pixel
    if frame == "fixed":
        return grid.pixel * factor
    if run.verdict == "failed":
        return None
    return grid.pixel * factor / numerics.nearest_affine(run.transform, run.grid).scale
