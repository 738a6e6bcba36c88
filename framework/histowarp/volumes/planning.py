"""Turns a stack's links into the volume's frame and each section's place in it."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs
import numpy as np

from histowarp.cohorts.workers import Failure
from histowarp.inputs.record import ImageRecord
from histowarp.interfaces.judgement import Judgement
from histowarp.interfaces.stacks import StackAligner, StackImage
from histowarp.runs.storage import read_run
from histowarp.runs.summaries import Outcome
from histowarp.values.arrays import Points
from histowarp.values.errors import InputError
from histowarp.values.grid import Grid
from histowarp.values.length import parse_length
from histowarp.values.source import check_size
from histowarp.values.transform import Affine
from histowarp.values.verdict import Verdict
from histowarp.volumes.aligning import StackPoses, aligned
from histowarp.volumes.linking import Linker
from histowarp.volumes.links import MeasuredLink
from histowarp.volumes.placing import Neighbour, SectionJob
from histowarp.volumes.planes import StackPlanes
from histowarp.volumes.reassembly import Reassembly, plan_reassemblies

_LONGEST_SIDE = 1024
"""Without photographs or --pixel-size, the volume has at most so many pixels across."""


@attrs.frozen(kw_only=True)
class StackPlan:
    """Each row is in `section_jobs` or `errors`. The `unmatched` get a run, but are not shown."""

    frame: Grid
    links: Sequence[MeasuredLink]
    poses: StackPoses
    section_jobs: Mapping[int, SectionJob]
    errors: Mapping[int, Outcome]
    unmatched: set[int]


def plan_with_photographs(
    linker: Linker, aligner: StackAligner, reach: int, fixed_camera: bool, pixel_size: str | None
) -> StackPlan:
    records = _readable(linker.read_records("fixed"))
    # The parts of a section share a photograph, for which the first of them stands.
    places, firsts = linker.places(records), dict[int, int]()
    photograph = {row: firsts.setdefault(places[row], row) for row in sorted(records)}
    distinct = {row: records[row] for row in firsts.values()}
    links = linker.between_photographs(distinct, reach, fixed_camera)
    poses = _aligned(linker, aligner, distinct, links)
    own = linker.onto_photographs()
    grids = [record.grid for record in records.values()]
    corners = np.vstack(
        [poses.to_volume[row](record.grid.corners) for row, record in distinct.items()]
    )
    frame = _frame(grids[0], corners, min(min(grid.spacing) for grid in grids), pixel_size)
    section_jobs = {}
    for row, outcome in enumerate(own):
        if outcome.verdict and row in records:
            by_links = _judge_by_links(
                photograph[row],
                poses,
                "its photograph",
                "give the same fiducials in one order as `fixed_guides`, or use --fixed-camera",
            )
            both = {outcome.verdict, by_links.verdict}
            verdict = Verdict.of(
                believed=both == {Verdict.GOOD}, plausible=Verdict.FAILED not in both
            )
            judgement = Judgement(verdict, (*outcome.reasons, *by_links.reasons))
            through, pose = linker.folder_of(row, row), poses.to_volume[photograph[row]]
            section_jobs[row] = _section_job(
                linker, aligner, row, records[row], frame, pose, judgement, onto_photograph=through
            )
    errors = {row: outcome for row, outcome in enumerate(own) if row not in section_jobs}
    unmatched = {row for row, outcome in enumerate(own) if outcome.failed}
    return StackPlan(
        frame=frame,
        links=links,
        poses=poses,
        section_jobs=section_jobs,
        errors=errors,
        unmatched=unmatched,
    )


def plan_without_photographs(
    linker: Linker, aligner: StackAligner, planes: StackPlanes, reach: int, pixel_size: str | None
) -> StackPlan:
    found = linker.read_records("moving")
    records = _readable(found)
    links = linker.between_sections(records, reach)
    poses = _aligned(linker, aligner, records, links)
    # If nothing matches anything, there is no telling which section is the odd one.
    linked = [row for row in records if poses.used_links[row]] or list(records)
    tissue = np.vstack(
        [poses.to_volume[row](_tissue_box(row, records[row], poses)) for row in linked]
    )
    finest = min(min(records[row].grid.spacing) for row in linked)
    spacing = max(finest, np.ptp(tissue, axis=0).max() / _LONGEST_SIDE)
    frame = _frame(records[linked[0]].grid, tissue, spacing, pixel_size)
    section_jobs, in_pieces = {}, plan_reassemblies(poses, frame)
    for row, record in records.items():
        neighbours = [
            Neighbour(
                link.folder,
                poses.to_volume[other],
                planes.z[other] - planes.z[row],
                is_fixed=other < row,
                is_part=planes.is_part(other),
            )
            for link in poses.used_links[row]
            for other in [link.other(row)]
            if link.folder and not link.in_pieces
        ]
        judgement = _judge_by_links(
            row, poses, "it", "it may be torn or foreign, and they are aligned across it"
        )
        section_jobs[row] = _section_job(
            linker,
            aligner,
            row,
            record,
            frame,
            poses.to_volume[row],
            judgement,
            neighbours=neighbours,
            reassembly=in_pieces.get(row),
        )
    errors = {
        row: Outcome.of_error(linker.rows[row].name, failure.cause, linker.rows[row].files)
        for row, failure in enumerate(found)
        if isinstance(failure, Failure)
    }
    unmatched = set(records) - set(linked)
    return StackPlan(
        frame=frame,
        links=links,
        poses=poses,
        section_jobs=section_jobs,
        errors=errors,
        unmatched=unmatched,
    )


def _readable(found: Sequence[ImageRecord | Failure]) -> dict[int, ImageRecord]:
    records = {row: record for row, record in enumerate(found) if isinstance(record, ImageRecord)}
    if len(records) < 2:
        cause = next(failure.cause for failure in found if isinstance(failure, Failure))
        raise InputError(f"fewer than two rows can be stacked: {cause}")
    return records


def _aligned(
    linker: Linker,
    aligner: StackAligner,
    records: Mapping[int, ImageRecord],
    links: Sequence[MeasuredLink],
) -> StackPoses:
    places = linker.places(records)
    if len(set(places.values())) < 2:
        raise InputError("fewer than two sections can be stacked: only one's parts can be read")
    images = {row: StackImage(record.grid, places[row]) for row, record in records.items()}
    spaced = [attrs.evolve(link, steps=places[link.second] - places[link.first]) for link in links]
    return aligned(aligner, images, spaced)


def _judge_by_links(row: int, poses: StackPoses, what: str, advice: str) -> Judgement:
    """An image is placed as surely as its best used link. `what` is the reasons' subject."""
    links = poses.used_links[row]
    if not links or row in poses.after_a_break:
        reason = (
            f"the stack breaks here: {what} matches the neighbours on one side only"
            if links
            else f"{what} matches none of its neighbours: {advice}"
        )
        return Judgement(Verdict.of(believed=False), (reason,))
    best = min(links, key=lambda link: (link.verdict.severity, link.steps))
    compared = [link for link in links if link.folder]
    if marked := [link for link in links if link.fiducials]:
        basis = f"{what} has fiducials that agree with those of {_neighbours(len(marked))}"
    elif compared:
        basis = f"{what} agrees with {_neighbours(len(compared))}"
    else:
        basis = f"{what} was taken to lie as its neighbours do, since {best.reasons[0]}"
    doubt = "" if best.verdict == Verdict.GOOD else f", but with the best of them {best.reasons[0]}"
    verdict = Verdict.of(believed=best.verdict == Verdict.GOOD, plausible=True)
    return Judgement(verdict, (basis + doubt,)).doubted(poses.doubts.get(row, ()))


