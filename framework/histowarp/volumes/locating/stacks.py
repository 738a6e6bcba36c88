"""Places all the sections of a stack in a scan together."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs
import numpy as np

from histowarp.files.output import check_folder, new_folder
from histowarp.files.tables.writing import write_table
from histowarp.files.text import open_text
from histowarp.inputs.pair import ImageOptions
from histowarp.pairs.result import Result
from histowarp.reports.index_page import Section, write_index
from histowarp.runs.summaries import Outcome, tally
from histowarp.values.errors import InputError
from histowarp.values.progress import Progress, log
from histowarp.values.verdict import Verdict
from histowarp.values.volume import Plane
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
    name: str
    depth: float
    annotations: Path | None


def is_stack(folder: Path) -> bool:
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
    inputs = [*filter(None, [search.path, *(row.annotations for row in rows)]), stack]
    with new_folder(folder, _FILES, overwrite=overwrite, inputs=inputs, in_place=True) as scratch:
        outcomes, slabs = [], []
        for number, row in enumerate(rows, 1):
            plane = Plane(
                [np.interp(row.depth, [r.depth for r in picked], part) for part in known.T]
            )
            found = _subject(search, stack, row).registered(search, plane, verdict.pose_lead)
            context = attrs.evolve(found.context, row=row.name, index="../index.html")
            result = attrs.evolve(verdict.applied(found), context=context)
            result.save(folder / row.name, overwrite=overwrite, report=report)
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
        volumes = write_on_scan(scratch, search.volume, slabs, search.pipeline.registry)
        write_table(scratch / "summary.csv", [outcome.record() for outcome in outcomes])
        sections = [Section("Annotated volumes", table=volumes, headings={"mm3": "mm³"})] * bool(
            volumes
        )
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
            marks = stack.resolve() / entry["annotations"] if entry["annotations"] else None
            rows.append(_Row(name, float(entry["z_um"]) / 1000, marks))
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
