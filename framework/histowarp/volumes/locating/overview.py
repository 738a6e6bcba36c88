"""Writes the summary and the page of a specimen that was located in a scan."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path

from PIL import Image

from histowarp.files.tables.writing import write_table
from histowarp.inputs.scans import OpenScan
from histowarp.pairs.result import Result
from histowarp.reports.index_page import PageSection, write_index
from histowarp.reports.scan_cuts import draw_cuts
from histowarp.runs.places import PLACE_HEADINGS, place_of, tissue_in_scan
from histowarp.runs.summaries import Outcome, tally
from histowarp.values.verdict import Verdict
from histowarp.values.volume import Volume
from histowarp.volumes.classes import HEADINGS
from histowarp.volumes.locating.listing import ListedSection


def write_overview(
    folder: Path,
    scan: OpenScan,
    entries: Sequence[ListedSection],
    runs: Mapping[ListedSection, Result],
    outcomes: Sequence[Outcome],
    volumes: Sequence[Mapping[str, object]],
    labels: Volume | None,
    report: bool,
) -> list[dict[str, object]]:
    """Return the table of the sections' places. One that has failed has none."""
    placed = {entry: run for entry, run in runs.items() if run.verdict != Verdict.FAILED}
    places = {entry: place_of(run) for entry, run in placed.items()}
    records = []
    for entry, outcome in zip(entries, outcomes, strict=True):
        own = outcome.record() | places.get(entry, {})
        records.append(
            own | {f"manifest_{k}" if k in own else k: v for k, v in entry.notes.items()}
        )
    write_table(folder / "summary.csv", records)
    table = [{"name": e.name, "verdict": runs[e].verdict.value, **at} for e, at in places.items()]
    sections = [PageSection("Annotated volumes", table=volumes, headings=HEADINGS)] * bool(volumes)
    if report and placed:
        _draw(folder / "cuts.png", scan, placed, labels)
        note = (
            "Yellow lines are the sections."
            + " Coloured areas are the annotated classes." * bool(volumes)
        )
        sections.append(PageSection("The sections in the scan", note, picture="cuts.png"))
    note = "Centres are in the scan's world: x to the right, y to the front and z up."
    sections.append(PageSection("Planes", note, table, headings=PLACE_HEADINGS))
    cards = [(outcome.name, outcome) for outcome in outcomes]
    title = f"Sections in {scan.name}"
    write_index(folder, title, f"Sections: {tally(outcomes)}.", sections, cards, linked=report)
    return table


def _draw(
    path: Path, scan: OpenScan, runs: Mapping[ListedSection, Result], labels: Volume | None
) -> None:
    outlines = {}
    for _, same_depth in groupby(runs, lambda entry: entry.depth):
        parts = list(same_depth)
        name = parts[0].name + f" +{len(parts) - 1}" * (len(parts) > 1)
        outlines[name] = [ring for part in parts for ring in tissue_in_scan(runs[part])]
    location = next(iter(runs.values())).location
    assert location is not None
    Image.fromarray(draw_cuts(scan.volume, outlines, location.plane.normal, labels)).save(path)
