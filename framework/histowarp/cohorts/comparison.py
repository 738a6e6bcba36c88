"""Several pipelines' figures on one cohort, their ranking, and the tables that hold them."""

from collections.abc import Collection, Mapping, Sequence
from itertools import compress
from pathlib import Path

import attrs
import numpy as np

from histowarp.cohorts.differences import Difference, Reading, differences
from histowarp.cohorts.methods import STATISTICS, describe_pipelines, specs_of
from histowarp.cohorts.statistics import estimate, specimens_needed
from histowarp.composition.pipeline import Pipeline
from histowarp.files.tables.writing import write_table
from histowarp.reports.index_page import PageSection
from histowarp.runs.summaries import Outcome, describe
from histowarp.values.arrays import Array
from histowarp.values.figures import figure
from histowarp.values.verdict import Verdict

COMPARISON_FILES = (
    *("pairs.csv", "summary.csv", "tests.csv", "methods.txt", "index.html"),
    *("errors.png", "errors.svg", "errors.csv"),
)
Record = dict[str, object]


@attrs.frozen
class Comparison:
    """`outcomes` lists each pipeline's in the manifest's order, and `specimens` each pair's.

    A pair's error is the figure that `by` names, or else its mean landmark distance in the fixed
    image. With `highest`, a higher figure is the better one. A figure that was not measured is NaN.
    `given` names the outcomes whose transforms another tool made. If one of the `pipelines` was
    `tuned` on these pairs, no difference is tested. `remark` is added to `methods`.
    """

    outcomes: Mapping[str, Sequence[Outcome]]
    by: str | None = None
    highest: bool = False
    specimens: Sequence[str] = attrs.field(kw_only=True)
    pipelines: Mapping[str, Pipeline] = attrs.field(factory=dict, kw_only=True, repr=False)
    given: Collection[str] = attrs.field(default=(), kw_only=True)
    tuned: bool = attrs.field(default=False, kw_only=True)
    remark: str = attrs.field(default="", kw_only=True)

    @specimens.default
    def _one_for_each_pair(self) -> list[str]:
        return self._names

    @property
    def runs(self) -> list[tuple[str, Outcome]]:
        """Each run's folder, relative to the output, and its outcome."""
        return [(f"{label}/{o.name}", o) for label, some in self.outcomes.items() for o in some]

    @property
    def unit(self) -> str:
        """That of the errors: "mm", "px", or the name of the figure."""
        units = {outcome.unit for _, outcome in self.runs if outcome.error is not None}
        return self.by or ("mm" if units == {"mm"} else "px")

    @property
    def groups(self) -> list[str]:
        """The groups of landmarks; the first is empty, and stands for all of them."""
        if self.by:
            return [""] * any(self.by in outcome.figures for _, outcome in self.runs)
        return sorted({group for _, outcome in self.runs for _, group in outcome.errors})

    def errors(self, group: str = "") -> Array:
        """Return [pipeline, pair], with NaN for what was not measured."""
        key = self.unit, group
        rows = (
            [o.figures.get(self.by) if self.by else o.errors.get(key) for o in some]
            for some in self.outcomes.values()
        )
        return np.array(list(rows), float)

    def ranking(self, group: str = "") -> list[str]:
        """Return the pipelines that were measured, best first.

        Those with a figure for more pairs come first, so that it never pays to give up on a hard
        pair. Equals in that are ranked by their means.
        """
        sign = -1 if self.highest else 1
        keys = {
            label: (-np.isfinite(errors).sum(), sign * np.nanmean(errors))
            for label, errors in self._figures(group).items()
            if np.isfinite(errors).any()
        }
        return sorted(keys, key=keys.__getitem__)

    @property
    def conclusion(self) -> str:
        """Say which pipeline is best, by how much, and whether that may be chance."""
        ranking, measure = self.ranking(), self.by or "landmark error"
        counts = {label: int(np.isfinite(e).sum()) for label, e in self._figures().items()}
        if len(ranking) < 2:
            who = f"Only {ranking[0]} has a" if ranking else "No pair has a"
            return f"{who} {measure}, so the pipelines cannot be ranked."
        top = self._differences(order=ranking)[0]
        best, second = (figure(mean) + ("" if self.by else f" {self.unit}") for mean in top.means)
        over = f"over {_counted(top.pairs, 'pair')} of "
        over += _counted(top.estimate.specimens, "specimen")
        if top.reading == Reading.UNSHARED:
            said = f"{top.first} and {top.second} have a {measure} for no pair in common."
        elif top.reading == Reading.TIE:
            said = f"{top.first} and {top.second} are a tie: a mean {measure} of {best} {over}."
        elif top.pairs < counts[top.first]:
            said = (
                f"{top.first} ranks first. On the pairs that {top.second} has too, its mean "
                f"{measure} is {best} against {second}, {over}. {top.significance}"
            )
        else:
            behind = any(counts[label] < top.pairs for label in ranking)
            said = (
                f"{'Of those with the most pairs, ' * behind}{top.first} has the "
                f"{'highest' if self.highest else 'lowest'} mean {measure}, {best} against "
                f"{second} for {top.second}, {over}. {top.significance}"
            )
        total = int(np.isfinite(self.errors()).any(axis=0).sum())
        gaps = (
            f" {label} has no figure for {total - count} of {_counted(total, 'pair')}."
            for label, count in counts.items()
            if count < total
        )
        return said + "".join(gaps)

    @property
    def methods(self) -> str:
        """A paragraph for a paper: what was compared, with which versions, and how."""
        measure = "its mean distance between paired landmarks in the fixed image"
        measure = f"the figure {self.by}" if self.by else f"{measure}, in {self.unit}"
        scored = np.asarray(np.isfinite(self.errors()).any(axis=0))
        readings = {each.reading for each in self._differences()}
        sentences = (
            describe_pipelines(self.pipelines, self.given),
            self.remark,
            f"The comparison rests on {_counted(int(scored.sum()), 'pair')} of images from "
            f"{_counted(len(set(compress(self.specimens, scored.tolist()))), 'specimen')}.",
            f"Each pair was scored by {measure}, on images and masks that were prepared alike for "
            "every method. histowarp gave the landmarks to no solver. "
            "Registrations that were judged to have failed were kept. Where a method "
            "gave no result, no value was imputed, and two methods were compared on the pairs that "
            "both had.",
            STATISTICS
            if readings & {Reading.REAL, Reading.CHANCE}
            else f"No difference was tested ({'; '.join(sorted(readings))}).",
        )
        return " ".join(filter(None, sentences))

    def pairs(self) -> list[Record]:
        """Return the rows of `pairs.csv`."""
        records: list[Record] = [
            {"name": name, "specimen": specimen}
            for name, specimen in zip(self._names, self.specimens, strict=True)
        ]
        unit = self.unit
        for group in self.groups:
            for label, errors in self._figures(group).items():
                for record, error in zip(records, errors.tolist(), strict=True):
                    record[f"{label} {group or 'all'} ({unit})"] = error
        for label, outcomes in self.outcomes.items():
            for record, outcome in zip(records, outcomes, strict=True):
                record[f"{label} verdict"] = outcome.status
        return records

    def summary(self) -> list[Record]:
        """Return the rows of `summary.csv`."""
        records: list[Record] = []
        for group in self.groups or [""]:
            ranks = self._ranks(group)
            for label, errors in self._figures(group).items():
                outcomes, known = self.outcomes[label], errors[np.isfinite(errors)]
                found = estimate(errors, self.specimens)
                spread = describe(known if len(known) else [np.nan])
                figures = {"mean": found.mean, "ci_low": found.low, "ci_high": found.high} | spread
                times = [o.seconds for o in outcomes if o.seconds and label not in self.given]
                records.append(
                    {"pipeline": label, "landmarks": group or "all"}
                    | {"pairs": len(known), "specimens": found.specimens}
                    | ({**figures, "unit": self.unit, "rank": ranks.get(label)} if ranks else {})
                    | {"failed": sum(o.verdict == Verdict.FAILED for o in outcomes)}
                    | {"could_not_run": sum(o.verdict is None for o in outcomes)}
                    | {"seconds": float(np.median(times)) if times else None}
                )
        return records

    def tests(self) -> list[Record]:
        """Return the rows of `tests.csv`."""
        return [
            {
                "first": each.first,
                "second": each.second,
                "landmarks": group or "all",
                "pairs": each.pairs,
                "specimens": each.estimate.specimens,
                "mean_difference": each.estimate.mean,
                "ci_low": each.estimate.low,
                "ci_high": each.estimate.high,
                "p": each.estimate.p,
                "p_holm": each.corrected,
                "reading": each.reading.value,
            }
            for group in self.groups
            for each in self._differences(group)
        ]

    def write(self, folder: Path) -> list[PageSection]:
        """Write the tables, the plot and the methods, and return them as sections of a page."""
        from histowarp.reports.plots import plot_errors

        pairs, summary, tests, unit = self.pairs(), self.summary(), self.tests(), self.unit
        write_table(folder / "pairs.csv", pairs)
        write_table(folder / "summary.csv", summary)
        if not self.groups:
            return [PageSection("Summary", "No pair has landmarks to measure.", summary)]
        write_table(folder / "tests.csv", tests)
        (folder / "methods.txt").write_text(f"{self.methods}\n{specs_of(self.pipelines)}", "utf-8")
        measure = self.by or f"mean landmark error ({unit})"
        better = f"{'higher' if self.highest else 'lower'} is better"
        figures = self._figures()
        means = [estimate(errors, self.specimens) for errors in figures.values()]
        bars = np.array([(mean.mean, mean.low, mean.high) for mean in means])
        plot_errors(folder / "errors", self._names, figures, bars, f"{measure}\n{better}")
        meaning = (
            f"Over each pair's {measure}; {better}. Failed pairs count. A pair without a figure "
            "is left out, and a pipeline with fewer pairs ranks behind the others. An interval "
            f"needs {specimens_needed()} specimens."
        )
        reading = (
            "A two-sided permutation test over specimens, on the pairs that both pipelines have. "
            "Read the corrected p, which allows for the number of pipelines. The intervals are "
            "not corrected."
        )
        headings = {name: f"{name} ({unit})" for name in ("mean", "median")} | {
            "ci_low": "95% interval, from",
            "ci_high": "to",
            "std": "standard deviation",
            "max": "largest",
            "rank": "rank (1 is best)",
            "failed": "failed (pairs)",
            "could_not_run": "could not run (pairs)",
            "seconds": "median time (s)",
            "mean_difference": f"first − second ({unit})",
            "p_holm": "corrected p",
        }
        shown = [{key: value for key, value in row.items() if key != "unit"} for row in summary]
        return [
            PageSection("Summary", meaning, shown, "errors.png", headings),
            PageSection("Paired tests", reading, tests, headings=headings),
            PageSection("Each pair", f"Its {measure}; {better}.", pairs),
            PageSection("Methods", f"{self.methods} The specs are in methods.txt."),
        ]

    @property
    def _names(self) -> list[str]:
        return [outcome.name for outcome in next(iter(self.outcomes.values()))]

    def _figures(self, group: str = "") -> dict[str, Array]:
        return dict(zip(self.outcomes, self.errors(group), strict=True))

    def _differences(self, group: str = "", order: Sequence[str] = ()) -> list[Difference]:
        figures = self._figures(group)
        ordered = {label: figures[label] for label in order} | figures
        return differences(ordered, self.specimens, tuned=self.tuned)

    def _ranks(self, group: str) -> dict[str, int]:
        """Pipelines that tie on the same pairs share a rank."""
        ranking, figures = self.ranking(group), self._figures(group)
        ranks = {label: rank for rank, label in enumerate(ranking, 1)}
        for each in self._differences(group, ranking):
            if each.reading == Reading.TIE and each.pairs == np.isfinite(figures[each.first]).sum():
                ranks[each.second] = ranks[each.first]
        return ranks


def _counted(count: int, thing: str) -> str:
    return f"{count} {thing}{'s' * (count != 1)}"
