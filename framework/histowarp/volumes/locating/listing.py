"""The sections that are located together: a manifest's rows, or those of a stack's folder."""

import csv
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import attrs

from histowarp.cohorts.batch import read_rows
from histowarp.cohorts.manifest import Row, is_manifest
from histowarp.composition.pipeline import Pipeline
from histowarp.files.scratch import finish_move
from histowarp.files.text import open_text
from histowarp.inputs.marks import read_annotations
from histowarp.inputs.pair import ImageOptions
from histowarp.pairs.result import Result
from histowarp.runs.storage import RECORD
from histowarp.values.errors import InputError
from histowarp.values.grid import Grid
from histowarp.volumes.locating.sections import OpenSection
from histowarp.volumes.planes import PLANES, in_order


@attrs.frozen(kw_only=True, eq=False)
class ListedSection:
    """A slide's section at a `depth` in mm, all the `files` that it is made from, and its `notes`.

    If a stack has aligned it, `frame` is that stack's.
    """

    name: str
    depth: float
    open: Callable[[], OpenSection]
    frame: Grid | None = None
    annotations: Path | None = None
    files: Sequence[Path] = ()
    notes: dict[str, str] = attrs.Factory(dict)


@attrs.frozen
class Listing:
    """`entries` are in order of depth."""

    path: Path
    entries: Sequence[ListedSection]


def is_listing(path: Path) -> bool:
    finish_move(path)
    return (path / "links.csv").is_file() or is_manifest(path)


def read_listing(path: Path, spacing: str | None, pipeline: Pipeline) -> Listing:
    if path.is_dir():
        if spacing is not None:
            raise InputError("a stack's sections have their z already: drop --spacing")
        return Listing(path, _of_stack(path, pipeline))
    rows = in_order(read_rows(path, needs_fixed=False), spacing)
    for file in filter(None, (row.annotations for row in rows)):
        read_annotations(file, None, pipeline.registry)  # It would stop the work at its end.
    return Listing(path, [_of_row(row, pipeline) for row in rows])


def _of_row(row: Row, pipeline: Pipeline) -> ListedSection:
    """A row's guides and landmarks pair it with its photograph, which has no part here."""
    given = attrs.evolve(row.pair.moving, guides=None, landmarks=None)
    return ListedSection(
        name=row.name,
        depth=(row.z or 0.0) / 1000,
        open=partial(OpenSection.of, given, pipeline),
        annotations=row.annotations and row.annotations.resolve(),
        files=row.files,
        notes=dict(row.notes),
    )


def _of_stack(stack: Path, pipeline: Pipeline) -> list[ListedSection]:
    """List also the sections that the stack could not align, since the scan may place them."""
    if not (stack / PLANES).is_file():
        raise InputError(
            f"{stack} does not say where its sections lie: run its `stack` command again"
        )
    with open_text(stack / PLANES) as file:
        listed = list(csv.DictReader(file))
    entries = []
    for row in listed:
        name = row["name"] if (stack / row["name"]).exists() else row["name"].removeprefix("'")
        aligned = row["shown"] == "yes"
        opener = partial(_reopened, stack / name, pipeline, aligned=aligned)
        entry = ListedSection(
            name=name, depth=float(row["z_um"]) / 1000, open=opener, files=[stack / name]
        )
        if aligned or (stack / name / RECORD).exists():
            run = Result.load(stack / name)
            listed_by_0_2 = row.get("annotations") and stack.resolve() / row["annotations"]
            annotations = run.moving.annotations or listed_by_0_2 or None
            entry = attrs.evolve(
                entry,
                frame=run.fixed.grid if aligned else None,
                annotations=annotations,
                files=[*entry.files, *run.input_files, *filter(None, [annotations])],
            )
        entries.append(entry)
    return entries


def _reopened(folder: Path, pipeline: Pipeline, *, aligned: bool) -> OpenSection:
    if not (folder / RECORD).exists():
        raise InputError("the stack could not read it")
    run = Result.load(folder, pipeline.registry)
    record = run.moving
    given = ImageOptions(
        run.source("moving"),
        record.pixel_size_option,
        channel=record.channel,
        mask=run.hints.get("moving_mask"),
        exclude=run.hints.get("moving_exclude"),
    )
    opened = attrs.evolve(OpenSection.of(given, pipeline), record=record)
    return attrs.evolve(opened, transform=run.transform) if aligned else opened
