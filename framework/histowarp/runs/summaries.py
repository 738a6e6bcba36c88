"""Runs in brief, as tables and pages show them."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping

import attrs

from histowarp.inputs.record import ImageRecord
from histowarp.runs.record import Run
from histowarp.values.length import format_pixel_size
from histowarp.values.verdict import Verdict

_STATISTICS = "mean", "std", "median", "max"


@attrs.frozen(kw_only=True)
class Outcome:
    """What became of one row. Without a `verdict` it could not run, and `reasons` holds the cause.

    `figures` are its metrics, named as in `tre.fixed_mean_mm`. `kept` marks an earlier run.
    """

    name: str
    verdict: Verdict | None = None
    reasons: tuple[str, ...] = ()
    figures: Mapping[str, float] = attrs.Factory(dict)
    unit: str = "px"
    seconds: float | None = None
    kept: bool = False

    @classmethod
    def of(cls, name: str, run: Run, *, kept: bool = False) -> "Outcome":
        figures = {f"{m}.{key}": v for m, some in run.metrics.items() for key, v in some.items()}
        before = run.steps[0].metrics.get("tre", {})
        figures |= {f"start.tre.{k}": v for k, v in before.items() if k.startswith("fixed_mean")}
        return cls(
            name=name,
            verdict=run.verdict,
            reasons=run.reasons,
            figures=figures,
            unit=run.error_unit,
            seconds=run.seconds,
            kept=kept,
        )

    @property
    def status(self) -> str:
        return self.verdict.value if self.verdict else "error"

    @property
    def failed(self) -> bool:
        return self.verdict in (None, Verdict.FAILED)

    @property
    def error(self) -> float | None:
        """The mean landmark error in the fixed image, in `unit`."""
        return self.figures.get(f"tre.fixed_mean_{self.unit}")

    def record(self) -> dict[str, object]:
        return {
            "name": self.name,
            "verdict": self.status,
            "reasons": "; ".join(self.reasons),
            "mean_error": self.error,
            "unit": None if self.error is None else self.unit,
            "seconds": self.seconds,
            **self.figures,
        }


def worst_first(outcome: Outcome) -> tuple[int, float]:
    severity = outcome.verdict.severity if outcome.verdict else len(Verdict)
    return -severity, -outcome.figures.get("tre.fixed_rtre", 0.0)


def tally(outcomes: Iterable[Outcome]) -> str:
    counts = Counter(outcome.verdict or "could not run" for outcome in outcomes)
    return ", ".join(f"{counts[key]} {key}" for key in (*Verdict, "could not run") if counts[key])


def stage_table(run: Run) -> list[dict[str, object]]:
    """Return each stage's time and, where it moved the landmarks, their error."""
    unit = run.error_unit
    measured = any("tre" in step.metrics for step in run.steps)
    return [
        {
            "stage": step.name,
            **{
                f"{name} ({unit})": step.metrics.get("tre", {}).get(f"fixed_{name}_{unit}")
                for name in _STATISTICS * measured
            },
            "seconds": round(step.seconds, 3),
        }
        for step in run.steps
    ]


def describe_pixel_size(side: ImageRecord) -> str:
    if not side.grid.calibrated:
        return "unknown"
    return f"{format_pixel_size(side.grid.spacing)} ({side.pixel_size_source})"


def figure(value: object) -> str:
    """Show a number to three digits, and nothing for a missing one."""
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return "" if value is None else str(value)
