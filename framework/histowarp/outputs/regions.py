"""Gives points their region in an atlas or a label image, and counts them by region."""

import re
from collections import Counter
from pathlib import Path

import attrs
import numpy as np

from histowarp import numerics
from histowarp.files.tables.finding import find_table
from histowarp.files.tables.table import column_name
from histowarp.files.text import read_text
from histowarp.inputs.images import ImageLike, grid_within
from histowarp.inputs.volumes import is_volume
from histowarp.numerics.scan import whole
from histowarp.outputs.canvas import scale_of
from histowarp.outputs.layers import placed_outlines, within_outlines
from histowarp.runs.opened import OpenRun
from histowarp.values.arrays import Array, Points, placed
from histowarp.values.errors import InputError
from histowarp.values.grid import Grid
from histowarp.values.marks import Annotations

_TILE = 2048
_MOST_BYTES = 16 * 2**20
_AREA_SIDE = 2048
"""Areas are measured on at most so many pixels along the fixed image."""
_NUMBERS = "region", "id", "label", "label_id", "structure_id", "idx", "index", "value"
_NAMES = "region_name", "name", "structure_name", "label_name", "acronym"
_LABEL_LINE = re.compile(r'\s*(\d+)\s+(?:(?:[\d.]+\s+){6}"(.*)"|(\S+)(?:\s+\d+){4})\s*')
"""A line of ITK-SNAP's label descriptions, or of Slicer's and FreeSurfer's colour tables."""


@attrs.define(slots=False)
class Regions:
    """`labels` lie in the run's fixed world. It counts the points that it is asked about."""

    run: OpenRun
    labels: "numerics.Scan"
    names: dict[int, str] | None
    _counts: Counter[int] = attrs.Factory(Counter)
    _unplaced: int = 0

    @classmethod
    def of(cls, run: OpenRun, labels: ImageLike, names: Path | None) -> "Regions":
        if is_volume(labels) and run.location is None:
            raise InputError("--regions takes a volume only for a run that `locate` wrote")
        source = run.open_other("fixed", labels, scene=None, plane=None)
        sample = source.read_labels((slice(0, 1), slice(0, 1)))
        if sample.shape[2] > 1:
            raise InputError(
                f"--regions needs one number for each pixel, and this has {sample.shape[2]}: "
                "save it as a label image"
            )
        scan = numerics.Scan(source, grid_within(source, run.fixed.grid, "--regions"))
        return cls(run, scan, _read_names(names) if names else None)

    def columns(self, fixed_pixels: Points) -> dict[str, Array]:
        """Count (n, 2) points, and return their regions, which are masked if they have no place."""
        known, regions = placed(fixed_pixels), np.zeros(len(fixed_pixels), np.int64)
        found = self._at(self.run.fixed.grid.to_world(fixed_pixels[known]))
        self._counts.update(_tally(found))
        self._unplaced += int((~known).sum())
        regions[known] = found
        columns: dict[str, Array] = {"region": np.ma.masked_array(regions, ~known)}
        if self.names is not None:
            numbers, rows = np.unique(regions, return_inverse=True)
            names = np.array([self.names.get(number, "") for number in numbers.tolist()], object)
            columns["region_name"] = np.where(known, names[rows], "")
        return columns

    def count_shapes(self, block: Annotations) -> None:
        """Count shapes in fixed pixels by their centres, and sets of points one by one."""
        import shapely

        own = block.shapes[[name is not None for name in block.classes]]
        known = own[~(shapely.is_missing(own) | shapely.is_empty(own))]
        self._unplaced += len(own) - len(known)
        are_points = shapely.get_dimensions(known) == 0
        self.columns(shapely.get_coordinates(np.where(are_points, known, shapely.centroid(known))))

    def table(self) -> list[dict[str, object]]:
        """Return a row for each region with tissue or points, and one for unplaced points."""
        areas = self._areas()
        pixel = _pixel_in_mm(self.run, self._area_grid)
        rows: list[dict[str, object]] = [
            {"region": region}
            | ({} if self.names is None else {"region_name": self.names.get(region, "")})
            | {"count": self._counts[region], "mm2": pixel and areas.get(region, 0) * pixel**2}
            for region in sorted({*areas, *self._counts})
        ]
        return rows + [{"region": None, "count": self._unplaced}] * bool(self._unplaced)

    def _at(self, points: Points) -> Array:
        """Read only the tiles that hold points. Outside the labels, the region is 0."""
        grid, found = self.labels.grid, np.zeros(len(points))
        x, y = np.floor(grid.to_pixels(points) + 0.5).astype(int).T
        inside = np.flatnonzero((x >= 0) & (y >= 0) & (x < grid.shape[1]) & (y < grid.shape[0]))
        tiles = y[inside] // _TILE * grid.shape[1] + x[inside] // _TILE
        order = np.argsort(tiles, kind="stable")
        for rows in np.split(inside[order], np.flatnonzero(np.diff(tiles[order])) + 1):
            if len(rows):
                top, left = y[rows].min(), x[rows].min()
                window = slice(top, y[rows].max() + 1), slice(left, x[rows].max() + 1)
                found[rows] = self.labels.source.read_labels(window)[
                    y[rows] - top, x[rows] - left, 0
                ]
        return found

    @property
    def _area_grid(self) -> Grid:
        return self.labels.grid.fitted(_AREA_SIDE)

    def _areas(self) -> dict[int, int]:
        """Count the pixels of the section's tissue in each region."""
        grid = self._area_grid
        own = within_outlines(placed_outlines(self.run), self.run.moving.grid)
        tissue = own.covers(grid, self.run.transform)
        labels = self.labels.resampler(grid, labels=True)(whole(grid))[0]
        return _tally(labels[tissue])


def _tally(labels: Array) -> dict[int, int]:
    numbers, counts = np.unique(labels, return_counts=True)
    if (numbers != np.rint(numbers)).any():
        raise InputError("--regions holds fractions, so it is an image and not labels")
    return dict(zip(numbers.astype(np.int64).tolist(), counts.tolist(), strict=True))


def _pixel_in_mm(run: OpenRun, grid: Grid) -> float | None:
    """If only the section has a pixel size, the fixed image is taken to be as large."""
    if run.fixed.grid.calibrated:
        return grid.pixel / 1000
    return grid.pixel * scale_of(run, "fixed") / 1000 if run.moving.grid.calibrated else None


def _read_names(path: Path) -> dict[int, str]:
    """Read a table with a number and a name in each row, or a viewer's list of labels."""

    def columns(cells: list[str]) -> list[int]:
        header = [*map(column_name, cells)]
        found = ([header.index(n) for n in wanted if n in header] for wanted in (_NUMBERS, _NAMES))
        return [some[0] for some in found if some]

    if table := find_table(path, lambda cells: len(columns(cells)) == 2):
        number, name = columns(table.header)
        return {
            int(region): text
            for rows in table.blocks()
            for region, text in zip(rows.numbers([number])[:, 0], rows.text(name), strict=True)
            if np.isfinite(region)
        }
    lines = filter(None, map(_LABEL_LINE.fullmatch, read_text(path, _MOST_BYTES).splitlines()))
    if not (names := {int(line[1]): line[2] or line[3] or "" for line in lines}):
        raise InputError(
            f"--region-names {path} has no columns `id` and `name`, and is no list of labels from "
            "ITK-SNAP or Slicer"
        )
    return names
