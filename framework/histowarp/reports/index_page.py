"""The page over many runs, as `batch`, `compare`, `tune` and `stack` write it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

import attrs

from histowarp.reports.pages import render
from histowarp.runs.summaries import Outcome, worst_first
from histowarp.values.paths import FilePath


@attrs.frozen
class PageSection:
    """A heading over any of a note, a table and a picture's address.

    `headings` stand in place of some of the table's keys.
    """

    heading: str
    note: str = ""
    table: Sequence[Mapping[str, object]] = ()
    picture: str = ""
    headings: Mapping[str, str] = attrs.Factory(dict)


def write_index(
    folder: Path,
    manifest: FilePath,
    headline: str,
    sections: Sequence[PageSection],
    runs: Sequence[tuple[str, Outcome]],
    *,
    linked: bool,
) -> None:
    """`runs` are each run's folder, relative to the page, and its outcome."""
    ordered = sorted(runs, key=lambda run: worst_first(run[1]))
    cards = [{"name": run, "address": quote(run), "outcome": outcome} for run, outcome in ordered]
    page = render(
        "index.html",
        title=Path(manifest).name,
        headline=headline,
        sections=sections,
        cards=cards,
        linked=linked,
    )
    (folder / "index.html").write_text(page, "utf-8")
