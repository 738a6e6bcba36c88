"""Finds a section's plane in a scan, and registers it there.

The two steps alternate: a registration undoes the section's bends and tears, after which the finder
can refine the plane.
"""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import attrs
import numpy as np

from histowarp.composition.pipeline import PipelineSource, compose
from histowarp.composition.registry import Registry
from histowarp.files.output import check_folder
from histowarp.inputs.images import ImageLike
from histowarp.inputs.pair import ImageOptions
from histowarp.inputs.scans import OpenScan
from histowarp.inputs.volumes import VolumeLike
from histowarp.interfaces.planes import Fit, Section
from histowarp.pairs.result import Result
from histowarp.reports.run_folder import RUN_FILES
from histowarp.values.errors import InputError
from histowarp.values.paths import FilePath
from histowarp.values.progress import Progress, silent
from histowarp.values.verdict import Verdict
from histowarp.values.volume import Plane, ViewerSide
from histowarp.volumes.locating.doubts import plane_evidence
from histowarp.volumes.locating.listing import is_listing, read_listing
from histowarp.volumes.locating.locator import Locator, tissue_of
from histowarp.volumes.locating.sections import OpenSection, ScanCut
from histowarp.volumes.locating.stacks import LocatedStack, locate_stack

_MOST_ROUNDS = 3
_LEAST_MOVE = 0.5
"""A plane that would move by less than this share of a voxel is kept."""


def locate(
    scan: VolumeLike,
    section: ImageLike,
    output: FilePath | None = None,
    *,
    axis: Literal["x", "y", "z"] | None = None,
    seen_from: ViewerSide | None = None,
    near: str | Sequence[float] | None = None,
    scan_mask: VolumeLike | None = None,
    scan_series: int | None = None,
    scan_voxel_size: str | None = None,
    spacing: str | None = None,
    moving_pixel_size: str | None = None,
    moving_mask: ImageLike | None = None,
    moving_exclude: ImageLike | None = None,
    moving_channel: str | int | None = None,
    moving_scene: int | None = None,
    moving_plane: int | None = None,
    finder: Any = None,
    pipeline: PipelineSource = "default",
    overrides: Mapping[str, Any] | None = None,
    registry: Registry | None = None,
    report: bool = True,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Result | LocatedStack:
    """Find a section, or a blockface, in a NIfTI, NRRD or DICOM `scan`; store it in `output`.

    The `Result`'s fixed image is the plane that was found. `axis` is the one of the scan's world
    that the section lies across, within 35°. `seen_from` is where the viewer of a section that is
    not flipped stands. `near` is the specimen's middle, roughly, in mm of the scan's world.
    `scan_mask` outlines the organ, and `scan_series` chooses among a folder's series, from 1.
    `scan_voxel_size`, as in "25um" or "0.5x0.5x3mm", replaces the header's. `finder` is a name, a
    table or a component. The section's options are those of `register`.

    If `section` is a manifest, or a folder that `stack` wrote, all its sections are placed
    together, and `output` gets their runs and the volumes on the scan's grid. `spacing` is as for
    `stack`.
    """
    composed = compose(pipeline, overrides, registry)
    given = ImageOptions(
        section,
        moving_pixel_size,
        mask=moving_mask,
        exclude=moving_exclude,
        channel=None if moving_channel is None else str(moving_channel),
        scene=moving_scene,
        plane=moving_plane,
    )

    def locator() -> Locator:
        opened = OpenScan.of(scan, voxel_size=scan_voxel_size, series=scan_series, mask=scan_mask)
        return Locator.of(
            opened, composed, finder=finder, axis=axis, seen_from=seen_from, near=near
        )

    if isinstance(section, str | PathLike) and is_listing(Path(section)):
        if any(option is not None for option in attrs.astuple(given, recurse=False)[1:]):
            raise InputError("a stack's sections have their options already: drop --moving-...")
        if output is None:
            raise InputError("a stack is located into a folder: give the output")
        listing = read_listing(Path(section), spacing, composed)
        return locate_stack(locator(), listing, Path(output), report, overwrite, progress)
    if spacing is not None:
        raise InputError("--spacing is for a manifest of sections")
    if output is not None:
        check_folder(Path(output), RUN_FILES, overwrite=overwrite, inputs=given.files)
    result = _located(locator(), OpenSection.of(given, composed))
    if output is not None:
        result.save(output, overwrite=overwrite, report=report)
    return result


def _located(locator: Locator, opened: OpenSection) -> Result:
    section = opened.section(opened.side.grid)
    locator = locator.sized_for([section])
    fits = locator.find([section])
    (evidence,) = plane_evidence(locator, [section], fits)
    result, cut = _registered(locator, opened, section, fits[0].planes[0], fits[0].by_outlines)
    if evidence.absent and not fits[0].by_outlines and _is_weak(locator, opened, result, cut):
        result = attrs.evolve(result, verdict=Verdict.FAILED)
    is_matched = not (evidence.absent or fits[0].by_outlines or result.verdict == Verdict.FAILED)
    for _ in range(_MOST_ROUNDS * is_matched):
        if (better := _on_a_better_plane(locator, opened, result, cut)) is None:
            break
        result, cut = better
    return evidence.applied(result, cut.location, locator)


def _registered(
    locator: Locator, opened: OpenSection, section: Section, plane: Plane, by_outlines: bool = False
) -> tuple[Result, ScanCut]:
    cut = ScanCut.around(locator.scan, plane, plane(tissue_of(section)))
    return opened.registered(locator, cut, plane, by_outlines=by_outlines), cut


def _straightened(opened: OpenSection, result: Result, cut: ScanCut) -> tuple[Section, Plane]:
    """Return the section as its run has mended it, and the plane of that run's fixed world."""
    grid = result.fixed.grid
    section = attrs.evolve(opened, transform=result.transform).section(grid)
    return section, cut.location.plane.after(grid.to_pixels)


def _is_weak(locator: Locator, opened: OpenSection, result: Result, cut: ScanCut) -> bool:
    """The best of thousands of planes fits any outline, so a good run alone proves nothing."""
    match = locator.match(*_straightened(opened, result, cut))
    return match is not None and match < locator.finder.weak


def _on_a_better_plane(
    locator: Locator, opened: OpenSection, result: Result, cut: ScanCut
) -> tuple[Result, ScanCut] | None:
    """Refine the plane for the registered section. Return None if that gains nothing."""
    section, plane = _straightened(opened, result, cut)
    (better,) = locator.refine([section], Fit((plane,), 0.0)).planes
    moves = (better(tissue_of(section)) - plane(tissue_of(section))) @ plane.normal
    if np.abs(moves).max() < _LEAST_MOVE * locator.volume.spacing.min():
        return None
    again = _registered(locator, attrs.evolve(opened, transform=result.transform), section, better)
    return again if again[0].verdict.severity <= result.verdict.severity else None
