"""Runs in brief, as tables and pages show them."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

import attrs
import numpy as np
from numpy.typing import ArrayLike

from histowarp import numerics
from histowarp.composition.steps import Step
from histowarp.inputs.record import ImageRecord
from histowarp.runs.record import Run
from histowarp.values.arrays import Array, Points, box_of
from histowarp.values.figures import figure
from histowarp.values.length import format_pixel_size
from histowarp.values.paths import without_folders
from histowarp.values.transform import Transform
from histowarp.values.verdict import Verdict

# Runs without landmarks are ranked by an estimate of their error.
_MEAN_OF_RADIUS = 0.5
"""A point misses by about this share of its uncertainty."""
_MISS_OF_UNMATCHED = 0.03
"""One on unmatched tissue misses by about this share of the image's diagonal."""


@attrs.frozen(kw_only=True)
class Outcome:
    """What became of one row. Without a `verdict` it could not run, and `reasons` holds the cause.

    `figures` are its metrics, each named `metric.figure`. `errors` are its mean landmark errors in
    the fixed image by unit and group, where the group "" is all of them, and `start_errors` are
    those of doing nothing. `relative_error` is over the image's diagonal, and is estimated where
    there are no landmarks. `kept` marks a run that
    was there before. `pieces` are its rows of `pieces.csv`. `radius` is the typical
    `uncertainty` as a number in `unit`.
    """

    name: str
    verdict: Verdict | None = None
    reasons: tuple[str, ...] = ()
    figures: Mapping[str, float] = attrs.Factory(dict)
    errors: Mapping[tuple[str, str], float] = attrs.Factory(dict)
    start_errors: Mapping[tuple[str, str], float] = attrs.Factory(dict)
    relative_error: float = 0.0
    unit: str = "px"
    pieces: tuple[Mapping[str, object], ...] = attrs.field(default=(), repr=False)
    uncertainty: str = ""
    radius: float | None = None
    seconds: float | None = None
    kept: bool = False

    @classmethod
    def of(cls, name: str, run: Run, *, kept: bool = False) -> "Outcome":
        """Sum up a run."""
        errors = _mean_errors(run, run.transform)
        return cls(
            name=name,
            verdict=run.verdict,
            reasons=run.reasons,
            figures={f"{m}.{key}": v for m, some in run.metrics.items() for key, v in some.items()},
            errors=errors,
            start_errors=_mean_errors(run, run.steps[0].transform),
            relative_error=_relative_error(run, errors.get(("px", ""))),
            unit=run.error_unit,
            pieces=tuple(piece_table(run)),
            uncertainty=describe_uncertainty(run),
            radius=run.typical_uncertainty
            and run.typical_uncertainty / (1000 if run.error_unit == "mm" else 1),
            seconds=run.seconds,
            kept=kept,
        )

    @classmethod
    def of_error(cls, name: str, cause: str, files: Iterable[Path]) -> "Outcome":
        """Sum up a row that could not run, without the folders of its `files`."""
        return cls(name=name, reasons=(without_folders(cause, files),))

    @property
    def status(self) -> str:
        """The verdict, or "error"."""
        return self.verdict.value if self.verdict else "error"

    @property
    def failed(self) -> bool:
        """Whether it failed or could not run."""
        return self.verdict in (None, Verdict.FAILED)

    @property
    def error(self) -> float | None:
        """The mean landmark error in the fixed image, in `unit`."""
        return self.errors.get((self.unit, ""))

    def record(self) -> dict[str, object]:
        """Return its row of `summary.csv`."""
        return {
            "name": self.name,
            "verdict": self.status,
            "reasons": "; ".join(self.reasons),
            "mean_error": self.error,
            "unit": None if self.error is None else self.unit,
            "pieces": len(self.pieces) or None,
            "uncertainty": self.uncertainty,
            "seconds": self.seconds,
            **self.figures,
        }


def _relative_error(run: Run, measured: float | None) -> float:
    if measured is not None:
        return measured / math.hypot(*run.fixed.grid.shape)
    radius = (run.typical_uncertainty or 0.0) / math.hypot(*run.fixed.grid.extent)
    return _MEAN_OF_RADIUS * radius + _MISS_OF_UNMATCHED * (run.unmatched or 0.0)


