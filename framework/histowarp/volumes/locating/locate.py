"""Finds a section's plane in a scan, and registers it there."""

from collections.abc import Mapping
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
from histowarp.inputs.volumes import VolumeLike
from histowarp.interfaces.planes import Fit
from histowarp.pairs.result import Result
from histowarp.reports.run_folder import RUN_FILES
from histowarp.values.errors import InputError
from histowarp.values.paths import FilePath
from histowarp.values.progress import Progress, silent
from histowarp.values.verdict import Verdict
from histowarp.volumes.locating.doubts import search_verdict
from histowarp.volumes.locating.search import Search
from histowarp.volumes.locating.stacks import LocatedStack, is_stack, locate_stack
from histowarp.volumes.locating.subject import Subject, grid_around

_MOST_ROUNDS = 3
_SETTLED = 0.5
"""A plane that would move by less than this share of a voxel is kept."""


def locate(
    scan: VolumeLike,
    section: ImageLike,
    output: FilePath | None = None,
    *,
    axis: Literal["x", "y", "z"] | None = None,
    scan_voxel_size: str | None = None,
    moving_pixel_size: str | None = None,
    moving_mask: ImageLike | None = None,
    moving_exclude: ImageLike | None = None,
    moving_channel: str | int | None = None,
    moving_scene: int | None = None,
    moving_plane: int | None = None,
    finder: Any = "sweep",
    pipeline: PipelineSource = "default",
    overrides: Mapping[str, Any] | None = None,
    registry: Registry | None = None,
    report: bool = True,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Result | LocatedStack:
    """Find a section, or a blockface, in a NIfTI or NRRD `scan`, and store the run in `output`.

    The `Result`'s fixed image is the plane that was found. `axis` is the one of the scan's world
    that the section lies across, within 35°. `scan_voxel_size`, as in "25um" or "0.5x0.5x3mm",
    replaces its header's. `finder` is a name, a table or a component. The section's options
    are those of `register`.

    If `section` is a folder that `stack` wrote, all its sections are placed together, and
    `output` gets their runs and the volumes on the scan's grid.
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
    if isinstance(section, str | PathLike) and is_stack(Path(section)):
        if any(option is not None for option in attrs.astuple(given, recurse=False)[1:]):
            raise InputError("a stack's sections have their options already: drop --moving-...")
        search = Search.of(scan, scan_voxel_size, finder, axis, composed)
        return locate_stack(
            search, Path(section), Path(output) if output else None, report, overwrite, progress
        )
    if output is not None:
        check_folder(Path(output), RUN_FILES, overwrite=overwrite, inputs=given.files)
    result = _located(
        Search.of(scan, scan_voxel_size, finder, axis, composed), Subject.opened(given, composed)
    )
    if output is not None:
        result.save(output, overwrite=overwrite, report=report)
    return result


def _located(search: Search, subject: Subject) -> Result:
    volume, grid = search.volume, subject.side.grid
    fits = search.find([subject.section(grid_around([subject], grid))])
    verdict = search_verdict(volume, fits, subject.tissue_points, grid.calibrated)
    result = subject.registered(search, fits[0].planes[0], verdict.pose_lead)
    if Verdict.FAILED not in (verdict.verdict, result.verdict):
        for _ in range(_MOST_ROUNDS):
            if (better := _on_a_better_plane(search, subject, result, verdict.pose_lead)) is None:
                break
            result = better
    return verdict.applied(result)


def _on_a_better_plane(
    search: Search, subject: Subject, result: Result, lead: float
) -> Result | None:
    """The run has undone the section's bends and tears, which now no longer mislead the search."""
    assert result.location is not None
    mended = attrs.evolve(subject, transform=result.transform)
    plane = result.location.plane.after(result.fixed.grid.to_pixels)
    section = mended.section(grid_around([mended], result.fixed.grid))
    (better,) = search.refine([section], Fit((plane,), 0.0)).planes
    moves = (better(mended.tissue_points) - plane(mended.tissue_points)) @ plane.normal
    if np.abs(moves).max() < _SETTLED * search.volume.spacing.min():
        return None
    again = mended.registered(search, better, lead)
    return again if again.verdict.severity <= result.verdict.severity else None
