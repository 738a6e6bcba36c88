"""Builds a volume from a manifest of sections."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs

from histowarp.cohorts.batch import read_rows, run_jobs, summary_folder
from histowarp.cohorts.workers import start_workers
from histowarp.composition.choosing import writer_for
from histowarp.composition.composer import create
from histowarp.composition.pipeline import PipelineSource, compose
from histowarp.composition.registry import Registry
from histowarp.files.ledger import discard
from histowarp.files.tables.writing import write_table
from histowarp.inputs.marks import read_annotations
from histowarp.interfaces.formats import Writer
from histowarp.interfaces.stacks import StackAligner
from histowarp.runs.storage import RECORD, read_run
from histowarp.runs.summaries import Outcome
from histowarp.values.errors import InputError
from histowarp.values.grid import Grid
from histowarp.values.length import parse_length
from histowarp.values.paths import FilePath
from histowarp.values.progress import Progress, log, silent
from histowarp.volumes.assembly import Assembly
from histowarp.volumes.linking import Linker
from histowarp.volumes.overlaps import overlap_doubts
from histowarp.volumes.overview import write_overview
from histowarp.volumes.placing import SectionJob
from histowarp.volumes.planes import PLANES, StackPlanes, arrange
from histowarp.volumes.planning import (
    StackPlan,
    plan_with_photographs,
    plan_without_photographs,
)

_FILES = (
    *("links.csv", "summary.csv", "volumes.csv", PLANES, "cuts.png", "index.html"),
    *(
        f"{name}.{end}"
        for name in ("volume", "labels")
        for end in ("ome.tif", "ome.zarr", "nii.gz")
    ),
)


@attrs.frozen(kw_only=True)
class Stack:
    """`outcomes` are in order of z. `volumes` has each annotated class, its label and its mm³."""

    path: Path
    frame: Grid
    outcomes: Sequence[Outcome]
    volumes: Sequence[Mapping[str, object]]


def stack(
    manifest: FilePath,
    output: FilePath,
    *,
    spacing: str | None = None,
    pixel_size: str | None = None,
    fixed_camera: bool = False,
    reach: int = 3,
    zarr: bool = False,
    nifti: bool = False,
    even_staining: bool = False,
    aligner: Any = None,
    writer: Any = None,
    pipeline: PipelineSource = "default",
    overrides: Mapping[str, Any] | None = None,
    registry: Registry | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    report: bool = True,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Stack:
    """Write `volume.ome.tif`, and a run into its frame for each section. Runs that hold are kept.

    Each image is linked to the next `reach` ones. Rows with one z are the parts of one section.
    `aligner` is a name, a table or a component, and `writer` is as for `warp`.
    """
    composed = compose(pipeline, overrides, registry)
    folder = Path(output)
    planes = arrange(read_rows(manifest, needs_fixed=False), spacing)
    if zarr and nifti:
        raise InputError("--zarr and --nifti each name the volume's format: choose one")
    rows, ending = planes.rows, "ome.zarr" if zarr else "nii.gz" if nifti else "ome.tif"
    _check(planes, reach, pixel_size, composed.registry)
    method = create(StackAligner, aligner, composed.registry)
    chosen = writer_for(Writer, folder / f"volume.{ending}", composed.registry, writer)
    with summary_folder(folder, _FILES, manifest, rows, overwrite) as scratch:
        with start_workers(jobs, scheduler, len(rows), progress) as workers:
            linker = Linker(
                rows=rows,
                folder=folder,
                pipeline=composed,
                workers=workers,
                report=report,
                overwrite=overwrite,
            )
            if rows[0].fixed:
                plan = plan_with_photographs(linker, method, reach, fixed_camera, pixel_size)
            else:
                plan = plan_without_photographs(linker, method, planes, reach, pixel_size)
            _drop_old_runs(folder, plan, overwrite)
            placed = run_jobs("Placing", list(plan.section_jobs.values()), workers)
            if doubted := _on_top_of_each_other(plan, planes, placed):
                plan = attrs.evolve(plan, section_jobs={**plan.section_jobs, **doubted})
                placed = run_jobs("Placing", list(plan.section_jobs.values()), workers)
        known = {**plan.errors, **dict(zip(plan.section_jobs, placed, strict=True))}
        outcomes = [known[row] for row in range(len(rows))]
        runs = {row: place.folder for row, place in plan.section_jobs.items() if known[row].verdict}
        if not runs:
            raise InputError(f"no section could be placed: {outcomes[0].reasons[0]}")
        shown = {row: run for row, run in runs.items() if row not in plan.unmatched} or runs
        volume = Assembly(
            planes=planes,
            frame=plan.frame,
            runs=shown,
            registry=composed.registry,
            writer=chosen,
            progress=progress,
            even_staining=even_staining,
        )
        volume.write_image(scratch / f"volume.{ending}")
        volumes = []
        if any(row.annotations for row in rows):
            volumes = volume.write_labels(scratch / f"labels.{ending}")
            write_table(scratch / "volumes.csv", volumes)
        for number, row in enumerate(rows):
            if row.annotations and number not in shown:
                log.warning(
                    f"{row.name} has no place in the volume, so its annotations are left out, "
                    "and its neighbours stand for it"
                )
        write_overview(scratch, manifest, volume, plan, outcomes, volumes, report=report)
    return Stack(
        path=folder / f"volume.{ending}", frame=plan.frame, outcomes=outcomes, volumes=volumes
    )


def _check(planes: StackPlanes, reach: int, pixel_size: str | None, registry: Registry) -> None:
    """Find now what would otherwise stop the work at its end."""
    if reach < 1:
        raise InputError(f"--reach must be 1 or more, not {reach}")
    if pixel_size is not None and parse_length(pixel_size) <= 0:
        raise InputError(f"--pixel-size must be above zero, not {pixel_size}")
    for row in planes.rows:
        if row.annotations:
            read_annotations(row.annotations, None, registry)


def _on_top_of_each_other(
    plan: StackPlan, planes: StackPlanes, placed: Sequence[Outcome]
) -> dict[int, SectionJob]:
    """Return the placements of the parts that overlap others of their section, with that doubt."""
    rows = [
        row for row, outcome in zip(plan.section_jobs, placed, strict=True) if not outcome.failed
    ]
    doubted = {}
    for parts in (parts for parts in planes.sections(rows) if len(parts) > 1):
        own = {row: plan.section_jobs[row] for row in parts}
        doubts = overlap_doubts([read_run(job.folder) for job in own.values()])
        for (row, job), reasons in zip(own.items(), doubts, strict=True):
            if reasons:
                judgement = job.judgement.doubted(reasons)
                doubted[row] = attrs.evolve(job, judgement=judgement)
    return doubted


def _drop_old_runs(folder: Path, plan: StackPlan, overwrite: bool) -> None:
    """The frame may have moved, so a section that is no longer placed must not keep its run."""
    for lost in plan.errors.values():
        if (folder / lost.name / RECORD).exists() and not overwrite:
            raise InputError(
                f"{lost.name} is in the finished volume, but now {lost.reasons[0]}: "
                "mend that, or use --overwrite to build the volume without it"
            )
    placed = {job.name for job in plan.section_jobs.values()}
    for record in folder.glob(f"[!.]*/{RECORD}"):
        if record.parent.name not in placed:
            with suppress(InputError):
                run = read_run(record.parent)
                if run.fingerprint and run.fixed.path is None:
                    discard(record.parent)
