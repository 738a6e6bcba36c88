"""Calls the plane finder, and holds it to its contract."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from histowarp.composition.composer import create
from histowarp.composition.pipeline import Pipeline
from histowarp.inputs.volumes import VolumeLike, open_scan
from histowarp.interfaces.component import blaming
from histowarp.interfaces.planes import Fit, PlaneFinder, Section
from histowarp.values.arrays import Array
from histowarp.values.errors import InputError, PluginError
from histowarp.values.progress import log
from histowarp.values.volume import Volume


@attrs.frozen(eq=False)
class Search:
    """`correction` is the one that `open_scan` gave for the `volume`."""

    volume: Volume
    correction: Array
    path: Path | None
    finder: PlaneFinder
    axis: Array | None
    pipeline: Pipeline

    @classmethod
    def of(
        cls,
        scan: VolumeLike,
        voxel_size: str | None,
        finder: Any,
        axis: str | None,
        pipeline: Pipeline,
    ) -> "Search":
        if axis is not None and axis.lower() not in ("x", "y", "z"):
            raise InputError(f"--axis must be x, y or z, not {axis!r}")
        component = create(PlaneFinder, finder, pipeline.registry)
        volume, correction = open_scan(scan, voxel_size)
        path = None if isinstance(scan, Volume) else Path(scan).resolve()
        log.info("Scan's voxel size: {:.4g}x{:.4g}x{:.4g}mm".format(*volume.spacing))
        return cls(
            volume,
            correction,
            path,
            component,
            np.eye(3)["xyz".index(axis.lower())] if axis else None,
            pipeline,
        )

    def find(self, sections: Sequence[Section]) -> list[Fit]:
        with blaming(self.finder):
            fits: list[object] = list(self.finder.find(self.volume, sections, self.axis))
        return [self._checked(fit, len(sections)) for fit in fits or [object()]]

    def refine(self, sections: Sequence[Section], fit: Fit) -> Fit:
        with blaming(self.finder):
            return self._checked(self.finder.refine(self.volume, sections, fit), len(sections))

    def _checked(self, fit: object, count: int) -> Fit:
        if isinstance(fit, Fit) and len(fit.planes) == count:
            matrices = np.array([plane.matrix for plane in fit.planes])
            if (
                np.isfinite([*matrices.flat, fit.match]).all()
                and np.linalg.matrix_rank(matrices[..., :2]).min() == 2
            ):
                return fit
        raise PluginError(
            f"plane finder {self.finder.name!r} gave no Fit with a plane for each section"
        )
