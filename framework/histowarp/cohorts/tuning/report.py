"""A tuning's conclusion, tables and plots."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from histowarp.cohorts.differences import differences
from histowarp.cohorts.manifest import Row
from histowarp.cohorts.tuning.scoring import Scorer
from histowarp.cohorts.tuning.search import SearchResult
from histowarp.cohorts.tuning.space import Candidate, Space
from histowarp.files.tables.writing import write_table
from histowarp.interfaces.assessment import Objective
from histowarp.reports.index_page import PageSection
from histowarp.values.arrays import Array

_CURVE_POINTS = 7


def conclusion(found: SearchResult, objective: Objective, specimens: Sequence[str]) -> str:
    if objective.alternation:
        return f"{objective.name} measures no error and is not validated: check the landmarks."
    if found.gain is None or found.held_out is None:
        return "One pair cannot be cross-validated, so these values may suit no other."
    left_out = "specimen" if 1 < len(set(specimens)) < len(specimens) else "pair"
    change = (
        f"{'raised' if found.gain < 0 else 'lowered'} the mean error ({objective.name}) by "
        f"{abs(found.gain):.1%}, leaving out one {left_out} at a time"
    )
    scores = {"held out": found.held_out, "start": found.start}
    failures = [int(np.isnan(own).sum()) for own in scores.values()]
    gaps = " Pairs that could not run are left out of that: {} held out, and {} at the start."
    gaps = gaps.format(*failures) * any(failures)
    if not found.helps:
        change = change if found.gain else f"left the mean error ({objective.name}) as it was"
        return f"Tuning did not help: it {change}.{gaps} The starting values are kept."
    return f"Tuning {change}.{gaps} {differences(scores, specimens)[0].significance}"


def values_section(space: Space, values: Candidate) -> PageSection:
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
    return PageSection("Values", "In each option's own unit: see `histowarp plugins NAME`.", table)


def fold_table(rows: Sequence[Row], space: Space, found: SearchResult) -> list[dict[str, object]]:
    """Return each pair's scores, and the values that were chosen without its specimen."""
    held_out = np.full(len(rows), np.nan) if found.held_out is None else found.held_out
    chosen = [{a.path: fold.get(a.path, a.start) for a in space.axes} for fold in found.folds]
    columns = rows, chosen or [{}] * len(rows), found.start.tolist(), held_out.tolist()
    return [
        {"name": row.name, "specimen": row.specimen, **values, "start": start, "held_out": score}
        for row, values, start, score in zip(*columns, strict=True)
    ]


def write_validation(
    folder: Path, table: Sequence[Mapping[str, object]], objective: Objective
) -> PageSection:
    write_table(folder / "validation.csv", table)
    note = (
        f"Each pair's {objective.name} at the start, and under the values that the other specimens "
        "or pairs chose. The tables further down use the final values, which saw every pair."
    )
    unit = f"({objective.unit}; lower is better)"
    headings = {"start": f"start {unit}", "held_out": f"held out {unit}"}
    return PageSection("Cross-validation", note, table, headings=headings)


def _means(table: Array) -> Array:
    """Average over the pairs that ever ran. A value that fails on one of them has no mean."""
    ran = table[np.isfinite(table).any(axis=1)]
    return np.asarray(ran.mean(axis=0) if len(ran) else table[0])


def write_figures(folder: Path, space: Space, scorer: Scorer, best: Candidate) -> list[PageSection]:
    from histowarp.reports.plots import plot_grids, plot_sensitivity

    curves, shown, objective = {}, {}, scorer.objective
    for axis in (*space.axes, *space.plotted):
        values = [axis.value(share) for share in np.linspace(0, 1, _CURVE_POINTS)]
        table = scorer.table(axis.path, [best | {axis.path: value} for value in values], best)
        chosen = best.get(axis.path, values[0] if axis.start is None else axis.start)
        curves[axis.path] = values, _means(table), chosen
        for kind, value in (("low", values[0]), ("chosen", chosen), ("high", values[-1])):
            shown[f"{axis.path} = {value:g} ({kind})"] = best | {axis.path: value}
    plot_sensitivity(
        folder / "sensitivity", curves, f"mean {objective.name} ({objective.unit})\nlower is better"
    )
    plot_grids(folder / "grids", dict(zip(shown, scorer.grids([*shown.values()]), strict=True)), 3)
    return [
        PageSection(
            "Sensitivity",
            "One option at a time; the line is the choice.",
            picture="sensitivity.png",
        ),
        PageSection("Deformed grids", "For the first pair.", picture="grids.png"),
    ]
