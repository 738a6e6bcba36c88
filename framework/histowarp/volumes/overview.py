"""Writes a volume's tables and its page."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import attrs

from histowarp.cohorts.batch import write_summary
from histowarp.files.tables.writing import write_table
from histowarp.reports.index_page import PageSection, write_index
from histowarp.runs.summaries import Outcome, tally
from histowarp.values.length import format_pixel_size
from histowarp.values.paths import FilePath
from histowarp.volumes.assembly import Assembly
from histowarp.volumes.classes import HEADINGS
from histowarp.volumes.planes import PLANES
from histowarp.volumes.planning import StackPlan


def write_overview(
    folder: Path,
    manifest: FilePath,
    volume: Assembly,
    plan: StackPlan,
    outcomes: Sequence[Outcome],
    volumes: Sequence[Mapping[str, object]],
    *,
    report: bool,
) -> None:
    """These files are shared, so they name no folder, which might name a patient."""
    rows = [
        attrs.evolve(row, notes={**row.notes, "plane": str(plane + 1)})
        for row, plane in zip(volume.planes.rows, volume.planes.indices, strict=True)
    ]
    write_summary(folder / "summary.csv", rows, outcomes)
    write_table(folder / PLANES, list(_plane_rows(volume)))
    sections = _sections(folder, volume, plan, volumes, report)
    headline = f"{_extent(volume)} Sections: {tally(outcomes)}."
    cards = [(outcome.name, outcome) for outcome in outcomes]
    write_index(folder, manifest, headline, sections, cards, linked=report)


def _plane_rows(volume: Assembly) -> Iterator[dict[str, object]]:
    for number, row in enumerate(volume.planes.rows):
        yield {
            "name": row.name,
            "z_um": repr(row.z),
            "shown": "yes" if number in volume.runs else "no",
        }


def _extent(volume: Assembly) -> str:
    (rows, columns), frame, planes = volume.frame.shape, volume.frame, volume.planes
    size = f" of {format_pixel_size(frame.spacing)}" if frame.calibrated else ""
    empty = planes.count - len(planes.sections(volume.runs))
    gaps = f" {empty} of the planes are left empty." * bool(empty)
    return (
        f"{columns} × {rows} pixels{size}, in {planes.count} planes {planes.step:g}um apart.{gaps}"
    )


def _sections(
    folder: Path,
    volume: Assembly,
    plan: StackPlan,
    volumes: Sequence[Mapping[str, object]],
    report: bool,
) -> list[PageSection]:
    names = [row.name for row in volume.planes.rows]
    used = {(link.first, link.second) for own in plan.poses.used_links.values() for link in own}
    links = [
        {
            "first": names[link.first],
            "second": names[link.second],
            "verdict": link.verdict.value,
            "used": "yes" if (link.first, link.second) in used else "no",
            "reasons": "; ".join(link.reasons),
        }
        for link in plan.links
    ]
    write_table(folder / "links.csv", links)
    sections = [PageSection("Annotated volumes", table=volumes, headings=HEADINGS)] * bool(volumes)
    if report:
        from histowarp.reports.plots import plot_cuts

        plot_cuts(
            folder / "cuts.png",
            *volume.cuts(),
            dict(zip(volume.planes.indices, names, strict=True)),
        )
        note = "Through the volume's middle, with the first section at the top. z is scaled to fit."
        sections.append(PageSection("Cuts across the sections", note, picture="cuts.png"))
    unused = [link for link in links if link["used"] == "no"]
    return [
        *sections,
        PageSection(
            "Links that were not used",
            f"{len(unused)} of {len(links)}; links.csv has them all.",
            unused,
        ),
    ]
