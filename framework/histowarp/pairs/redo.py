"""Registers a run's images again, with other guides, masks or regions to ignore."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any

import attrs

from histowarp.composition.pipeline import Pipeline, PipelineSource, compose
from histowarp.composition.registry import unknown
from histowarp.inputs.images import ImageLike
from histowarp.inputs.masks import load_mask, mask_files
from histowarp.inputs.pair import OpenPair, Pair, open_pair
from histowarp.inputs.points import PointsLike
from histowarp.inputs.volumes import VolumeLike
from histowarp.pairs.on_plane import RedoPlane, register_at_start
from histowarp.pairs.register import register_opened
from histowarp.pairs.result import Result
from histowarp.runs.corrections import REGION_HINTS, Correction, file_of, key_of, read_correction
from histowarp.runs.opened import OpenRun, RunLike, open_run
from histowarp.runs.storage import RECORD
from histowarp.values.errors import InputError, SpecError
from histowarp.values.frames import FRAMES, Frame
from histowarp.values.paths import FilePath
from histowarp.values.progress import log

_DROPPED = {
    "guides": ("fixed_guides", "moving_guides"),
    "start": ("start",),
    **{name.replace("_", "-"): (name,) for name in REGION_HINTS},
}


def redo(
    run: RunLike,
    *,
    correction: Correction | FilePath | None = None,
    fixed_guides: PointsLike | None = None,
    moving_guides: PointsLike | None = None,
    fixed_exclude: ImageLike | None = None,
    moving_exclude: ImageLike | None = None,
    fixed_mask: ImageLike | None = None,
    moving_mask: ImageLike | None = None,
    drop: Collection[str] = (),
    depth: str | None = None,
    scan: VolumeLike | None = None,
    scan_mask: VolumeLike | None = None,
    pipeline: PipelineSource | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Result:
    """Register a run's images again with all that it was given, and return the new result.

    `correction` is a file that this run's report saved. Guides and masks replace the run's own,
    and regions to ignore are added to its own. `drop` names what to leave out first: "guides",
    "start", "fixed-exclude", "moving-exclude", "fixed-mask" or "moving-mask". The run stays as
    it is.

    `depth`, as in "-0.5mm", moves a located section's plane away from its viewer. `scan` and
    `scan_mask` are as for `locate`, and are needed with it only if they are DICOM or have moved.
    """
    given = list(filter(None, [file_of(correction)]))
    if not (correction is None or isinstance(correction, Correction)):
        correction = read_correction(correction)
    run = run_for(run, correction)
    composed = (
        _own_pipeline(run, overrides)
        if pipeline is None
        else compose(pipeline, overrides, run.registry)
    )
    options: dict[str, Any] = correction.applied_to(run) if correction else dict(run.hints)
    options = _without(options, [drop] if isinstance(drop, str) else drop)
    redo_plane = RedoPlane.of(run, depth, scan, scan_mask)
    options = redo_plane.hints(options) if redo_plane else options
    masks = {"fixed_mask": fixed_mask, "moving_mask": moving_mask}
    options |= {name: mask for name, mask in masks.items() if mask is not None}
    if fixed_guides is not None or moving_guides is not None:
        options |= {"fixed_guides": fixed_guides, "moving_guides": moving_guides, "start": None}
    added: dict[Frame, ImageLike | None] = {"fixed": fixed_exclude, "moving": moving_exclude}
    for frame, region in added.items():
        options |= _image_options(run, frame)
        name, record = f"{frame}_exclude", getattr(run, frame)
        if mask := load_mask(region, record, run.registry, f"--{frame}-exclude", may_be_empty=True):
            options[name] = mask.covers(mask.grid) | options.get(name, False)
    if run.versions.get("histowarp") == "0.1.0" and (run.fixed.marks or run.moving.marks):
        log.warning(
            "histowarp 0.1 stored no guides or masks, so any that this run had are not used"
        )
    fixed = redo_plane.image if redo_plane else run.source("fixed")
    opened = open_pair(Pair.of(fixed, run.source("moving"), options), run.registry)
    given += [
        Path(file) for file in (fixed_guides, moving_guides) if isinstance(file, str | PathLike)
    ]
    regions = *added.values(), *masks.values()
    given += [file for region in regions for file in mask_files(region, run.registry)]
    keeps_start = (
        redo_plane and redo_plane.keeps_pose(options) and pipeline is None and not overrides
    )
    register = register_at_start if keeps_start else register_opened
    result = register(_as_before(opened, run, given), composed)
    context = attrs.evolve(result.context, row=run.context.row, index=run.context.index)
    result = attrs.evolve(result, context=context)
    return redo_plane.applied(result) if redo_plane else result


def run_for(run: RunLike, correction: Correction | None) -> OpenRun:
    """Open the run that a correction was made on. It may lie anywhere within a folder."""
    if correction is None:
        return open_run(run)
    if isinstance(run, OpenRun) or not Path(run).is_dir() or (Path(run) / RECORD).exists():
        if key_of(opened := open_run(run)) != correction.key:
            raise InputError(
                f"this correction was made on another run than {opened.folder or 'this one'}, or "
                "before it was replaced: use the command that its report shows now"
            )
        return opened
    for record in Path(run).rglob(RECORD):
        with suppress(InputError):
            if key_of(opened := open_run(record.parent)) == correction.key:
                return opened
    raise InputError(
        f"the run that this correction was made on is not in {Path(run).resolve()}: "
        "give its folder, or one that holds it"
    )


def folder_beside(run: Path) -> Path:
    """Return the first free one of RUN-corrected, RUN-corrected-2 and so on."""
    run = run.resolve() if run.name in ("", "..") else run
    stem = re.sub(r"-corrected(-\d+)?$", "", run.name) + "-corrected"
    folders = (run.with_name(stem + f"-{number}" * (number > 1)) for number in count(1))
    return next(folder for folder in folders if not folder.exists())


def _own_pipeline(run: OpenRun, overrides: Mapping[str, Any] | None) -> Pipeline:
    """An earlier release's preset may hold options that are gone, so today's stands in for it."""
    name = run.context.pipeline
    try:
        own = attrs.evolve(compose(run.spec, registry=run.registry), name=name)
    except SpecError as error:
        if name in (entry.name for entry in run.registry.entries if entry.kind == "preset"):
            return compose(name, overrides, run.registry)
        raise InputError(
            f"this run's pipeline can no longer be built, so choose one with --pipeline: {error}"
        ) from None
    # Applied apart, so that a wrong override is not blamed on the stored pipeline.
    return compose(own, overrides) if overrides else own


def _without(hints: dict[str, Any], drop: Collection[str]) -> dict[str, Any]:
    for name in set(drop) - _DROPPED.keys():
        raise InputError(unknown("thing to drop", name, _DROPPED))
    dropped = {hint for name in drop for hint in _DROPPED[name]}
    return {name: hint for name, hint in hints.items() if name not in dropped}


def _image_options(run: OpenRun, frame: Frame) -> dict[str, Any]:
    record = getattr(run, frame)
    in_volume = record.path is None and record.pixel_size_source == "the volume"
    if in_volume or (run.context.reference and not run.location):
        raise InputError("this run is part of a volume: run `stack` again")
    return {f"{frame}_pixel_size": record.pixel_size_option, f"{frame}_channel": record.channel}


def _as_before(opened: OpenPair, run: OpenRun, given: list[Path]) -> OpenPair:
    """Restore what reopening from sources has lost: the files' records, landmarks and start."""
    records = {frame: getattr(run, frame).with_marks(given) for frame in FRAMES}
    if opened.started:  # The hints hold only a start's affine, and it may bend.
        start = run.steps[0].transform or opened.state.transform
        opened = attrs.evolve(opened, state=attrs.evolve(opened.state, transform=start))
    return attrs.evolve(opened, records=records, landmarks=run.landmarks)
