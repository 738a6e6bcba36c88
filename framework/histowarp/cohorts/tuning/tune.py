"""Tunes a pipeline on a manifest."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from histowarp.cohorts.batch import read_rows, summary_folder
from histowarp.cohorts.compare import run_each
from histowarp.cohorts.comparison import COMPARISON_FILES, Comparison
from histowarp.cohorts.manifest import Row
from histowarp.cohorts.specimens import specimens_of
from histowarp.cohorts.tuning.report import (
    conclusion,
    fold_table,
    values_section,
    write_figures,
    write_validation,
)
from histowarp.cohorts.tuning.scoring import Scorer
from histowarp.cohorts.tuning.search import CandidateSearch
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

_FILES = (
    *("tuned.toml", "validation.csv", "sensitivity.png", "sensitivity.svg", "sensitivity.csv"),
    *("grids.png", "grids.svg", *COMPARISON_FILES),
)


@attrs.frozen(kw_only=True)
class Tuning:
    """`values` are the options that changed. `gain` is cross-validated, where that can be done.

    `folds` are the rows of `validation.csv`.
    """

    pipeline: Pipeline
    values: Candidate
    gain: float | None
    folds: Sequence[Mapping[str, object]]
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
    optimizer: Any = None,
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
    goal = create(Objective, objective, start.registry) if objective else None
    rows = read_rows(manifest, components=[*start.components.values(), *filter(None, [goal])])
    folder = Path(output)
    space = Space.of(start, vary)
    goal = _objective(goal, rows, start.registry)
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
        search = CandidateSearch(space, scorer, refiner, evaluations)
        specimens = specimens_of(rows)
        groups = specimens if len(set(specimens)) > 1 else [row.name for row in rows]
        limits = goal.alternation
        found = search.alternate(*limits) if limits else search.coarse_then_fine(groups)
        values = found.best if found.helps else {}
        both = {"start": start, "tuned": compose(start, values)}
        comparison = run_each(both, rows, folder, workers, {}, report=report, overwrite=False)
        tuning = Tuning(
            pipeline=both["tuned"],
            values=values,
            gain=found.gain,
            folds=fold_table(rows, space, found),
            conclusion=conclusion(found, goal, specimens),
            comparison=attrs.evolve(comparison, tuned=True),
        )
        sections = [values_section(space, values), write_validation(scratch, tuning.folds, goal)]
        sections += write_figures(scratch, space, scorer, values) if report else []
        sections += tuning.comparison.write(scratch)
        runs = tuning.comparison.runs
        write_index(scratch, manifest, tuning.conclusion, sections, runs, linked=report)
        (scratch / "tuned.toml").write_text(
            f"# {tuning.conclusion}\n{tuning.pipeline.to_toml()}", "utf-8"
        )
    return tuning


def _objective(given: Objective | None, rows: Sequence[Row], registry: Registry) -> Objective:
    without_landmarks = [row.name for row in rows if "fixed_landmarks" not in row.options]
    usual, fallback = (
        registry.defaults("objectives")[f"{way}_landmarks"] for way in ("with", "without")
    )
    goal = given or create(Objective, fallback if without_landmarks else usual, registry)
    if goal.needs_landmarks and without_landmarks:
        raise InputError(
            f"the objective {goal.name!r} needs landmarks, and {without_landmarks[0]} has none: "
            f"use --objective {fallback}"
        )
    return goal
