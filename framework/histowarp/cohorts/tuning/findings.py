"""What a lab needs to believe a tuning: its conclusion, tables and plots."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from histowarp.cohorts.manifest import Row
from histowarp.cohorts.tuning.scoring import Scorer
from histowarp.cohorts.tuning.search import Found
from histowarp.cohorts.tuning.space import Candidate, Space
from histowarp.files.tables.writing import write_table
from histowarp.interfaces.assessment import Objective
from histowarp.reports.index_page import Section

_CURVE_POINTS = 7


def conclusion(found: Found, goal: Objective, groups: Sequence[str]) -> str:
    left_out = "pair" if len(set(groups)) == len(groups) else "specimen"
    if goal.alternation:
        return f"{goal.name} is no error, so this is not validated: judge it by the landmarks."
    if found.gain is None:
        return "One pair cannot be cross-validated, so these values may suit no other."
    amount = f"the mean error ({goal.name}) by {abs(found.gain):.1%}"
    change = f"{amount}, leaving out one {left_out} at a time"
    if found.gain > 0:
        return f"Tuning lowered {change}."
    return f"Tuning did not help: it raised {change}. The starting values are kept."


def values_section(space: Space, values: Candidate) -> Section:
    table = [
        {
            "option": a.path,
            "from": a.low,
            "to": a.high,
            "start": a.start,
            "tuned": values.get(a.path, a.start),
        }
        for a in space.axes
    ]
    return Section("Values", "In each option's own unit: see `histowarp plugins NAME`.", table)


def write_validation(folder: Path, rows: Sequence[Row], found: Found, goal: Objective) -> Section:
    held_out = np.full(len(rows), np.nan) if found.held_out is None else found.held_out
    table = [
        {"name": row.name, "specimen": row.specimen, "start": start, "held_out": score}
        for row, start, score in zip(rows, found.start.tolist(), held_out.tolist(), strict=True)
    ]
    write_table(folder / "validation.csv", table)
    note = (
        f"Each pair's {goal.name} at the start, and under the values that the other specimens or "
        "pairs chose. The tables further down use the final values, which saw every pair."
    )
    unit = f"({goal.unit}; lower is better)"
    headings = {"start": f"start {unit}", "held_out": f"held out {unit}"}
    return Section("Cross-validation", note, table, headings=headings)


def write_figures(folder: Path, space: Space, scorer: Scorer, best: Candidate) -> list[Section]:
    from histowarp.reports.plots import plot_grids, plot_sensitivity

    curves, shown, goal = {}, {}, scorer.objective
    for axis in (*space.axes, *space.plotted):
        values = [axis.value(share) for share in np.linspace(0, 1, _CURVE_POINTS)]
        table = scorer.table(axis.path, [best | {axis.path: value} for value in values], best)
        chosen = best.get(axis.path, values[0] if axis.start is None else axis.start)
        curves[axis.path] = values, table.mean(axis=0), chosen
        for kind, value in (("low", values[0]), ("chosen", chosen), ("high", values[-1])):
            shown[f"{axis.path} = {value:g} ({kind})"] = best | {axis.path: value}
    plot_sensitivity(
        folder / "sensitivity.png", curves, f"mean {goal.name} ({goal.unit})\nlower is better"
    )
    plot_grids(
        folder / "grids.png", dict(zip(shown, scorer.grids([*shown.values()]), strict=True)), 3
    )
    return [
        Section(
            "Sensitivity",
            "One option at a time; the line is the choice.",
            picture="sensitivity.png",
        ),
        Section("Deformed grids", "For the first pair.", picture="grids.png"),
    ]
