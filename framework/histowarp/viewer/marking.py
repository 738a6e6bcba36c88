"""The layers on which a user places guides and draws regions, beside the section as scanned."""

from typing import Any

import attrs
import numpy as np

from histowarp import numerics
from histowarp.reports.pictures import filled
from histowarp.runs.opened import OpenRun
from histowarp.values.arrays import Array, Points
from histowarp.values.errors import InputError
from histowarp.values.frames import FRAMES, Frame
from histowarp.values.grid import Grid
from histowarp.values.transform import Affine
from histowarp.viewer.layers import LayerData, image_layers, placing

_MASK_SIDE = 2048


@attrs.frozen
class Desk:
    """The fixed image where it is, and the moving one to its right at the same height."""

    run: OpenRun

    def grid(self, frame: Frame) -> Grid:
        """Return where an image's pixels lie in the viewer."""
        fixed, moving = self.run.fixed.grid, self.run.moving.grid
        if frame == "fixed":
            return fixed
        spacing = np.multiply(moving.spacing, fixed.extent[1] / moving.extent[1])
        corner = fixed.corners[1] + (0.04 * fixed.extent[0], 0)
        return Grid(moving.shape, spacing, corner + spacing / 2, fixed.unit)

    def layers(self, name: str) -> list[LayerData]:
        """Return the section as scanned, and then the layers of the regions and the guides."""
        scan, grid = (
            numerics.Scan(self.run.source("moving"), self.run.moving.grid),
            self.grid("moving"),
        )
        to_scan: Affine = grid.to_pixels.then(scan.grid.to_world)
        known = [
            self._to_points(f).inverse()(self.run.hints.get(f"{f}_guides", np.empty((0, 2))))
            for f in FRAMES
        ]
        size, units = (
            max(self.run.fixed.grid.extent) / 80,
            {"units": placing(grid)["units"], "ndim": 2},
        )
        regions = {
            "name": "regions to ignore",
            "edge_color": "#ff2d55",
            "face_color": "#ff2d5540",
            "edge_width": size / 6,
        }
        guides = {"name": "guides", "size": size, "face_color": "#ffe000", "border_color": "black"}
        return [
            *image_layers(f"{name} as scanned", scan, to_scan, grid),
            (None, regions | units, "shapes"),
            (np.vstack(known)[:, ::-1], guides | units, "points"),
        ]

    def numbers(self, points: Array) -> Array:
        """Return each (row, column) guide's number among those on its own image."""
        right = self._on_the_right(points[:, ::-1])
        return np.where(right, np.cumsum(right), np.cumsum(~right))

    def _to_points(self, frame: Frame) -> Affine:
        """From the viewer to the coordinates that `redo` takes guides in."""
        to_points: Affine = self.grid(frame).to_pixels.then(getattr(self.run, frame).to_points)
        return to_points

    def hints(self, points: Array, regions: Any) -> dict[str, Array]:
        """Return the options of `redo`, from the guides and from napari's layer of shapes."""
        xy, hints = points[:, ::-1], {}
        right = self._on_the_right(xy)
        if 2 * right.sum() != len(xy) or 0 < len(xy) < 6:
            raise InputError(
                f"there are {(~right).sum()} guides on the fixed image and {right.sum()} on the "
                "moving one: place the same three or more on each"
            )
        outlines = list(map(_outline, regions.data, regions.shape_type))
        for frame in FRAMES:
            grid, moving = self.grid(frame), frame == "moving"
            if len(xy):
                hints[f"{frame}_guides"] = self._to_points(frame)(xy[right == moving])
            own = [
                ring
                for ring in outlines
                if self._on_the_right(ring.mean(axis=0)[None])[0] == moving
            ]
            if own:
                small = grid.reduced(max(max(grid.shape) / _MASK_SIDE, 1))
                masks = [filled([small.to_pixels(ring)], small.shape) for ring in own]
                hints[f"{frame}_exclude"] = np.any(masks, axis=0)
        return hints

    def _on_the_right(self, xy: Points) -> Array:
        return np.asarray(
            xy[:, 0] > (self.grid("fixed").corners[1, 0] + self.grid("moving").corners[0, 0]) / 2
        )


def _outline(corners: Array, kind: str) -> Points:
    """napari gives an ellipse by the corners of its box."""
    xy = np.asarray(corners)[:, ::-1]
    if kind != "ellipse":
        return xy
    angles = np.linspace(0, 2 * np.pi, 64)[:, None]
    across, down = (xy[1] - xy[0]) / 2, (xy[3] - xy[0]) / 2
    return np.asarray(xy.mean(axis=0) + np.cos(angles) * across + np.sin(angles) * down)
