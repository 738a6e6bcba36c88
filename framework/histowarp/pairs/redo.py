"""Registers a run's images again, with more hints."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import attrs

from histowarp.composition.pipeline import PipelineSource, compose
from histowarp.inputs.images import ImageLike
from histowarp.inputs.masks import load_mask, mask_files
from histowarp.inputs.pair import OpenPair, Pair, open_pair
from histowarp.inputs.points import PointsLike
from histowarp.pairs.register import register_opened
from histowarp.pairs.result import Result
from histowarp.runs.opened import OpenRun, RunLike, open_run
from histowarp.values.errors import InputError
from histowarp.values.frames import FRAMES, Frame
from histowarp.values.progress import log


def redo(
    run: RunLike,
    *,
    fixed_guides: PointsLike | None = None,
    moving_guides: PointsLike | None = None,
    fixed_exclude: ImageLike | None = None,
    moving_exclude: ImageLike | None = None,
    pipeline: PipelineSource | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Result:
    """Register a run's images again with all that it was given, and return the new result.

    Guides replace its own, and regions to ignore are added to its own. The run stays as it is.
    """
    run = open_run(run)
    composed = compose(run.spec if pipeline is None else pipeline, overrides, run.registry)
    if pipeline is None and run.context.pipeline and not overrides:
        composed = attrs.evolve(composed, name=run.context.pipeline)
    options: dict[str, Any] = dict(run.hints)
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
    opened = open_pair(Pair.of(run.source("fixed"), run.source("moving"), options), run.registry)
    given = [
        Path(file) for file in (fixed_guides, moving_guides) if isinstance(file, str | PathLike)
    ]
    given += [file for region in added.values() for file in mask_files(region, run.registry)]
    result = register_opened(_as_before(opened, run, given), composed)
    context = attrs.evolve(result.context, row=run.context.row, index=run.context.index)
    return attrs.evolve(result, context=context)


def _image_options(run: OpenRun, frame: Frame) -> dict[str, Any]:
    record = getattr(run, frame)
    if run.context.reference or (record.path is None and record.pixel_size_source == "the volume"):
        raise InputError("this run is part of a volume or a scan: run `stack` or `locate` again")
    size = "{!r}x{!r}um".format(*record.grid.spacing) if record.grid.calibrated else None
    return {f"{frame}_pixel_size": size, f"{frame}_channel": record.channel}


def _as_before(opened: OpenPair, run: OpenRun, given: list[Path]) -> OpenPair:
    """The images were passed as sources, so their records and the landmarks are the run's."""
    records = {frame: getattr(run, frame).with_marks(given) for frame in FRAMES}
    if opened.started:  # The hints hold only a start's affine, and it may bend.
        start = run.steps[0].transform or opened.state.transform
        opened = attrs.evolve(opened, state=attrs.evolve(opened.state, transform=start))
    return attrs.evolve(opened, records=records, landmarks=run.landmarks)
