"""All that a report's viewer draws, in the pixels of its pictures."""

from functools import cached_property
from typing import Any

import attrs
import numpy as np

from histowarp.reports import layers
from histowarp.reports.close_ups import CloseUp, close_ups
from histowarp.reports.pages import embedded
from histowarp.reports.pictures import Display, Pictures
from histowarp.runs.summaries import figure, length_unit
from histowarp.values.arrays import Array
from histowarp.values.frames import Frame
from histowarp.values.grid import Grid
from histowarp.values.transform import Transform

_MOST_STAGES = 8
_EARLIER, _WHOLE = 0.45, 0.85
"""Earlier stages and whole images get these shares of the final picture's width."""
_ONLY_FINAL = "only for the final result"


@attrs.frozen(eq=False, slots=False)
class ViewerData:
    pictures: Pictures
    longest: int

    def as_json(self) -> dict[str, Any]:
        run = self.pictures.run
        moved = [(step.name, step.transform) for step in run.steps if step.transform]
        earlier = (
            [(moved[0][0], self.pictures.start), *moved[1:-1][-_MOST_STAGES:]]
            if len(moved) > 1
            else []
        )
        return {
            "sheet": self._sheet("fixed", self._grid, self._fixed),
            "stages": [*(self._stage(*pair) for pair in earlier), self._final()],
            "whole": {"fixed": self._whole("fixed"), "moving": self._whole("moving")},
            "closeUps": [
                self._grid.to_pixels(c.grid.corners[[0, 2]]).round(1).tolist()
                for c in self._close_ups
            ],
        }

    def close_ups(self) -> list[dict[str, Any]]:
        factor, unit = length_unit(self.pictures.run)
        return [
            {
                "kind": close_up.kind,
                "width": f"{figure(close_up.grid.extent[0] * factor)} {unit}",
                "radius": close_up.radius and f"{figure(close_up.radius * factor)} {unit}",
                "pictures": [embedded(picture) for picture in close_up.pictures],
            }
            for close_up in self._close_ups
        ]

    @cached_property
    def _grid(self) -> Grid:
        return self.pictures.grid(self.longest)

    @cached_property
    def _fixed(self) -> Array:
        return self.pictures.fixed.on(self._grid)

    @cached_property
    def _small(self) -> tuple[Grid, Array]:
        rows, columns = (max(round(side * _EARLIER), 1) for side in self._grid.shape)
        return (grid := self._grid.with_shape((rows, columns))), self.pictures.fixed.on(grid)

    @cached_property
    def _tissues(self) -> tuple[Array, Array]:
        nodes = layers.map_grid(self._grid)
        return self.pictures.tissue("fixed", nodes), self.pictures.tissue("moving", nodes)

    @cached_property
    def _radii(self) -> Array | None:
        return layers.radii_on(self.pictures.run, layers.map_grid(self._grid))

    @cached_property
    def _close_ups(self) -> list[CloseUp]:
        fixed, moving = self._tissues
        return close_ups(self.pictures, layers.map_grid(self._grid), fixed & moving, self._radii)

    def _sheet(self, frame: Frame, grid: Grid, picture: Array) -> dict[str, Any]:
        run = self.pictures.run
        record = getattr(run, frame)
        factor, unit = (
            length_unit(run) if frame == "fixed" else (1.0, "µm" if grid.calibrated else "px")
        )
        return {
            "image": embedded(picture),
            "pixel": grid.pixel * factor,
            "unit": unit.removeprefix("fixed "),
            "orientation": record.orientation,
            "pieces": layers.piece_outlines(run, frame, grid),
            "toFile": grid.to_world.then(record.grid.to_pixels)
            .then(record.to_points)
            .matrix[:2]
            .T.ravel()
            .tolist(),
        }

    def _whole(self, frame: Frame) -> dict[str, Any]:
        """An image as its file has it, for placing guides and drawing regions."""
        run = self.pictures.run
        record = getattr(run, frame)
        display: Display = getattr(self.pictures, frame)
        grid = record.grid.fitted(int(self.longest * _WHOLE))
        to_world = record.to_points.inverse().then(record.grid.to_world)
        guides = to_world(run.hints.get(f"{frame}_guides", np.empty((0, 2))))
        return self._sheet(frame, grid, display.on(grid)) | {
            "guides": grid.to_pixels(guides).tolist(),
            "viewerOrigin": record.viewer_origin,
        }

    def _stage(self, name: str, transform: Transform, *, final: bool = False) -> dict[str, Any]:
        run, grid = self.pictures.run, self._grid
        own, fixed = (grid, self._fixed) if final else self._small
        moving = self.pictures.moving.on(own, transform)
        true_size = run.fixed.grid.calibrated and run.moving.grid.calibrated
        stretch, folds = layers.stretch_map(transform, grid, self._tissues[0], true_size=true_size)
        against = "its reference's" if true_size else "its typical change"
        return {
            "name": name,
            "moving": embedded(moving),
            "overlay": embedded(self.pictures.overlay(fixed, moving), sharp_colours=True),
            "match": _ONLY_FINAL,
            "uncertainty": _ONLY_FINAL,
            "stretch": _map(stretch, f"The section's area against {against}"),
            "pieces": _ONLY_FINAL,
            "grid": [line.ravel().tolist() for line in layers.deformed_lines(transform, grid)],
            "folds": folds.round(1).tolist() or "there are none",
            "landmarks": layers.landmark_arrows(run, transform, grid) or "none were given",
        }

    def _final(self) -> dict[str, Any]:
        run, (fixed, moving) = self.pictures.run, self._tissues
        stage = self._stage("final result", run.transform, final=True) | {
            "pieces": True,
            "match": "it was not checked place by place",
            "uncertainty": "a failed result has none"
            if run.verdict == "failed"
            else "this run has none",
        }
        if run.confidence:
            found = layers.match_map(run.confidence, self._grid, fixed, moving)
            stage["match"] = _map(found, "Clear tissue matches") | {"classes": True}
        if self._radii is not None:
            found = layers.uncertainty_map(run, self._radii, fixed & moving)
            stage["uncertainty"] = _map(found, "A point's true place is within")
        return stage


def _map(found: layers.Map, title: str) -> dict[str, Any]:
    colours = [f"#{bytes(colour).hex()}" for colour in found.colours]
    return {
        "image": embedded(found.pixels),
        "title": title,
        "colours": colours,
        "labels": found.labels,
    }