def worst_first(outcome: Outcome) -> tuple[int, float]:
    severity = outcome.verdict.severity if outcome.verdict else len(Verdict)
    return -severity, -outcome.relative_error


def tally(outcomes: Iterable[Outcome]) -> str:
    counts = Counter(outcome.verdict or "could not run" for outcome in outcomes)
    return ", ".join(f"{counts[key]} {key}" for key in (*Verdict, "could not run") if counts[key])


def stage_table(run: Run) -> list[dict[str, object]]:
    """Return each stage's time and, where it moved the landmarks, their error in `length_unit`."""
    factor, unit = length_unit(run)
    factor *= 1000 if run.error_unit == "mm" else 1

    def row(step: Step) -> dict[str, object]:
        distances = _distances(run, step.transform).get(run.error_unit)
        found = {} if distances is None else describe(distances * factor)
        names = ("mean", "std", "median", "max") if run.landmarks else ()
        errors = {f"{name} ({unit})": found.get(name) for name in names}
        return {"stage": step.name, **errors, "seconds": round(step.seconds, 3)}

    return [row(step) for step in run.steps]


def _distances(run: Run, transform: Transform | None) -> dict[str, Array]:
    """Return how far each landmark misses in the fixed image, by unit."""
    if run.landmarks is None or transform is None:
        return {}
    misses, grid = run.landmarks.misses(numerics.best_guess(transform)), run.fixed.grid
    in_pixels = {"px": np.hypot(*(misses / grid.spacing).T)}
    return in_pixels | ({"mm": np.hypot(*misses.T) / 1000} if grid.calibrated else {})


def _mean_errors(run: Run, transform: Transform | None) -> dict[tuple[str, str], float]:
    groups = np.array(run.landmarks.groups if run.landmarks else ())
    return {
        (unit, group): float(distances[(groups == group) | (group == "")].mean())
        for unit, distances in _distances(run, transform).items()
        for group in {"", *groups.tolist()}
    }


def describe(errors: ArrayLike) -> dict[str, float]:
    values = np.asarray(errors, float)
    return {
        "mean": float(values.mean()),
        "std": float(values.std(ddof=1)) if len(values) > 1 else math.nan,
        "median": float(np.median(values)),
        "max": float(values.max()),
    }


def piece_table(run: Run) -> list[dict[str, object]]:
    """Return a row for each piece. Its place is the middle of its outline's box, in pixels."""

    def place(frame: str, outline: tuple[Points, ...]) -> dict[str, object]:
        middle = (
            box_of(np.vstack(outline)).mean(axis=0).round(1).tolist() if outline else [None] * 2
        )
        return {f"{frame}_x": middle[0], f"{frame}_y": middle[1]}

    return [
        {
            "piece": number,
            "verdict": piece.verdict.value,
            "share": round(piece.share, 4),
            **place("moving", piece.moving_outline),
            **place("fixed", piece.fixed_outline),
            f"uncertainty_{run.fixed.grid.unit}": piece.typical_uncertainty,
            "reasons": "; ".join(piece.reasons),
        }
        for number, piece in enumerate(run.pieces, 1)
    ]


def length_unit(run: Run) -> tuple[float, str]:
    """Return the fixed world's unit in one for people: µm wherever either pixel size is known."""
    if run.fixed.grid.calibrated:
        return 1.0, "µm"
    if run.moving.grid.calibrated:
        return numerics.nearest_affine(run.transform, run.grid).scale, "µm"
    return 1.0, "fixed px"


def describe_uncertainty(run: Run) -> str:
    if (radius := run.typical_uncertainty) is None:
        return ""
    factor, unit = length_unit(run)
    return f"{figure(radius * factor)} {unit}"


def describe_pixel_size(side: ImageRecord) -> str:
    if not side.grid.calibrated:
        return "unknown"
    return f"{format_pixel_size(side.grid.spacing)} ({side.pixel_size_source})"
