"""The report of one run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from histowarp.inputs.record import ImageRecord
from histowarp.reports.pages import embedded, render
from histowarp.reports.pictures import Pictures
from histowarp.reports.viewer_data import ViewerData
from histowarp.reports.whole_images import specimen_picture
from histowarp.runs.places import describe_place
from histowarp.runs.record import Run
from histowarp.runs.summaries import (
    describe_pixel_size,
    describe_uncertainty,
    length_unit,
    stage_table,
)
from histowarp.values.frames import FRAMES

_MAX_BYTES = 4_500_000
_SIDES = 1400, 1000, 700, 500, 350


def run_page(run: Run, pictures: Pictures) -> str:
    """Return one page that needs no other file, with pictures as large as its size allows."""
    shown = [frame for frame in FRAMES if getattr(pictures, frame).scan]
    specimens = {frame: specimen_picture(pictures, frame) for frame in shown}
    cuts = run.location.cuts if run.location else None
    for longest in _SIDES:
        data = ViewerData(pictures, longest)
        page = render(
            "run.html",
            run=run,
            title=_title(run),
            images=[_facts(frame, getattr(run, frame)) for frame in ("fixed", "moving")],
            stages=stage_table(run),
            pieces=_piece_rows(run),
            specimens=specimens,
            ignores=any(f"{frame}_exclude" in run.hints for frame in FRAMES),
            uncertainty=describe_uncertainty(run),
            spec=tomli_w.dumps(_without_folders(run.spec)),
            viewer=data.as_json(),
            close_ups=data.close_ups(),
            place=describe_place(run),
            cuts=None if cuts is None else embedded(cuts, sharp_colours=True),
            correctable=run.moving.path
            and (run.location or (run.fixed.path and not run.context.reference)),
        )
        if len(page.encode()) <= _MAX_BYTES:
            break
    return page


def notebook_view(run: Run, pictures: Pictures) -> str:
    return render("notebook.html", run=run, picture=embedded(pictures.before_and_after(420)))


def _piece_rows(run: Run) -> list[dict[str, object]]:
    factor, unit = length_unit(run)
    return [
        {
            "piece": number,
            "verdict": piece.verdict.value,
            "share": f"{piece.share:.1%}",
            f"uncertainty ({unit})": piece.typical_uncertainty
            and piece.typical_uncertainty * factor,
            "reasons": "; ".join(piece.reasons),
        }
        for number, piece in enumerate(run.pieces, 1)
    ]


def _title(run: Run) -> str:
    fixed = run.context.reference or _name(run.fixed, "its reference")
    return f"{_name(run.moving, 'The section')} onto {fixed}"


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
