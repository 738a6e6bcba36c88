"""The annotated classes of a specimen: their labels, and their volumes."""

from pathlib import Path
from typing import Any

import attrs
import numpy as np

from histowarp.inputs.marks import read_annotations
from histowarp.outputs.canvas import scale_of
from histowarp.runs.opened import Mishaps, OpenRun
from histowarp.values.arrays import Array, placed
from histowarp.values.grid import Grid
from histowarp.values.progress import log

HEADINGS = {"mm3": "mm³", "unplaced_mm3": "mm³ without a place"}
_SAMPLES_A_SIDE = 128


@attrs.define
class Classes:
    """Each class's volume, in the order of their labels, and what has no place in the frame."""

    _sizes: dict[str, float] = attrs.Factory(dict)
    _unplaced: dict[str, float] = attrs.Factory(dict)

    def drawn(self, file: Path | None, run: OpenRun, thickness: float) -> Array:
        """Return a section's labels on its run's fixed image, and count it as so many µm thick.

        Where classes overlap, the smaller is drawn.
        """
        from histowarp.numerics.shapes import carried, rasterize

        frame = run.fixed.grid
        labels = np.zeros((*frame.shape, 1), np.uint16)
        if file is None:
            return labels
        annotations = read_annotations(file, run.moving, run.registry)
        moved, left = carried(annotations, run.pixel_transform.inverse())
        for name, region in sorted(moved.regions().items(), key=lambda item: -item[1].area):
            self._sizes[name] = self._sizes.get(name, 0) + region.area * frame.pixel**2 * thickness
            labels[rasterize(region, Grid(frame.shape))] = list(self._sizes).index(name) + 1
        areas = {name: _unplaced_area(region, run) for name, region in left.regions().items()}
        self._count_unplaced(areas, run, thickness)
        return labels

    def leave_out(self, file: Path | None, run: OpenRun, thickness: float) -> None:
        """Count all the annotations of a section as without a place."""
        if file is not None:
            regions = read_annotations(file, run.moving, run.registry).regions()
            self._count_unplaced({name: one.area for name, one in regions.items()}, run, thickness)

    def volumes(self, *, calibrated: bool) -> list[dict[str, object]]:
        """The column `unplaced_mm3` is there only if something has no place."""
        columns = {"mm3": self._sizes} | (
            {"unplaced_mm3": self._unplaced} if self._unplaced else {}
        )
        return [
            {"class": name, "label": label}
            | {
                column: float(sizes.get(name, 0) / 1e9) if calibrated else None
                for column, sizes in columns.items()
            }
            for label, name in enumerate(self._sizes, 1)
        ]

    def _count_unplaced(self, areas: dict[str, float], run: OpenRun, thickness: float) -> None:
        """`areas` are in the section's pixels, and are scaled as the rest of it was."""
        if not (areas := {name: area for name, area in areas.items() if area > 0}):
            return
        pixel = run.moving.grid.pixel / scale_of(run, "fixed")
        for name, area in areas.items():
            self._sizes.setdefault(name, 0)
            self._unplaced[name] = self._unplaced.get(name, 0) + area * pixel**2 * thickness
        log.warning(
            f"{run.context.row}: annotations of {', '.join(areas)} lie on tissue that has no "
            "place. They are not in the labels, and volumes.csv counts them apart, as unplaced_mm3."
        )


def _unplaced_area(region: Any, run: OpenRun) -> float:
    """Measure by samples how much of a region of the section has no place, in its pixels."""
    import shapely

    area = 0.0
    for part in shapely.get_parts(region):
        corners = np.reshape(part.bounds, (2, 2))
        spacing = max(np.ptp(corners, axis=0).max() / _SAMPLES_A_SIDE, 0.5)
        points = Grid((1, 1)).around(corners, spacing).points()
        inside = points[shapely.contains_xy(part, *points.T)]
        samples = np.vstack([inside, part.representative_point().coords])
        area += part.area * np.mean(~placed(Mishaps().carry(run, samples, "fixed")))
    return float(area)
