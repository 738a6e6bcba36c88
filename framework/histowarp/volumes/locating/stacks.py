"""Places all the sections of a stack in a scan together."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs
import numpy as np

from histowarp.files.output import check_folder, new_folder
from histowarp.files.scratch import finish_move
from histowarp.files.tables.writing import write_table
from histowarp.files.text import open_text
from histowarp.inputs.pair import ImageOptions
from histowarp.pairs.result import Result
from histowarp.reports.index_page import Section, write_index
from histowarp.reports.run_folder import RUN_FILES, store
from histowarp.runs.storage import read_run
from histowarp.runs.summaries import Outcome, tally
from histowarp.values.errors import InputError
from histowarp.values.progress import Progress, log
from histowarp.values.verdict import Verdict
from histowarp.values.volume import Plane
from histowarp.volumes.classes import HEADINGS
from histowarp.volumes.locating.doubts import search_verdict
from histowarp.volumes.locating.scan_grid import Slab, write_on_scan
from histowarp.volumes.locating.search import Search
from histowarp.volumes.locating.subject import Subject, grid_around
from histowarp.volumes.planes import PLANES

_FILES = "summary.csv", "histology.nii.gz", "labels.nii.gz", "volumes.csv", "index.html"
_SEARCHED = 12
"""So many sections, evenly spread, decide the planes of all."""


@attrs.frozen(kw_only=True)
class LocatedStack:
    """`outcomes` are in order of z, and `planes` maps each one's fixed pixels to the scan.

    `path` is the histology on the scan's grid. `volumes` has each class, its label and its mm³.
    """

    path: Path
    outcomes: Sequence[Outcome]
    planes: Mapping[str, Plane]
    volumes: Sequence[Mapping[str, object]]


@attrs.frozen
class _Row:
    """A section, the digest of its image, and all the `files` that it was made from."""

    name: str
    depth: float
    digest: str
    annotations: Path | None
    files: Sequence[Path]


def is_stack(folder: Path) -> bool:
    finish_move(folder)
    return (folder / "links.csv").is_file()


def locate_stack(
    search: Search,
    stack: Path,
    folder: Path | None,
    report: bool,
    overwrite: bool,
    progress: Progress,
) -> LocatedStack:
    if folder is None:
        raise InputError("a stack is located into a folder: give the output")
    if folder.resolve() == stack.resolve():
        raise InputError(f"{folder} is the stack itself: choose another output")
    check_folder(folder, _FILES, overwrite=overwrite)
    rows = _rows(stack)
    replaces = {row.name: overwrite or _was_cut_short(folder, row) for row in rows}
    for name, replace in replaces.items():
        check_folder(folder / name, RUN_FILES, overwrite=replace)
    picked = [
        rows[n] for n in np.unique(np.linspace(0, len(rows) - 1, _SEARCHED).round().astype(int))
    ]
    subjects = [_subject(search, stack, row) for row in picked]
    frame = Result.load(stack / rows[0].name).fixed.grid
    grid, tissue = grid_around(subjects, frame), subjects[len(subjects) // 2].tissue_points
    fits = search.find([subject.section(grid) for subject in subjects])
    verdict = search_verdict(search.volume, fits, tissue, frame.calibrated)
    del subjects
    known = np.array([plane.matrix.ravel() for plane in fits[0].planes])
    inputs = [stack, *filter(None, [search.path]), *(file for row in rows for file in row.files)]
    with new_folder(folder, _FILES, overwrite=overwrite, inputs=inputs, in_place=True) as scratch:
        outcomes, slabs = [], []
        for number, row in enumerate(rows, 1):
            plane = Plane(
                [np.interp(row.depth, [r.depth for r in picked], part) for part in known.T]
            )
            found = _subject(search, stack, row).registered(search, plane, verdict.pose_lead)
            context = attrs.evolve(found.context, row=row.name, index="../index.html")
            result = attrs.evolve(verdict.applied(found), context=context)
            store(result, folder / row.name, overwrite=replaces[row.name], report=report)
            assert result.location is not None
            outcomes.append(Outcome.of(row.name, result))
            slabs.append(
                Slab(
                    folder / row.name,
                    result.location.plane,
                    row.annotations,
                    result.verdict != Verdict.FAILED,
                )
            )
            progress("Sections", number, len(rows))
        volumes = write_on_scan(scratch, search, slabs)
        write_table(scratch / "summary.csv", [outcome.record() for outcome in outcomes])
        sections = [Section("Annotated volumes", table=volumes, headings=HEADINGS)] * bool(volumes)
        cards = [(outcome.name, outcome) for outcome in outcomes]
        write_index(
            scratch,
            search.path or "the scan",
            f"Sections: {tally(outcomes)}.",
            sections,
            cards,
            linked=report,
        )
    planes = {slab.run.name: slab.plane for slab in slabs}
    return LocatedStack(path=folder / _FILES[1], outcomes=outcomes, planes=planes, volumes=volumes)


def _was_cut_short(folder: Path, row: _Row) -> bool:
    """Say whether a section's run in an unfinished folder is from an earlier try at locating it."""
    try:
        run = read_run(folder / row.name)
    except InputError:
        return False
    return bool(run.location) and (run.context.row, run.moving.digest) == (row.name, row.digest)


def _rows(stack: Path) -> list[_Row]:
    if not (stack / PLANES).is_file():
        raise InputError(
            f"{stack} does not say where its sections lie: run its `stack` command again"
        )
    with open_text(stack / PLANES) as file:
        listed = list(csv.DictReader(file))
    rows = []
    for entry in listed:
        name = (
            entry["name"] if (stack / entry["name"]).exists() else entry["name"].removeprefix("'")
        )
        if entry["shown"] == "yes":
            run = Result.load(stack / name)
            listed_by_0_2 = entry.get("annotations") and stack.resolve() / entry["annotations"]
            marks = run.moving.annotations or listed_by_0_2 or None
            files = [*run.input_files, *filter(None, [marks])]
            rows.append(_Row(name, float(entry["z_um"]) / 1000, run.moving.digest, marks, files))
        else:
            log.warning(f"{name} is left out, since the stack could not place it")
    if len(rows) < 2:
        raise InputError(f"{stack} has fewer than two sections: locate that one by itself")
    return rows


def _subject(search: Search, stack: Path, row: _Row) -> Subject:
    run = Result.load(stack / row.name, search.pipeline.registry)
    record = run.moving
    size = "{!r}x{!r}um".format(*record.grid.spacing) if record.grid.calibrated else None
    masks = {name: run.hints.get(f"moving_{name}") for name in ("mask", "exclude")}
    given = ImageOptions(
        run.source("moving"),
        size,
        channel=record.channel,
        mask=masks["mask"],
        exclude=masks["exclude"],
    )
    subject = Subject.opened(given, search.pipeline)
    return attrs.evolve(subject, record=record, transform=run.transform, depth=row.depth)
