"""Runs several pipelines on one manifest, and compares their errors."""

import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from histowarp.cohorts.batch import jobs_for, read_rows, run_jobs, summary_folder
from histowarp.cohorts.manifest import Row
from histowarp.cohorts.statistics import paired_tests
from histowarp.cohorts.workers import Workers, start_workers
from histowarp.composition.composer import create
from histowarp.composition.pipeline import Pipeline, PipelineSource, compose
from histowarp.composition.registry import Registry, unknown
from histowarp.files.tables.writing import write_table
from histowarp.interfaces.assessment import Metric
from histowarp.reports.index_page import Section, write_index
from histowarp.runs.summaries import Outcome, describe, figure, tally
from histowarp.values.arrays import Array
from histowarp.values.errors import InputError
from histowarp.values.paths import FilePath
from histowarp.values.progress import Progress, silent
from histowarp.values.verdict import Verdict

COMPARISON_FILES = "pairs.csv", "summary.csv", "tests.csv", "errors.png", "index.html"
Record = dict[str, object]


@attrs.frozen
class Comparison:
    """`outcomes` lists each pipeline's in the manifest's order.

    A pair's error is the figure that `by` names, or else its mean landmark distance in the fixed
    image. Where a pipeline could not run, it is charged the pair's worst: another pipeline's, or
    the landmark error of doing nothing. With `highest`, a higher figure is the better one.
    """

    outcomes: Mapping[str, Sequence[Outcome]]
    by: str | None = None
    highest: bool = False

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
        """Return [pipeline, pair], with NaN for the pairs that no pipeline measured."""

        def table(value: Callable[[Outcome], float | None]) -> Array:
            return np.array([list(map(value, some)) for some in self.outcomes.values()], float)

        if by := self.by:
            own = charges = table(lambda outcome: outcome.figures.get(by))
        else:
            key = self.unit, group
            own = table(lambda outcome: outcome.errors.get(key))
            charges = np.vstack([own, table(lambda outcome: outcome.start_errors.get(key))])
        return np.where(np.isnan(own), (np.fmin if self.highest else np.fmax).reduce(charges), own)

    def ranking(self, group: str = "") -> list[str]:
        """Return the pipelines, best mean first; none if nothing was measured."""
        means = {k: errors.mean() for k, errors in self._measured(group).items() if len(errors)}
        return sorted(means, key=means.__getitem__, reverse=self.highest)

    @property
    def conclusion(self) -> str:
        """Say in a sentence which pipeline is best, by how much, and whether that may be chance."""
        if len(ranking := self.ranking()) < 2:
            return "No pair has landmarks, so the pipelines cannot be ranked."
        best, second = (self._measured()[label] for label in ranking[:2])
        unit = "" if self.by else f" {self.unit}"
        chance = paired_tests(best, second)["wilcoxon_p"]
        if np.isnan(chance):
            belief = "which cannot be tested"
        else:
            belief = (
                f"which {'is unlikely to' if chance < 0.05 else 'may'} be chance (p = {chance:.2g})"
            )
        return (
            f"{ranking[0]} has the {'highest' if self.highest else 'lowest'} mean "
            f"{self.by or 'landmark error'}, {figure(best.mean())}{unit} against "
            f"{figure(second.mean())}{unit} for {ranking[1]} over {len(best)} pairs, {belief}."
        )

    def pairs(self) -> list[Record]:
        """Return the rows of `pairs.csv`."""
        records: list[Record] = [{"name": o.name} for o in next(iter(self.outcomes.values()))]
        for group in self.groups:
            for label, errors in zip(self.outcomes, self.errors(group), strict=True):
                for record, error in zip(records, errors.tolist(), strict=True):
                    record[f"{label} {group or 'all'} ({self.unit})"] = error
        for label, outcomes in self.outcomes.items():
            for record, outcome in zip(records, outcomes, strict=True):
                record[f"{label} verdict"] = outcome.status
        return records

    def summary(self) -> list[Record]:
        """Return the rows of `summary.csv`."""
        records: list[Record] = []
        for group in self.groups or [""]:
            ranks = {label: rank for rank, label in enumerate(self.ranking(group), 1)}
            for (label, outcomes), errors in zip(
                self.outcomes.items(), self.errors(group), strict=True
            ):
                known = errors[np.isfinite(errors)]
                times = [o.seconds for o in outcomes if o.seconds]
                records.append(
                    {"pipeline": label, "landmarks": group or "all", "pairs": len(known)}
                    | ({**describe(known), "unit": self.unit} if len(known) else {})
                    | ({"rank": ranks[label]} if ranks else {})
                    | {"failed": sum(o.verdict == Verdict.FAILED for o in outcomes)}
                    | {"could_not_run": sum(o.verdict is None for o in outcomes)}
                    | {"seconds": float(np.median(times)) if times else None}
                )
        return records

    def tests(self) -> list[Record]:
        """Return the rows of `tests.csv`."""
        records: list[Record] = []
        for group in self.groups:
            for (first, a), (second, b) in itertools.combinations(self._measured(group).items(), 2):
                names = {"first": first, "second": second, "landmarks": group or "all"}
                records.append({**names, **paired_tests(a, b)})
        return records

    def _measured(self, group: str = "") -> dict[str, Array]:
        """Return each pipeline's errors on the pairs that any pipeline measured."""
        errors = self.errors(group)
        return dict(zip(self.outcomes, errors[:, np.isfinite(errors[0])], strict=True))

    def write(self, folder: Path) -> list[Section]:
        """Write the tables and the plot, and return them as sections of a page."""
        from histowarp.reports.plots import plot_errors

        pairs, summary, tests = self.pairs(), self.summary(), self.tests()
        write_table(folder / "pairs.csv", pairs)
        write_table(folder / "summary.csv", summary)
        if not self.groups:
            return [Section("Summary", "No pair has landmarks to measure.", summary)]
        write_table(folder / "tests.csv", tests)
        measure = self.by or f"mean landmark error ({self.unit})"
        plot_errors(
            folder / "errors.png",
            self._measured(),
            f"{measure}\n{'higher' if self.highest else 'lower'} is better",
        )
        meaning = (
            f"Over each pair's {measure}; {'higher' if self.highest else 'lower'} is better. "
            "Failed pairs count, and a pipeline that could not run is charged the pair's worst."
        )
        reading = (
            "A p below 0.05 says that the difference is unlikely to be chance. The tests are "
            "two-sided. Where Shapiro's p is low, read Wilcoxon's p and not the t-test's."
        )
        better = f"{'higher' if self.highest else 'lower'} is better"
        headings = {name: f"{name} ({self.unit}; {better})" for name in ("mean", "median")} | {
            "std": f"standard deviation ({self.unit})",
            "max": f"largest ({self.unit})",
            "rank": "rank (1 is best)",
            "failed": "failed (pairs)",
            "could_not_run": "could not run (pairs)",
            "seconds": "median time (s)",
            "mean_difference": f"first − second ({self.unit})",
        }
        return [
            Section("Summary", meaning, summary, "errors.png", headings),
            Section("Paired tests", reading, tests, headings=headings),
            Section("Each pair", f"Its {measure}; {better}.", pairs),
        ]


