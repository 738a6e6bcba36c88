"""Writes each row's moving landmarks in its fixed image, as the ANHIR challenge takes them."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from histowarp import numerics
from histowarp.cohorts.manifest import Row
from histowarp.composition.registry import Registry
from histowarp.files.tables.writing import write_table
from histowarp.inputs.points import load_points
from histowarp.runs.storage import read_run
from histowarp.runs.summaries import Outcome
from histowarp.values.arrays import Points
from histowarp.values.errors import InputError
from histowarp.values.progress import log

SUBMISSION = "submission.zip"


def write_submission(
    target: Path, runs: Path, rows: Sequence[Row], outcomes: Sequence[Outcome], registry: Registry
) -> None:
    """The challenge finds a row by its four paths, and scores one without landmarks as unmoved."""
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        folder, records = Path(scratch), []
        (folder / "landmarks").mkdir()
        for row, outcome in zip(rows, outcomes, strict=True):
            name = None
            if outcome.verdict and (points := _carried(row, runs, registry)) is not None:
                name, numbered = f"landmarks/{row.name}.csv", enumerate(points.tolist(), 1)
                cells = [{" ": n, "X": f"{x:.3f}", "Y": f"{y:.3f}"} for n, (x, y) in numbered]
                write_table(folder / name, cells)
            minutes = outcome.seconds and outcome.seconds / 60
            results = {"Warped source landmarks": name, "Execution time [minutes]": minutes}
            records.append({"": row.name, **row.birl_cells, **results})
        write_table(folder / "registration-results.csv", records)
        shutil.make_archive(str(target.with_suffix("")), "zip", folder)


def _carried(row: Row, runs: Path, registry: Registry) -> Points | None:
    """A point without a place gets the best guess, since the challenge would read NaN as zero."""
    if (file := row.options.get("moving_landmarks", row.unpaired_landmarks)) is None:
        return None
    run, units = read_run(runs / row.name), row.options.get("point_units")
    try:
        points, _ = load_points(file, run.moving, "moving", units, "landmarks", registry)
    except InputError as error:
        log.warning(f"{row.name} has no landmarks in {SUBMISSION}: {error}")
        return None
    back = numerics.best_guess(run.transform).inverse()
    return back.then(run.fixed.grid.to_pixels).then(run.fixed.to_points)(points)
