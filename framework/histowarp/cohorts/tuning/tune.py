"""Tunes a pipeline on a manifest."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from histowarp.cohorts.batch import read_rows, summary_folder
from histowarp.cohorts.compare import COMPARISON_FILES, Comparison, run_each
from histowarp.cohorts.manifest import Row
from histowarp.cohorts.tuning.findings import (
    conclusion,
    values_section,
    write_figures,
    write_validation,
)
from histowarp.cohorts.tuning.scoring import Scorer
from histowarp.cohorts.tuning.search import Search
from histowarp.cohorts.tuning.space import Candidate, Space
from histowarp.cohorts.workers import start_workers
from histowarp.composition.composer import create
from histowarp.composition.pipeline import Pipeline, PipelineSource, compose
from histowarp.composition.registry import Registry
from histowarp.files.output import check_folder
from histowarp.interfaces.assessment import Objective
from histowarp.interfaces.backends import Optimizer
from histowarp.reports.index_page import write_index
from histowarp.values.errors import InputError
from histowarp.values.paths import FilePath
from histowarp.values.progress import Progress, silent

_FILES = "tuned.toml", "validation.csv", "sensitivity.png", "grids.png", *COMPARISON_FILES


@attrs.frozen(kw_only=True)
class Tuning:
    """`values` are the options that changed. `gain` is cross-validated, where that can be done."""

    pipeline: Pipeline
    values: Candidate
    gain: float | None
    conclusion: str
    comparison: Comparison


def tune(
    manifest: FilePath,
    output: FilePath,
    *,
    pipeline: PipelineSource = "default",
    overrides: Mapping[str, Any] | None = None,
    registry: Registry | None = None,
    objective: Any = None,
    vary: Mapping[str, tuple[float, float]] | None = None,
    optimizer: Any = "nelder-mead",
    evaluations: int = 40,
    jobs: int | None = None,
    scheduler: str | None = None,
    report: bool = True,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Tuning:
    """Write `tuned.toml`, and compare the starting and the tuned pipeline on the manifest.

    `objective` and `optimizer` are each a name, a table or a component. One evaluation scores one
    candidate on every pair.
    """
    start = compose(pipeline, overrides, registry)
    rows = read_rows(manifest)
    folder = Path(output)
    space = Space.of(start, vary)
    goal = _objective(objective, rows, start.registry)
    refiner = create(Optimizer, optimizer, start.registry)
    if evaluations < 2:
        raise InputError(f"--evaluations must be 2 or more, not {evaluations}")
    check_folder(folder, _FILES, overwrite=overwrite)
    first = min(list(start.stages).index(axis.path.partition(".")[0]) for axis in space.axes)
    with (
        summary_folder(folder, _FILES, manifest, rows, overwrite) as scratch,
        start_workers(jobs, scheduler, len(rows), progress) as workers,
        tempfile.TemporaryDirectory(dir=scratch) as states,
    ):
        scorer = Scorer(start, goal, first, rows, Path(states).absolute(), workers)
        scorer.prepare()
        search = Search(space, scorer, refiner, evaluations)
        groups = _groups(rows)
        limits = goal.alternation
        found = search.alternate(*limits) if limits else search.coarse_then_fine(groups)
        values = found.best if found.gain is None or found.gain > 0 else {}
        both = {"start": start, "tuned": compose(start, values)}
        tuning = Tuning(
            pipeline=both["tuned"],
            values=values,
            gain=found.gain,
            conclusion=conclusion(found, goal, groups),
            comparison=run_each(both, rows, folder, workers, report=report, overwrite=False),
        )
        sections = [values_section(space, values), write_validation(scratch, rows, found, goal)]
        sections += write_figures(scratch, space, scorer, values) if report else []
        sections += tuning.comparison.write(scratch)
        runs = tuning.comparison.runs
        write_index(scratch, manifest, tuning.conclusion, sections, runs, linked=report)
        (scratch / "tuned.toml").write_text(
            f"# {tuning.conclusion}\n{tuning.pipeline.to_toml()}", "utf-8"
        )
    return tuning


def _objective(given: Any, rows: Sequence[Row], registry: Registry) -> Objective:
    unmarked = [row.name for row in rows if "fixed_landmarks" not in row.options]
    goal = create(Objective, given or ("known-warp" if unmarked else "tre"), registry)
    if goal.needs_landmarks and unmarked:
        raise InputError(
            f"the objective {goal.name!r} needs landmarks, and {unmarked[0]} has none: "
            "use --objective known-warp"
        )
    return goal


def _groups(rows: Sequence[Row]) -> list[str]:
    if len({row.specimen for row in rows} - {""}) < 2:
        return [row.name for row in rows]
    return [row.specimen.casefold() or f"/{row.name}" for row in rows]
