"""Places all the sections of a specimen in a scan together."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path

import attrs
import numpy as np

from histowarp.files.ledger import discard
from histowarp.files.output import check_folder, new_folder
from histowarp.inputs.scans import OpenScan
from histowarp.interfaces.planes import Section
from histowarp.pairs.on_plane import CORRECTED, doubted, is_cut_from
from histowarp.pairs.result import Result
from histowarp.reports.run_folder import RUN_FILES, store
from histowarp.runs.record import Run
from histowarp.runs.storage import read_run
from histowarp.runs.summaries import Outcome
from histowarp.values.errors import InputError
from histowarp.values.progress import Progress
from histowarp.values.volume import Plane
from histowarp.volumes.locating.doubts import PlaneEvidence, plane_evidence
from histowarp.volumes.locating.listing import ListedSection, Listing
from histowarp.volumes.locating.locator import Locator, tissue_of
from histowarp.volumes.locating.overview import write_overview
from histowarp.volumes.locating.scan_grid import write_on_scan
from histowarp.volumes.locating.sections import ScanCut
from histowarp.volumes.overlaps import overlap_doubts
from histowarp.volumes.planes import check_one_unit

_FILES = "summary.csv", "histology.nii.gz", "labels.nii.gz", "volumes.csv", "cuts.png", "index.html"


@attrs.frozen(kw_only=True)
class LocatedStack:
    """`outcomes` are in order of z, and `planes` maps each one's fixed pixels to the scan.

    `path` is the histology on the scan's grid. `volumes` has each class, its label and its mm³.
    `places` has each section's centre, tilt, nearest slice and side, as `summary.csv` does.
    """

    path: Path
    outcomes: Sequence[Outcome]
    planes: Mapping[str, Plane]
    volumes: Sequence[Mapping[str, object]]
    places: Sequence[Mapping[str, object]] = ()


@attrs.frozen(eq=False)
class _FoundPart:
    entry: ListedSection
    section: Section
    plane: Plane
    evidence: PlaneEvidence


def locate_stack(
    locator: Locator,
    listing: Listing,
    folder: Path,
    report: bool,
    overwrite: bool,
    progress: Progress,
) -> LocatedStack:
    """A section that `redo` has corrected in the folder keeps its run, which the volumes use."""
    if folder.resolve() == listing.path.resolve():
        raise InputError(f"{folder} is the stack itself: choose another output")
    entries = listing.entries
    earlier = {} if overwrite else dict(_earlier_runs(folder, entries, locator.scan))
    kept = {name for name, run in earlier.items() if CORRECTED in run.evidence}
    inputs = [listing.path, *locator.scan.files, *(file for e in entries for file in e.files)]
    check_folder(folder, _FILES, overwrite=overwrite or bool(kept), inputs=inputs)
    for entry in entries:
        check_folder(folder / entry.name, RUN_FILES, overwrite=overwrite or entry.name in earlier)
    sections, outcomes = _opened(entries, progress)
    locator = locator.sized_for([*sections.values()])
    fits = locator.find([*sections.values()])
    evidence = plane_evidence(locator, [*sections.values()], fits)
    found = map(_FoundPart, sections, sections.values(), fits[0].planes, evidence)
    with new_folder(
        folder, _FILES, overwrite=overwrite or bool(kept), inputs=inputs, in_place=True
    ) as scratch:
        for unread in outcomes if overwrite else ():
            discard(folder / unread)  # Its old run may lie in another scan.
        for _, parts in groupby(found, lambda part: part.entry.depth):
            for result in _registered(locator, list(parts)):
                if (name := result.context.row) in kept:
                    outcomes[name] = Outcome.of(name, earlier[name], kept=True)
                else:
                    store(result, folder / name, overwrite=True, report=report)
                    outcomes[name] = Outcome.of(name, result)
            progress("Sections", len(outcomes), len(entries))
        listed = [outcomes[entry.name] for entry in entries]
        runs = {
            entry: Result.load(folder / entry.name, locator.pipeline.registry) for entry in sections
        }
        volumes, labels = write_on_scan(scratch, locator, entries, runs)
        places = write_overview(
            scratch, locator.scan, entries, runs, listed, volumes, labels, report
        )
    return LocatedStack(
        path=folder / _FILES[1],
        outcomes=listed,
        planes={entry.name: run.location.plane for entry, run in runs.items() if run.location},
        volumes=volumes,
        places=places,
    )


def _earlier_runs(
    folder: Path, entries: Sequence[ListedSection], scan: OpenScan
) -> Iterator[tuple[str, Run]]:
    """Yield the folder's runs from an earlier try at locating these sections in this scan."""
    for entry in entries:
        try:
            run = read_run(folder / entry.name)
            in_scan = run.location and is_cut_from(run.location, scan)
            is_located = in_scan and run.context.row == entry.name
            if is_located and run.moving.digest == entry.open().record.digest:
                yield entry.name, run
        except InputError:
            continue


def _opened(
    entries: Sequence[ListedSection], progress: Progress
) -> tuple[dict[ListedSection, Section], dict[str, Outcome]]:
    """Return what the search sees of each section, and the outcomes of the unreadable ones."""
    sections, errors = {}, {}
    at_depth = Counter(entry.depth for entry in entries)
    for number, entry in enumerate(entries, 1):
        try:
            section = attrs.evolve(_section(entry), is_part=at_depth[entry.depth] > 1)
        except InputError as error:
            errors[entry.name] = Outcome.of_error(entry.name, str(error), entry.files)
        else:
            sections[entry] = _with_slide_closed(section, entry)
        progress("Reading", number, len(entries))
    if not sections:
        raise InputError(f"no section could be read: {errors[entries[0].name].reasons[0]}")
    check_one_unit({entry.name: own.image.grid for entry, own in sections.items()}, "moving")
    return sections, errors


def _section(entry: ListedSection) -> Section:
    opened = entry.open()
    section = opened.section(entry.frame or opened.side.grid)
    return attrs.evolve(section, depth=entry.depth, aligned=entry.frame is not None)


def _with_slide_closed(section: Section, entry: ListedSection) -> Section:
    """A working image keeps its slide open for its colours. This one opens it again if need be."""
    image = attrs.evolve(section.image, colours=lambda _: _section(entry).image.colours())
    return attrs.evolve(section, image=image)


def _registered(locator: Locator, parts: Sequence[_FoundPart]) -> list[Result]:
    """The parts of a section share one image of their plane, so that `merge` can join them."""
    places = np.vstack([part.plane(tissue_of(part.section)) for part in parts])
    best = max(parts, key=lambda part: part.evidence.figures["plane_match"])
    cut, results = ScanCut.around(locator.scan, best.plane, places), []
    for part in parts:
        opened = attrs.evolve(part.entry.open(), is_part=part.section.is_part)
        paired = opened.registered(locator, cut, part.plane, by_outlines=part.evidence.by_outlines)
        result = part.evidence.applied(paired, cut.location, locator)
        results.append(
            attrs.evolve(
                result,
                moving=attrs.evolve(result.moving, annotations=part.entry.annotations),
                context=attrs.evolve(result.context, row=part.entry.name, index="../index.html"),
            )
        )
    return [*map(doubted, results, overlap_doubts(results))]
