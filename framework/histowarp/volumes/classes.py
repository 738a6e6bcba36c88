"""The annotated classes of a specimen: their labels, and their volumes."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from histowarp.composition.registry import Registry
from histowarp.inputs.marks import read_annotations
from histowarp.outputs.canvas import scale_of
from histowarp.runs.opened import OpenRun, PointCarrier
from histowarp.values.arrays import Array, placed
from histowarp.values.errors import InputError
from histowarp.values.grid import Grid
from histowarp.values.marks import Annotations
from histowarp.values.progress import log

HEADINGS = {"mm3": "mm³", "unplaced_mm3": "mm³ without a place", "missing": "sections left out"}
_SAMPLES_A_SIDE = 128


@attrs.define
class Classes:
    """Each class's volume, in the order of their labels, and what has no place in the frame."""

    _sizes: dict[str, float] = attrs.Factory(dict)
    _unplaced: dict[str, float] = attrs.Factory(dict)
    _missing: dict[str, list[str]] = attrs.Factory(dict)

    def drawn(self, parts: Sequence[tuple[Path | None, OpenRun]], thickness: float) -> Array:
        """Return a section's labels on its runs' fixed image, and count it as so many µm thick.

        What several parts annotate counts once. Where classes overlap, the smaller is drawn.
        """
        import shapely

        from histowarp.numerics.shapes import carried, rasterize

        frame = parts[0][1].fixed.grid
        regions: dict[str, Any] = {}
        for file, run in parts:
            if file is not None:
                moved, left = carried(
                    _annotations_in_mask(file, run), run.pixel_transform.inverse()
                )
                for name, region in moved.regions().items():
                    regions[name] = shapely.union_all([region, regions.get(name)])
                areas = {name: _unplaced_area(one, run) for name, one in left.regions().items()}
                self._count_unplaced(areas, run, thickness)
        labels = np.zeros((*frame.shape, 1), np.uint16)
        for name, region in sorted(regions.items(), key=lambda item: -item[1].area):
            self._sizes[name] = self._sizes.get(name, 0) + region.area * frame.pixel**2 * thickness
            labels[rasterize(region, Grid(frame.shape))] = list(self._sizes).index(name) + 1
        return labels

    def leave_out(self, file: Path | None, run: OpenRun, thickness: float) -> None:
        """Count all the annotations of a section as without a place."""
        if file is not None:
            regions = _annotations_in_mask(file, run).regions()
            self._count_unplaced({name: one.area for name, one in regions.items()}, run, thickness)

    def name_missing(self, section: str, file: Path | None, registry: Registry) -> None:
        """Name a section that is not shown beside each class that it has."""
        with suppress(InputError):  # Its outcome says why a file cannot be read.
            for name in read_annotations(file, None, registry).regions() if file else ():
                self._sizes.setdefault(name, 0)
                self._missing.setdefault(name, []).append(section)

    def volumes(self, *, calibrated: bool) -> list[dict[str, object]]:
        """The columns `unplaced_mm3` and `missing` are there only if they have something to say."""
        columns = {"mm3": self._sizes} | (
            {"unplaced_mm3": self._unplaced} if self._unplaced else {}
        )
        return [
            {"class": name, "label": label}
            | {
                column: float(sizes.get(name, 0) / 1e9) if calibrated else None
                for column, sizes in columns.items()
            }
            | ({"missing": ", ".join(self._missing.get(name, ()))} if self._missing else {})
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


def _annotations_in_mask(file: Path, run: OpenRun) -> Annotations:
    """A slide's annotations may be of several sections, of which the run's mask holds one."""
    import shapely

    from histowarp.numerics.shapes import region_of

    annotations = read_annotations(file, run.moving, run.registry)
    if (mask := run.hints.get("moving_mask")) is None:
        return annotations
    grid = Grid(run.moving.grid.shape).with_shape((mask.shape[0], mask.shape[1]))
    regions = annotations.regions()
    within = shapely.buffer(shapely.intersection([*regions.values()], region_of(mask, grid)), 0)
    return Annotations(within, tuple(regions))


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
        area += part.area * np.mean(~placed(PointCarrier().carry(run, samples, "fixed")))
    return float(area)
