"""Registers every row of a manifest."""

import operator
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from histowarp.cohorts.manifest import Row, read_manifest
from histowarp.cohorts.resuming import Job, pipeline_digest
from histowarp.cohorts.row_files import columns_for
from histowarp.cohorts.submission import SUBMISSION, write_submission
from histowarp.cohorts.workers import Failure, Workers, start_workers
from histowarp.composition.pipeline import Pipeline, PipelineSource, compose
from histowarp.composition.registry import Registry
from histowarp.files.identity import has_digest
from histowarp.files.output import holds_only, new_folder
from histowarp.files.tables.writing import write_table
from histowarp.interfaces.component import Component
from histowarp.reports.index_page import write_index
from histowarp.runs.storage import RECORD, read_run
from histowarp.runs.summaries import Outcome, tally
from histowarp.values.errors import InputError
from histowarp.values.paths import FilePath
from histowarp.values.progress import Progress, log, silent

SUMMARY_FILES = "summary.csv", "pieces.csv", "index.html", SUBMISSION


def batch(
    manifest: FilePath,
    output: FilePath,
    *,
    pipeline: PipelineSource = "default",
    overrides: Mapping[str, Any] | None = None,
    registry: Registry | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    report: bool = True,
    overwrite: bool = False,
    progress: Progress = silent,
) -> list[Outcome]:
    """Write a run for each row, `summary.csv`, `pieces.csv` and `index.html`.

    Runs that are up to date are kept. BIRL's table, or a row with only moving landmarks, adds
    `submission.zip`.
    """
    composed = compose(pipeline, overrides, registry)
    rows = read_rows(manifest, components=composed.components.values())
    folder = Path(output)
    with (
        summary_folder(folder, SUMMARY_FILES, manifest, rows, overwrite) as scratch,
        start_workers(jobs, scheduler, len(rows), progress) as workers,
    ):
        work = jobs_for(rows, composed, folder, report=report, overwrite=overwrite)
        outcomes = run_jobs("Registering", work, workers)
        write_summary(scratch / "summary.csv", rows, outcomes)
        pieces = [{"name": o.name, **piece} for o in outcomes for piece in o.pieces]
        write_table(scratch / "pieces.csv", pieces)
        if any(row.from_birl or row.unpaired_landmarks for row in rows):
            write_submission(scratch / SUBMISSION, folder, rows, outcomes, composed.registry)
        runs = [(outcome.name, outcome) for outcome in outcomes]
        write_index(scratch, manifest, f"{tally(outcomes)}.", [], runs, linked=report)
    return outcomes


def read_rows(
    manifest: FilePath,
    *,
    needs_fixed: bool = True,
    components: Collection[Component] = (),
    file_columns: Collection[str] = (),
) -> list[Row]:
    """Read a manifest, and say at once what it lacks: files, or columns that `components` use."""
    wanted = columns_for(components)
    rows = read_manifest(manifest, needs_fixed=needs_fixed, file_columns=[*wanted, *file_columns])
    for column in sorted(wanted - {name for row in rows for name in row.column_files}):
        log.warning(f"a component takes a file from the column `{column}`, and no row has one")
    missing = [(row, file) for row in rows for file in row.files if not file.exists()]
    if len({row.name for row, _ in missing}) == len(rows):
        raise InputError(
            f"no row of {manifest} can run: {missing[0][1]} does not exist, for one; "
            "paths are relative to the manifest"
        )
    for row, file in missing[:10]:
        log.warning(f"{row.name} will not run: {file} does not exist")
    return rows


@contextmanager
def summary_folder(
    folder: Path, names: Sequence[str], manifest: FilePath, rows: Sequence[Row], overwrite: bool
) -> Iterator[Path]:
    """Lock a folder of runs, and yield a scratch folder for the files that sum them up.

    Those of the same job and cohort are brought up to date. Any others need `overwrite`.
    """
    if not overwrite and (not holds_only(folder, names) or _holds_other_cohort(folder, rows)):
        raise InputError(f"{folder} holds other finished output: use --overwrite to replace it")
    inputs = {Path(manifest), *(file for row in rows for file in row.files)}
    inputs |= {file for row in rows for file in row.column_files.values()}
    inputs |= {row.unpaired_landmarks for row in rows if row.unpaired_landmarks}
    with new_folder(folder, names, overwrite=True, inputs=inputs, in_place=True) as scratch:
        yield scratch


def _holds_other_cohort(folder: Path, rows: Sequence[Row]) -> bool:
    """Say whether the folder has runs, and none is of a row's name and moving image."""
    images = {row.name: row.moving for row in rows}
    found = False
    for record in chain(folder.glob(f"[!.]*/{RECORD}"), folder.glob(f"[!._]*/[!.]*/{RECORD}")):
        with suppress(InputError):
            stored = read_run(record.parent).moving
            found = True
            image = images.get(record.parent.name)
            if image and image.resolve() == stored.path:
                return False
            if image and image.exists() and has_digest(stored.digest, image, [image]):
                return False
    return found


def jobs_for(
    rows: Sequence[Row],
    pipeline: Pipeline,
    folder: Path,
    *,
    report: bool,
    overwrite: bool,
    index: str = "../index.html",
) -> list[Job]:
    job = partial(
        Job,
        pipeline=pipeline,
        pipeline_digest=pipeline_digest(pipeline),
        report=report,
        overwrite=overwrite,
        index=index,
    )
    wanted = columns_for(pipeline.components.values())
    return [
        job(
            name=row.name,
            pair=row.pair,
            folder=folder.absolute() / row.name,
            column_files={name: file for name, file in row.column_files.items() if name in wanted},
        )
        for row in rows
    ]


def run_jobs(task: str, jobs: Sequence[Any], workers: Workers) -> list[Outcome]:
    """Each job has a `name` and `files`, and returns its outcome when it is called."""
    results: list[Outcome | Failure] = workers.map(task, operator.call, jobs)
    return [
        Outcome.of_error(job.name, result.cause, job.files)
        if isinstance(result, Failure)
        else result
        for job, result in zip(jobs, results, strict=True)
    ]


def write_summary(path: Path, rows: Sequence[Row], outcomes: Sequence[Outcome]) -> None:
    def record(row: Row, outcome: Outcome) -> dict[str, object]:
        own = outcome.record()
        notes = {"specimen": row.specimen or None, **row.notes}
        return own | {f"manifest_{k}" if k in own else k: v for k, v in notes.items() if v}

    write_table(path, [record(*pair) for pair in zip(rows, outcomes, strict=True)])
