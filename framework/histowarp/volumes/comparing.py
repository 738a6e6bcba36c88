"""Builds one stack in several ways, and compares them."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import attrs

from histowarp import numerics
from histowarp.cohorts.batch import read_rows, summary_folder
from histowarp.cohorts.compare import labels_of, measuring, write_comparison
from histowarp.cohorts.comparison import COMPARISON_FILES, Comparison
from histowarp.cohorts.manifest import Row
from histowarp.cohorts.row_files import filled_pipeline
from histowarp.cohorts.workers import Failure, Workers, start_workers
from histowarp.composition.measuring import measure_run
from histowarp.composition.pipeline import Pipeline, compose
from histowarp.composition.registry import Registry
from histowarp.composition.steps import Step
from histowarp.inputs.pair import Pair, open_pair
from histowarp.runs.storage import read_run
from histowarp.runs.summaries import Outcome
from histowarp.values.errors import InputError
from histowarp.values.paths import FilePath
from histowarp.values.progress import Progress, log, silent
from histowarp.volumes.stack import stack


def compare_stacks(
    manifest: FilePath,
    methods: Mapping[str, Mapping[str, Any]],
    output: FilePath,
    *,
    by: str | None = None,
    highest: bool = False,
    overrides: Mapping[str, Any] | None = None,
    registry: Registry | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    report: bool = True,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Comparison:
    """Build a stack with each method, in a folder of its name, and compare them as `compare` does.

    A method is keywords for `stack`, as in `{"near": {"reach": 1}, "fast": {"pipeline": "fast"}}`.
    A section is scored against its photograph, or else against the section before it.
    """
    if len(methods) < 2:
        raise InputError("a comparison needs at least two methods: repeat --pipeline")
    options = dict(zip(labels_of(methods), map(dict, methods.values()), strict=True))
    pipelines = {
        label: compose(own.pop("pipeline", "default"), overrides, registry)
        for label, own in options.items()
    }
    pipelines, highest = measuring(pipelines, by, highest)
    parts = [part for pipeline in pipelines.values() for part in pipeline.components.values()]
    rows, folder = read_rows(manifest, needs_fixed=False, components=parts), Path(output)

    def built(label: str) -> Sequence[Outcome]:
        return stack(
            manifest,
            folder / label,
            pipeline=pipelines[label],
            jobs=jobs,
            scheduler=scheduler,
            report=report,
            overwrite=overwrite,
            progress=lambda task, done, total: progress(f"{label}: {task}", done, total),
            **options[label],
        ).outcomes

    with summary_folder(folder, COMPARISON_FILES, manifest, rows, overwrite) as scratch:
        outcomes = {label: built(label) for label in options}
        if not rows[0].fixed:
            with start_workers(jobs, scheduler, len(rows), progress) as workers:
                outcomes = {
                    label: _between_neighbours(own, rows, folder / label, pipelines[label], workers)
                    for label, own in outcomes.items()
                }
        settings = "".join(f" {label} used {own}." for label, own in options.items() if own)
        partner = "its photograph" if rows[0].fixed else "the one before it, through the volume"
        comparison = Comparison(
            outcomes,
            by,
            highest,
            specimens=[rows[0].specimen or Path(manifest).stem] * len(rows),
            pipelines=pipelines,
            remark=f"Each method built a stack, and each section was paired with {partner}."
            + settings,
        )
        write_comparison(comparison, scratch, manifest, linked=report)
    return comparison


def _between_neighbours(
    sections: Sequence[Outcome],
    rows: Sequence[Row],
    folder: Path,
    pipeline: Pipeline,
    workers: Workers,
) -> list[Outcome]:
    """Give each section the figures of its pair with the one before, if both have a run."""
    by_name = {row.name: row for row in rows}
    placed = {section.name for section in sections if section.verdict}
    pairs = [
        (before, after)
        for before, after in pairwise(by_name[section.name] for section in sections)
        if {before.name, after.name} <= placed and (after.z is None or after.z != before.z)
    ]
    scores = workers.map("Scoring", partial(_score, folder.absolute(), pipeline), pairs)
    found = {section.name: section for section in sections}
    for (_, row), score in zip(pairs, scores, strict=True):
        if isinstance(score, Failure):
            log.warning(f"{row.name} is not scored: {score.cause}")
        else:
            found[row.name] = attrs.evolve(
                found[row.name], figures=score.figures, errors=score.errors, unit=score.unit
            )
    return list(found.values())


def _score(folder: Path, pipeline: Pipeline, rows: tuple[Row, Row]) -> Outcome:
    """Distances are in the first section's own image, so a volume gains nothing by shrinking."""
    sides = [row.pair.moving for row in rows]
    marked = all(side.landmarks for side in sides)
    fixed, moving = (
        attrs.evolve(side, guides=None, landmarks=side.landmarks if marked else None)
        for side in sides
    )
    opened = open_pair(Pair(fixed, moving, rows[1].pair.point_units), pipeline.registry)
    first, second = (read_run(folder / row.name) for row in rows)
    transform = numerics.best_guess(first.transform).inverse()
    transform = transform.then(numerics.best_guess(second.transform))
    files = dict(rows[1].column_files) | {
        column.replace("moving_", "fixed_", 1): file
        for column, file in rows[0].column_files.items()
        if column.startswith("moving_")
    }
    steps, figures = measure_run(
        filled_pipeline(pipeline, files),
        [attrs.evolve(opened.state, transform=transform)],
        [Step("stack", 0.0, transform)],
        opened.landmarks,
    )
    run = attrs.evolve(
        second, fixed=first.moving, steps=tuple(steps), metrics=figures, landmarks=opened.landmarks
    )
    return Outcome.of(rows[1].name, run)
