"""The report of one run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from histowarp.inputs.record import ImageRecord
from histowarp.reports import layers
from histowarp.reports.pages import embedded, render
from histowarp.reports.pictures import Pictures
from histowarp.runs.record import Run
from histowarp.runs.summaries import (
    describe_pixel_size,
    describe_uncertainty,
    piece_table,
    stage_table,
)
from histowarp.values.grid import Grid
from histowarp.values.transform import Transform

_MAX_BYTES = 4_500_000
_MOST_STAGES = 8
_SIDES = 1400, 1000, 700, 500, 350


def run_page(run: Run, pictures: Pictures) -> str:
    """Return one page that needs no other file, with pictures as large as its size allows."""
    for longest in _SIDES:
        page = render(
            "run.html",
            run=run,
            title=f"{_name(run.moving, 'array')} onto {_name(run.fixed, 'its reference')}",
            images=[_facts(frame, getattr(run, frame)) for frame in ("fixed", "moving")],
            stages=stage_table(run),
            pieces=piece_table(run),
            uncertainty=describe_uncertainty(run),
            spec=tomli_w.dumps(_without_folders(run.spec)),
            viewer=_viewer(run, pictures, pictures.grid(longest)),
        )
        if len(page.encode()) <= _MAX_BYTES:
            break
    return page


def notebook_view(run: Run, pictures: Pictures) -> str:
    return render("notebook.html", run=run, picture=embedded(pictures.before_and_after(420)))


def _name(side: ImageRecord, otherwise: str) -> str:
    """Only the file's name, since a report is mailed and its folders may name a patient."""
    return side.path.name if side.path else otherwise


def _without_folders(value: Any) -> Any:
    """Shorten each path in a spec to its file's name, for the same reason."""
    if isinstance(value, Mapping):
        return {key: _without_folders(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_without_folders, value))
    return Path(value).name if isinstance(value, str) and Path(value).is_absolute() else value


def _facts(frame: str, side: ImageRecord) -> dict[str, object]:
    rows, columns = side.grid.shape
    return {
        "image": frame,
        "file": _name(side, "none"),
        "pixels": f"{columns} × {rows}",
        "pixel size": describe_pixel_size(side),
    }


def _viewer(run: Run, pictures: Pictures, grid: Grid) -> dict[str, Any]:
    true_size = run.fixed.grid.calibrated and run.moving.grid.calibrated

    def stage(name: str, transform: Transform) -> dict[str, Any]:
        return {
            "name": name,
            "image": embedded(pictures.moving.on(grid, transform)),
            "stretch": embedded(layers.stretch_map(transform, grid, true_size=true_size)),
            "lines": [line.ravel().tolist() for line in layers.deformed_lines(transform, grid)],
            "landmarks": layers.landmark_arrows(run, transform, grid),
        }

    moved = [(step.name, step.transform) for step in run.steps if step.transform]
    return {
        "fixed": embedded(pictures.fixed.on(grid)),
        "backgrounds": [side.background.tolist() for side in (pictures.fixed, pictures.moving)],
        "confidence": run.confidence and embedded(layers.confidence_map(run.confidence, grid)),
        "stages": [stage(*pair) for pair in moved[:1] + moved[1:][-_MOST_STAGES:]],
        "pieces": layers.piece_outlines(run, grid),
        "trueSize": true_size,
        "pixel": grid.pixel,
        "calibrated": grid.calibrated,
    }
