"""Calls the plane finder with all that the user said, and holds it to its contract."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from histowarp.composition.composer import create
from histowarp.composition.pipeline import Pipeline
from histowarp.composition.registry import unknown
from histowarp.inputs.scans import OpenScan, cropped
from histowarp.interfaces.component import blaming
from histowarp.interfaces.planes import Fit, PlaneFinder, PlaneLimits, Section
from histowarp.values.arrays import Array, Points
from histowarp.values.errors import InputError, PluginError
from histowarp.values.progress import log
from histowarp.values.volume import SIDES, Plane, Volume

_SEEN_AROUND = 2.3
"""With --near, the search sees so many times the specimen's radius around that place."""
_FEWEST_VOXELS = 4
"""No section is found that is fewer voxels wide."""
_MOST_SCAN_LENGTHS = 10
"""Nor is one that is so many times as long as the whole scan."""
_RADIUS_WITHOUT_A_SIZE = 0.25
"""A specimen of unknown size is taken to have this share of the scan's length as its radius."""


@attrs.frozen(eq=False, slots=False, kw_only=True)
class Locator:
    """A scan, with the finder and the pipeline that place sections in it."""

    scan: OpenScan
    finder: PlaneFinder
    axis: Array | None
    limits: PlaneLimits
    pipeline: Pipeline

    @classmethod
    def of(
        cls,
        scan: OpenScan,
        pipeline: Pipeline,
        *,
        finder: Any,
        axis: str | None,
        seen_from: str | None,
        near: str | Sequence[float] | None,
    ) -> "Locator":
        if axis is not None and axis.lower() not in ("x", "y", "z"):
            raise InputError(f"--axis must be x, y or z, not {axis!r}")
        if seen_from is not None and seen_from.lower() not in SIDES:
            raise InputError(f"--seen-from: {unknown('side', seen_from, SIDES)}")
        across = np.eye(3)["xyz".index(axis.lower())] if axis else None
        facing = -np.array(SIDES[seen_from.lower()], float) if seen_from else None
        if across is not None and facing is not None and not across @ facing:
            raise InputError(f"a section across {axis} cannot be seen from {seen_from}: drop one")
        assumed = " (its header names no unit, so mm is assumed)" * scan.mm_assumed
        log.info("Scan's voxel size: {:.4g}x{:.4g}x{:.4g}mm".format(*scan.volume.spacing) + assumed)
        return cls(
            scan=scan,
            finder=create(PlaneFinder, finder, pipeline.registry),
            axis=across,
            limits=PlaneLimits(
                facing,
                None if near is None else _place_in(scan.volume, near),
                outlined=scan.mask is not None,
            ),
            pipeline=pipeline,
        )

    def sized_for(self, sections: Sequence[Section]) -> "Locator":
        """Check the sections' size, and take from it how far from --near they can lie."""
        widths = [np.ptp(tissue_of(section), axis=0).max() / 1000 for section in sections]
        if sections[0].image.grid.calibrated:
            _check_size(max(widths), self.scan.volume)
        if self.limits.near is None:
            return self
        reach = _RADIUS_WITHOUT_A_SIZE * np.ptp(self.scan.volume.corners, axis=0).max()
        if sections[0].image.grid.calibrated:
            depths = [section.depth for section in sections]
            across = np.quantile(widths, 0.75) * np.sqrt(len(depths) / len(set(depths)))
            reach = max(across, np.ptp(depths)) / 2
        return attrs.evolve(self, limits=attrs.evolve(self.limits, reach=float(reach)))

    @cached_property
    def volume(self) -> Volume:
        """What the finder sees of the scan."""
        if self.limits.near is None or self.scan.mask is not None:
            return self.scan.organ()
        margin = _SEEN_AROUND * self.limits.reach
        return cropped(self.scan.volume, self.limits.near - margin, self.limits.near + margin)

    def find(self, sections: Sequence[Section]) -> list[Fit]:
        volume, limited = self.volume, self._limited(sections)
        with blaming(self.finder):
            found: list[object] = list(self.finder.find(volume, limited, self.axis))
        fits = [self._checked(fit, len(sections)) for fit in found or [object()]]
        if not (allowed := [fit for fit in fits if self._allows(fit, sections)]):
            raise InputError(
                f"plane finder {self.finder.name!r} found no plane that keeps to --near and "
                "--seen-from: check them"
            )
        return allowed

    def refine(self, sections: Sequence[Section], fit: Fit) -> Fit:
        with blaming(self.finder):
            better = self.finder.refine(self.volume, self._limited(sections), fit)
        return better if self._allows(self._checked(better, len(sections)), sections) else fit

    def match(self, section: Section, plane: Plane) -> float | None:
        with blaming(self.finder):
            match = self.finder.match(self.volume, section, plane)
            return None if match is None else float(match)

    def _limited(self, sections: Sequence[Section]) -> list[Section]:
        return [attrs.evolve(section, limits=self.limits) for section in sections]

    def _allows(self, fit: Fit, sections: Sequence[Section]) -> bool:
        middles = [
            plane(tissue_of(section)).mean(axis=0)
            for plane, section in zip(fit.planes, sections, strict=True)
        ]
        normal = np.mean([plane.normal for plane in fit.planes], axis=0)
        # The finder measures a tissue's middle in its own way.
        lenient = attrs.evolve(self.limits, reach=1.2 * self.limits.reach)
        return bool(lenient.allow(normal, np.mean(middles, axis=0)))

    def _checked(self, fit: object, count: int) -> Fit:
        if isinstance(fit, Fit) and len(fit.planes) == count and len(fit.supports) in (0, count):
            matrices = np.array([plane.matrix for plane in fit.planes])
            figures = [figure for support in fit.supports for figure in attrs.astuple(support)]
            if (
                np.isfinite([*matrices.flat, fit.match, *figures]).all()
                and np.linalg.matrix_rank(matrices[..., :2]).min() == 2
            ):
                return fit
        raise PluginError(
            f"plane finder {self.finder.name!r} gave no Fit with a plane for each section"
        )


