"""All that a report's viewer draws, in the pixels of its pictures."""

from functools import cached_property
from typing import Any

import attrs

from histowarp import numerics
from histowarp.reports import layers
from histowarp.reports.close_ups import CloseUp, close_ups
from histowarp.reports.pages import embedded
from histowarp.reports.pictures import Pictures
from histowarp.reports.whole_images import whole_sheet
from histowarp.runs.corrections import guides_of, key_of
from histowarp.runs.summaries import length_unit
from histowarp.values.arrays import Array
from histowarp.values.figures import figure
from histowarp.values.frames import FRAMES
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
        factor, unit = length_unit(run)
        return {
            "key": key_of(run),
            "unit": unit,
            "sheet": {
                "image": embedded(self._fixed),
                "pixel": self._grid.pixel * factor,
                "orientation": run.fixed.orientation,
                "pieces": layers.piece_outlines(run, "fixed", self._grid),
            },
            "stages": [*(self._stage(*pair) for pair in earlier), self._final()],
            **self._whole(),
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
        return self.pictures.compared(layers.map_grid(self._grid), self.pictures.run.transform)

    @cached_property
    def _radii(self) -> Array | None:
        return layers.radii_on(self.pictures.run, layers.map_grid(self._grid))

    @cached_property
    def _close_ups(self) -> list[CloseUp]:
        fixed, moving = self._tissues
        return close_ups(self.pictures, layers.map_grid(self._grid), fixed & moving, self._radii)

    def _whole(self) -> dict[str, Any]:
        """`toMoving` leads roughly from one whole image to the other, so that they zoom as one."""
        run, longest = self.pictures.run, int(self.longest * _WHOLE)
        (fixed, first), (moving, second) = (whole_sheet(self.pictures, f, longest) for f in FRAMES)
        pose = numerics.nearest_affine(run.transform, run.grid).then(moving.to_pixels)

        def from_picture(grid: Grid) -> list[float] | None:
            matrix = grid.to_world.then(pose).matrix
            return None if run.verdict == "failed" else matrix[:2].T.ravel().tolist()

        return {
            "whole": {"fixed": first, "moving": second},
            "toMoving": {"fixed": from_picture(fixed), "aligned": from_picture(self._grid)},
        }

    def _stage(self, name: str, transform: Transform, *, final: bool = False) -> dict[str, Any]:
        run, grid = self.pictures.run, self._grid
        own, fixed = (grid, self._fixed) if final else self._small
        moving = self.pictures.moving.on(own, transform)
        overlay = self.pictures.overlay(own, transform, (fixed, moving))
        ignored = self.pictures.ignored(self._small[0], transform)
        true_size = run.fixed.grid.calibrated and run.moving.grid.calibrated
        stretch, folds = layers.stretch_map(transform, grid, self._tissues[0], true_size=true_size)
        against = "its reference's" if true_size else "its typical change"
        return {
            "name": name,
            "moving": embedded(moving),
            "overlay": embedded(overlay, sharp_colours=True),
            "ignored": embedded(layers.hatched(ignored)) if ignored.any() else None,
            "match": _ONLY_FINAL,
            "uncertainty": _ONLY_FINAL,
            "stretch": _map(stretch, f"The section's area against {against}"),
            "pieces": _ONLY_FINAL,
            "grid": [line.ravel().tolist() for line in layers.deformed_lines(transform, grid)],
            "folds": folds.round(1).tolist() or "there are none",
            "landmarks": layers.arrows(run.landmarks, transform, grid),
            "guides": layers.arrows(guides_of(run), transform, grid),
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
            clear = "matches" if run.verdict == "good" else "was not found out of place"
            stage["match"] = _map(found, f"Clear tissue {clear}") | {"classes": True}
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
