"""What the terminal says of a run, or of many."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from histowarp.cli.terminal import FAILED, complain, print_table
from histowarp.values.figures import figure

if TYPE_CHECKING:
    from histowarp.pairs.result import Result
    from histowarp.runs.summaries import Outcome

_PIECES_SHOWN = 12
_FAILURES_SHOWN = 20


def announce(result: "Result") -> int:
    from histowarp.runs import summaries
    from histowarp.runs.places import describe_place

    for frame in ("fixed", "moving"):
        print(
            f"{frame.title()} pixel size: {summaries.describe_pixel_size(getattr(result, frame))}"
        )
    if len(result.pieces) > 1:
        rows = summaries.piece_table(result)[:_PIECES_SHOWN]
        print_table([{k: v for k, v in row.items() if k != "reasons"} for row in rows])
        if more := len(result.pieces) - len(rows):
            print(f"and {more} more pieces, which the report lists")
    if result.landmarks:
        outcome = summaries.Outcome.of("", result)
        before, after = (
            figure(e[outcome.unit, ""]) for e in (outcome.start_errors, outcome.errors)
        )
        print(f"Mean landmark error: {after} {outcome.unit}, from {before} at the start")
    if place := describe_place(result):
        print(f"Plane: {place}")
    if radius := summaries.describe_uncertainty(result):
        print(f"Typical uncertainty: {radius}")
    print(f"Verdict: {result.verdict}" + "".join(f"\n  {reason}" for reason in result.reasons))
    return FAILED if result.verdict == "failed" else 0


def conclude(result: "Result", output: Path, no_report: bool) -> int:
    status, run = announce(result), shlex.quote(str(output))
    print(f"Run: {output}" if no_report else f"Report: {output / 'report.html'}")
    if result.location and not status:
        print(f"Next: histowarp warp {run} -o scan-on-section.ome.tif --to moving")
    elif not status:
        print(f"Next: histowarp warp {run} -o warped.ome.tif")
    elif not result.location:
        print("Next: place guide points in the report, and run the command that it gives")
    return status


def announce_all(outcomes: Sequence["Outcome"], folder: Path) -> int:
    from histowarp.runs.summaries import tally

    failures = [outcome for outcome in outcomes if outcome.failed]
    for outcome in failures[:_FAILURES_SHOWN]:
        complain(outcome.status, f"{outcome.name}: {'; '.join(outcome.reasons)}")
    kept = sum(outcome.kept for outcome in outcomes)
    print(tally(outcomes) + f" ({kept} kept from before)" * bool(kept))
    print(f"Overview: {folder / 'index.html'}")
    return FAILED if failures else 0