def compare(
    manifest: FilePath,
    pipelines: Sequence[FilePath] | Mapping[str, PipelineSource],
    output: FilePath,
    *,
    by: str | None = None,
    highest: bool = False,
    overrides: Mapping[str, Any] | None = None,
    registry: Registry | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    report: bool = True,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Comparison:
    """Write each pipeline's runs in a folder of its name, with tables, a plot and `index.html`.

    `by` names the figure to rank by, as in "dice.overlap"; its metric is added where it is missing.
    `highest` says that more is better, for a metric that does not say so itself.
    """
    composed = {k: compose(v, overrides, registry) for k, v in _labelled(pipelines).items()}
    if by is not None:
        composed, highest = _measuring(composed, by, highest)
    elif highest:
        raise InputError("--highest is for a figure that --by names")
    rows = read_rows(manifest)
    folder = Path(output)
    with (
        summary_folder(folder, COMPARISON_FILES, manifest, rows, overwrite) as scratch,
        start_workers(jobs, scheduler, len(rows), progress) as workers,
    ):
        comparison = run_each(composed, rows, folder, workers, report=report, overwrite=overwrite)
        comparison = attrs.evolve(comparison, by=by, highest=highest)
        figures = {key for _, outcome in comparison.runs for key in outcome.figures}
        if by and figures and by not in figures:
            raise InputError(f"--by: {unknown('figure', by, figures)}. The runs are kept.")
        verdicts = " ".join(f"{k}: {tally(v)}." for k, v in comparison.outcomes.items())
        headline = f"{comparison.conclusion} {verdicts}"
        sections = comparison.write(scratch)
        write_index(scratch, manifest, headline, sections, comparison.runs, linked=report)
    return comparison


def run_each(
    pipelines: Mapping[str, Pipeline],
    rows: Sequence[Row],
    folder: Path,
    workers: Workers,
    *,
    report: bool,
    overwrite: bool,
) -> Comparison:
    outcomes = {}
    for label, pipeline in pipelines.items():
        named = attrs.evolve(pipeline, name=label)
        work = jobs_for(
            rows,
            named,
            folder / label,
            report=report,
            overwrite=overwrite,
            index="../../index.html",
        )
        outcomes[label] = run_jobs(label, work, workers)
    return Comparison(outcomes)


def _measuring(
    pipelines: Mapping[str, Pipeline], by: str, highest: bool
) -> tuple[dict[str, Pipeline], bool]:
    """Give every pipeline the metric of a figure, and say whether more of it is better."""
    name, _, wanted = by.partition(".")
    if not wanted:
        raise InputError(f"--by {by}: write METRIC.FIGURE, as summary.csv's columns are named")
    held = (metric for p in pipelines.values() for metric in p.metrics if metric.name == name)
    metric = next(held, None) or create(Metric, name, next(iter(pipelines.values())).registry)
    measuring = {
        label: compose(p, {"metrics": [*(m for m in p.metrics if m.name != name), metric]})
        for label, p in pipelines.items()
    }
    return measuring, highest or wanted in metric.best_when_high


def _labelled(
    pipelines: Sequence[FilePath] | Mapping[str, PipelineSource],
) -> dict[str, PipelineSource]:
    if isinstance(pipelines, str | PathLike) or len(pipelines) < 2:
        raise InputError("a comparison needs at least two pipelines: repeat --pipeline")
    pairs: Any = (
        pipelines.items()
        if isinstance(pipelines, Mapping)
        else ((Path(p).stem, p) for p in pipelines)
    )
    labelled: dict[str, PipelineSource] = {}
    for name, pipeline in pairs:
        label = stem = re.sub(r"[^\w+-]", "_", name) or "pipeline"
        for number in itertools.count(2):
            if label.casefold() not in map(str.casefold, labelled):
                break
            label = f"{stem}-{number}"
        labelled[label] = pipeline
    return labelled
