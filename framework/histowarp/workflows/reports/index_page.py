"""The page over many runs, as `batch`, `compare`, `tune` and `stack` write it."""

from collections.abc import Mapping, Sequence
from urllib.parse import quote

import attrs

from histowarp.workflows.reports.pages import render
from histowarp.workflows.summaries import Outcome, worst_first


@attrs.frozen
class Section:
    """A heading over any of a note, a table and a picture's address."""

    heading: str
    note: str = ""
    table: Sequence[Mapping[str, object]] = ()
    picture: str = ""


def index_page(
    title: str,
    headline: str,
    sections: Sequence[Section],
    runs: Sequence[tuple[str, Outcome]],
    *,
    linked: bool,
) -> str:
    """`runs` are each run's folder, relative to the page, and its outcome."""
    ordered = sorted(runs, key=lambda run: worst_first(run[1]))
    cards = [{"name": folder, "address": quote(folder), "outcome": o} for folder, o in ordered]
    return render(
        "index.html", title=title, headline=headline, sections=sections, cards=cards, linked=linked
    )
