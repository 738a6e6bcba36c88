"""Runs several pipelines on one manifest, beside other tools' results, and compares them."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import attrs

from histowarp.cohorts.batch import jobs_for, read_rows, run_jobs, summary_folder
from histowarp.cohorts.comparison import COMPARISON_FILES, Comparison
from histowarp.cohorts.manifest import Row
from histowarp.cohorts.specimens import specimens_of
from histowarp.cohorts.workers import Workers, start_workers
from histowarp.composition.composer import create
from histowarp.composition.pipeline import Pipeline, PipelineSource, compose
from histowarp.composition.registry import Registry, unknown
from histowarp.files.tables.table import column_name
from histowarp.interfaces.assessment import Metric
from histowarp.reports.index_page import write_index
from histowarp.runs.summaries import Outcome, tally
from histowarp.values.errors import InputError
from histowarp.values.paths import FilePath
from histowarp.values.progress import Progress, silent

Pipelines = Sequence[FilePath] | Mapping[str, PipelineSource]


def compare(
    manifest: FilePath,
    pipelines: Pipelines,
    output: FilePath,
    *,
    given: str | Sequence[str] = (),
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
    """Write each pipeline's runs in a folder of its name, with tables, a plot and `index.html`.

    `given` are columns that name another tool's transform for each row, as `start` takes them.
    `by` names the figure to rank by, as in "dice.overlap"; its metric is added where it is missing.
    `highest` says that more is better, for a metric that does not say so itself.
    """
    columns = [given] if isinstance(given, str) else list(given)
    composed = _composed(pipelines, overrides, registry, others=len(columns))
    starts = dict(zip(labels_of([*composed, *columns])[len(composed) :], columns, strict=True))
    composed |= {
        label: _pipeline_for_given(overrides or {}, registry, alone=not composed)
        for label in starts
    }
    composed, highest = measuring(composed, by, highest)
    parts = [part for pipeline in composed.values() for part in pipeline.components.values()]
    rows = read_rows(manifest, components=parts, file_columns=columns)
    for column in columns:
        _check_given(rows, column, manifest)
    folder = Path(output)
    with (
        summary_folder(folder, COMPARISON_FILES, manifest, rows, overwrite) as scratch,
        start_workers(jobs, scheduler, len(rows), progress) as workers,
    ):
        found = run_each(
            composed, rows, folder, workers, starts, report=report, overwrite=overwrite
        )
        comparison = attrs.evolve(found, by=by, highest=highest)
        write_comparison(comparison, scratch, manifest, linked=report)
    return comparison


def run_each(
    pipelines: Mapping[str, Pipeline],
    rows: Sequence[Row],
    folder: Path,
    workers: Workers,
    starts: Mapping[str, str],
    *,
    report: bool,
    overwrite: bool,
) -> Comparison:
    """`starts` has, for some of the pipelines, the column that holds each row's start."""
    outcomes = {}
    for label, pipeline in pipelines.items():
        own = _started(rows, starts[label]) if label in starts else rows
        work = jobs_for(
            own,
            attrs.evolve(pipeline, name=label),
            folder / label,
            report=report,
            overwrite=overwrite,
            index="../../index.html",
        )
        done = {outcome.name: outcome for outcome in run_jobs(label, work, workers)}
        empty = (f"`{starts.get(label)}` is empty",)
        outcomes[label] = [done.get(r.name) or Outcome(name=r.name, reasons=empty) for r in rows]
    return Comparison(outcomes, specimens=specimens_of(rows), pipelines=pipelines, given=[*starts])


def write_comparison(
    comparison: Comparison, folder: Path, manifest: FilePath, *, linked: bool
) -> None:
    figures = {key for _, outcome in comparison.runs for key in outcome.figures}
    if comparison.by and figures and comparison.by not in figures:
        raise InputError(f"--by: {unknown('figure', comparison.by, figures)}. The runs are kept.")
    verdicts = " ".join(f"{label}: {tally(some)}." for label, some in comparison.outcomes.items())
    headline = f"{comparison.conclusion} {verdicts}"
    write_index(
        folder, manifest, headline, comparison.write(folder), comparison.runs, linked=linked
    )


def _composed(
    pipelines: Pipelines,
    overrides: Mapping[str, Any] | None,
    registry: Registry | None,
    others: int = 0,
) -> dict[str, Pipeline]:
    """Compose the pipelines by label. So many `others` also take part."""
    listed: Any = [pipelines] if isinstance(pipelines, str | PathLike) else pipelines
    if len(listed) + others < 2:
        raise InputError("a comparison needs at least two pipelines: repeat --pipeline or --given")
    named = isinstance(listed, Mapping)
    labels = labels_of(listed if named else (Path(source).stem for source in listed))
    sources = zip(labels, listed.values() if named else listed, strict=True)
    return {label: compose(source, overrides, registry) for label, source in sources}


def measuring(
    pipelines: Mapping[str, Pipeline], by: str | None, highest: bool
) -> tuple[dict[str, Pipeline], bool]:
    """Give every pipeline the metric of a figure, and say whether more of it is better."""
    if by is None:
        if highest:
            raise InputError("--highest is for a figure that --by names")
        return dict(pipelines), False
    name, _, wanted = by.partition(".")
    if not wanted:
        raise InputError(f"--by {by}: write METRIC.FIGURE, as summary.csv's columns are named")
    present = (metric for p in pipelines.values() for metric in p.metrics if metric.name == name)
    metric = next(present, None) or create(Metric, name, next(iter(pipelines.values())).registry)
    changed = {
        label: compose(p, {"metrics": [*(m for m in p.metrics if m.name != name), metric]})
        for label, p in pipelines.items()
    }
    return changed, highest or wanted.partition(":")[0] in metric.best_when_high


def _pipeline_for_given(
    overrides: Mapping[str, Any], registry: Registry | None, *, alone: bool
) -> Pipeline:
    """Return the pipeline that keeps a start. It skips overrides of other pipelines' stages."""
    preset = (registry or Registry.installed()).defaults("presets")["given"]
    plain = compose(preset, registry=registry)
    heads = {*plain.spec, *plain.stages}
    own = {k: v for k, v in overrides.items() if alone or k.partition(".")[0] in heads}
    return compose(preset, own, registry)


def _check_given(rows: Sequence[Row], column: str, manifest: FilePath) -> None:
    files = [row.options["start"] for row in _started(rows, column)]
    if not files:
        known = {name for row in rows for name in row.notes}
        raise InputError(
            f"--given {column}: {manifest} has no such column, or it is empty; "
            f"your own columns are: {', '.join(sorted(known)) or 'none'}"
        )
    if not any(file.exists() for file in files):
        raise InputError(
            f"--given {column}: none of its files exists, such as {files[0]}; "
            "paths are relative to the manifest"
        )


def _started(rows: Sequence[Row], column: str) -> list[Row]:
    return [
        attrs.evolve(row, options={**row.options, "start": file})
        for row in rows
        if (file := row.column_files.get(column_name(column)))
    ]


def labels_of(names: Iterable[str]) -> list[str]:
    """Return distinct names that can be folders."""
    labels: list[str] = []
    for name in names:
        label = stem = re.sub(r"[^\w+-]", "_", name) or "pipeline"
        for number in itertools.count(2):
            if label.casefold() not in map(str.casefold, labels):
                break
            label = f"{stem}-{number}"
        labels.append(label)
    return labels
