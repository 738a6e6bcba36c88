"""Registers one pair."""

from collections.abc import Callable, Mapping
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, Never, TypeVar

import attrs
from numpy.typing import ArrayLike

from histowarp import numerics
from histowarp.composition.execution import run_stages
from histowarp.composition.measuring import measure_run
from histowarp.composition.pipeline import Pipeline, PipelineSource, compose
from histowarp.composition.registry import Registry
from histowarp.composition.steps import with_last_transform
from histowarp.composition.verdicts import assess
from histowarp.files.output import check_folder
from histowarp.inputs.images import ImageLike
from histowarp.inputs.pair import PAIR_OPTIONS, OpenPair, Pair, open_pair
from histowarp.inputs.points import PointsLike
from histowarp.inputs.record import ImageRecord
from histowarp.interfaces.findings import Depth
from histowarp.interfaces.side import Side
from histowarp.pairs.result import Result
from histowarp.reports.run_folder import RUN_FILES, store
from histowarp.runs.pieces import matched_map, pieces_of, unmatched_share
from histowarp.runs.record import Context, Run
from histowarp.values.arrays import box_of
from histowarp.values.frames import Frame
from histowarp.values.paths import FilePath

A = TypeVar("A")
B = TypeVar("B")


def register(
    fixed: ImageLike,
    moving: ImageLike,
    *,
    pipeline: PipelineSource = "default",
    overrides: Mapping[str, Any] | None = None,
    registry: Registry | None = None,
    fixed_pixel_size: str | None = None,
    moving_pixel_size: str | None = None,
    fixed_landmarks: PointsLike | None = None,
    moving_landmarks: PointsLike | None = None,
    fixed_guides: PointsLike | None = None,
    moving_guides: PointsLike | None = None,
    fixed_mask: ImageLike | None = None,
    moving_mask: ImageLike | None = None,
    fixed_exclude: ImageLike | None = None,
    moving_exclude: ImageLike | None = None,
    fixed_channel: str | int | None = None,
    moving_channel: str | int | None = None,
    fixed_scene: int | None = None,
    moving_scene: int | None = None,
    fixed_plane: int | None = None,
    moving_plane: int | None = None,
    point_units: str | None = None,
    start: FilePath | ArrayLike | None = None,
    **unknown: Never,
) -> Result:
    """Register `moving` to `fixed`, each a path, an array or an `ImageSource`.

    `pipeline`, `overrides` and `registry` are as for `compose`. For either image:

    - `pixel_size` is text with a unit, as in "25um" or "193x186um". By default, the file's own.
    - `landmarks` only measure the error, and `guides` steer. Each is a file or (n, 2) points,
      paired by row with the other image's, in `point_units`: "px", "um" or "mm". By default,
      in pixels, or as the file's program writes them.
    - `mask` says where the tissue is, and `exclude` what to ignore. Each is a file of annotations,
      or an image of the same extent that is not zero in the region.
    - `channel` is the one to register on, by name or by number. It, `scene` and `plane` count
      from 1.

    `start` replaces the pose search: a 3 x 3 matrix from moving to fixed pixels, or its file.
    """
    given = locals()
    options = {name: given[name] for name in PAIR_OPTIONS} | unknown
    return register_pair(Pair.of(fixed, moving, options), compose(pipeline, overrides, registry))


def register_into(
    folder: Path, pair: Pair, pipeline: Pipeline, *, report: bool, overwrite: bool
) -> Result:
    """Register and store, refusing an unusable folder before the work."""
    check_folder(folder, RUN_FILES, overwrite=overwrite, inputs=pair.files)
    result = register_pair(pair, pipeline)
    store(result, folder, overwrite=overwrite, report=report, inputs=pair.files)
    return result


def register_pair(pair: Pair, pipeline: Pipeline) -> Result:
    return register_opened(open_pair(pair, pipeline.registry), pipeline)


def register_opened(opened: OpenPair, pipeline: Pipeline) -> Result:
    states, stages = run_stages(pipeline, opened.state)
    state = states[-1]
    assessment, measured = _side_by_side(
        lambda: assess(pipeline.judge, state),
        lambda: measure_run(pipeline, states, stages, opened.landmarks),
    )
    judgement, (steps, figures) = assessment.whole, measured
    confidence, pieces = matched_map(assessment.placed, state.grid), pieces_of(state, assessment)
    depth = assessment.placed[0][0].finding(Depth)
    run = Run(
        fixed=_with_tissue(opened.records["fixed"], state.fixed),
        moving=_with_tissue(opened.records["moving"], state.moving),
        steps=tuple(with_last_transform(steps, assessment.transform)),
        grid=state.grid,
        verdict=judgement.verdict,
        reasons=tuple(judgement.reasons),
        metrics=figures,
        evidence={**state.evidence, **judgement.figures},
        spec=pipeline.spec,
        versions=versions_of(pipeline),
        landmarks=opened.landmarks,
        confidence=confidence,
        pieces=pieces,
        context=Context(pipeline=pipeline.name),
        hints=opened.hints,
        finest_pixel=depth.pixel if depth else None,
        unmatched=unmatched_share(confidence, state.fixed, pieces),
    )
    views: dict[Frame, numerics.Scan] = {
        "fixed": opened.state.fixed.scan,
        "moving": opened.state.moving.scan,
    }
    return Result.of(run, pipeline.registry, sources=opened.sources, views=views)


def _side_by_side(first: Callable[[], A], second: Callable[[], B]) -> tuple[A, B]:
    tasks: list[Callable[[], Any]] = [first, second]
    one, other = numerics.parallel_map(lambda task: task(), tasks)
    return one, other


def versions_of(pipeline: Pipeline) -> dict[str, str]:
    entries = (pipeline.registry.entry_of(type(part)) for part in pipeline.components.values())
    return _library_versions() | {entry.distribution: entry.version for entry in entries}


@cache
def _library_versions() -> dict[str, str]:
    return {name: metadata.version(name) for name in ("histowarp", "numpy", "scipy", "numba")}


def _with_tissue(record: ImageRecord, side: Side) -> ImageRecord:
    if side.tissue is None:
        return record
    return attrs.evolve(record, tissue=tuple(box_of(side.tissue_points).ravel().tolist()))