def _neighbours(count: int) -> str:
    return f"{count} neighbour{'s' * (count > 1)}"


def _tissue_box(row: int, record: ImageRecord, poses: StackPoses) -> Points:
    """Return the corners of the tissue's box with a margin, or else of the whole image."""
    for link in poses.used_links[row]:
        if link.folder:
            run = read_run(link.folder)
            if box := (run.fixed if row == link.first else run.moving).tissue:
                return record.grid.around(
                    np.reshape(box, (2, 2)), record.grid.pixel, 0.04 * (box[2] - box[0])
                ).corners
            break
    return record.grid.corners


def _frame(like: Grid, points: Points, spacing: float, pixel_size: str | None) -> Grid:
    if pixel_size is not None:
        if not like.calibrated:
            raise InputError("--pixel-size needs the images' own pixel sizes, which are unknown")
        spacing = parse_length(pixel_size)
    frame = like.around(points.round(4), spacing)
    check_size(frame.shape)
    return frame


def _section_job(
    linker: Linker,
    aligner: StackAligner,
    row: int,
    record: ImageRecord,
    frame: Grid,
    pose: Affine,
    judgement: Judgement,
    *,
    onto_photograph: Path | None = None,
    neighbours: Sequence[Neighbour] = (),
    reassembly: Reassembly | None = None,
) -> SectionJob:
    return SectionJob(
        row=linker.rows[row],
        record=record,
        folder=linker.folder.absolute() / linker.rows[row].name,
        frame=frame,
        to_volume=pose,
        aligner=aligner,
        judgement=judgement,
        pipeline=linker.pipeline,
        report=linker.report,
        overwrite=linker.overwrite,
        onto_photograph=onto_photograph,
        neighbours=neighbours,
        reassembly=reassembly,
    )