def tissue_of(section: Section) -> Points:
    """Return a few hundred points on its tissue."""
    points = section.image.grid.points()
    points = points[section.tissue.ravel()] if section.tissue.any() else points
    return points[:: len(points) // 300 + 1]


def _check_size(width: float, scan: Volume) -> None:
    """Catch a wrong unit in either file, which would otherwise be reported as a foreign section."""
    length = float(np.ptp(scan.corners, axis=0).max())
    if not _FEWEST_VOXELS * scan.spacing.min() <= width <= _MOST_SCAN_LENGTHS * length:
        raise InputError(
            f"the tissue is {width:.3g} mm wide, and the scan {length:.3g} mm in voxels of "
            f"{scan.spacing.min():.3g} mm, so one size is wrong: give --scan-voxel-size or "
            "--moving-pixel-size"
        )


def _place_in(volume: Volume, near: str | Sequence[float]) -> Array:
    cells = re.split(r"[,\s]+", near.strip("()[] ")) if isinstance(near, str) else near
    try:
        place = np.array(cells, float).reshape(3)
    except ValueError as error:
        raise InputError(f"--near is three millimetres, as in 12,-30.5,4, not {near!r}") from error
    low, high = volume.corners.min(axis=0), volume.corners.max(axis=0)
    if not ((low <= place) & (place <= high)).all():
        spans = ", ".join(
            f"{n} {a:.4g} to {b:.4g}" for n, a, b in zip("xyz", low, high, strict=True)
        )
        raise InputError(
            f"--near lies outside the scan, which spans {spans} mm. These are Slicer's RAS: "
            "a DICOM viewer's x and y have the opposite sign"
        )
    return place
