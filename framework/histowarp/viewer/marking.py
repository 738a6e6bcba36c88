"""The layers on which a user places guides and draws regions, beside the section as scanned."""

from typing import Any

import attrs
import numpy as np

from histowarp import numerics
from histowarp.runs.corrections import Correction, Edit, guides_of, key_of, outlined_regions
from histowarp.runs.opened import OpenRun
from histowarp.values.arrays import Array, Points
from histowarp.values.errors import InputError
from histowarp.values.frames import FRAMES, Frame
from histowarp.values.grid import Grid
from histowarp.values.landmarks import Landmarks
from histowarp.values.transform import Affine, Transform
from histowarp.viewer.layers import LayerData, image_layers, placing

_OUTLINE_STEPS = 1000
"""A region's outline is shown to one part in so many of the image, so that it has few corners."""


@attrs.frozen
class MarkingView:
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
        known = [self._to_world(f).inverse()(getattr(guides_of(self.run), f)) for f in FRAMES]
        ignored = [ring[:, ::-1] for frame in FRAMES for ring in self._ignored(frame)]
        size, units = (
            max(self.run.fixed.grid.extent) / 80,
            {"units": placing(grid)["units"], "ndim": 2},
        )
        regions = {
            "name": "regions to ignore",
            "shape_type": "polygon",
            "edge_color": "#ff2d55",
            "face_color": "#ff2d5540",
            "edge_width": size / 6,
        }
        guides = {"name": "guides", "size": size, "face_color": "#ffe000", "border_color": "black"}
        return [
            *image_layers(f"{name} as scanned", scan, to_scan, grid),
            (ignored or None, regions | units, "shapes"),
            (np.vstack(known)[:, ::-1], guides | units, "points"),
        ]

    def numbers(self, points: Array) -> Array:
        """Return each (row, column) guide's number among those on its own image."""
        right = self._on_the_right(points[:, ::-1])
        return np.where(right, np.cumsum(right), np.cumsum(~right))

    def correction(self, points: Array, regions: Any) -> Correction:
        """Return what the guides and napari's layer of shapes now say."""
        xy = points[:, ::-1]
        right = self._on_the_right(xy)
        if 2 * right.sum() != len(xy) or 0 < len(xy) < 6:
            raise InputError(
                f"there are {(~right).sum()} guides on the fixed image and {right.sum()} on the "
                "moving one: place the same three or more on each"
            )
        fixed, moving = self._to_world("fixed")(xy[~right]), self._to_world("moving")(xy[right])
        drawn = list(map(_outline, regions.data, regions.shape_type))
        edits = {f"{frame}_exclude": self._edit(frame, drawn) for frame in FRAMES}
        return Correction(key_of(self.run), Landmarks(fixed, moving, ("",) * len(fixed)), edits)

    def _edit(self, frame: Frame, drawn: list[Points]) -> Edit:
        """A region of the run that was reshaped counts as removed, and its new shape as added."""
        given, tolerance = self._ignored(frame), self.grid(frame).pixel / 10

        def is_among(ring: Points, rings: list[Points]) -> bool:
            return any(r.shape == ring.shape and np.allclose(r, ring, 0, tolerance) for r in rings)

        own = [
            ring for ring in drawn if self._on_the_right(ring).mean().round() == (frame == "moving")
        ]
        return Edit(
            [number for number, ring in enumerate(given, 1) if not is_among(ring, drawn)],
            [self._to_world(frame)(r) for r in own if len(r) > 2 and not is_among(r, given)],
        )

    def _ignored(self, frame: Frame) -> list[Points]:
        """Return the outline of each region that the run ignores, in the viewer."""
        import shapely

        shapes = (
            shapely.Polygon(rings[0]) for rings in outlined_regions(self.run, f"{frame}_exclude")
        )
        pixel = max(getattr(self.run, frame).grid.extent) / _OUTLINE_STEPS
        corners = (shapely.get_coordinates(shape.simplify(pixel))[:-1] for shape in shapes)
        return list(map(self._to_world(frame).inverse(), corners))

    def _to_world(self, frame: Frame) -> Transform:
        """From the viewer to an image's own world."""
        own: Grid = getattr(self.run, frame).grid
        return self.grid(frame).to_pixels.then(own.to_world)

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
