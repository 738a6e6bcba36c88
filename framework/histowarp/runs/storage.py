"""A run on disk: `result.json` and plain arrays, as docs/run-format.md describes."""

import json
import os
from functools import reduce
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from histowarp import numerics
from histowarp.composition.steps import Step
from histowarp.inputs.record import ImageRecord
from histowarp.runs.record import Run
from histowarp.values.arrays import Array, as_points
from histowarp.values.errors import InputError
from histowarp.values.grid import Grid
from histowarp.values.landmarks import Landmarks
from histowarp.values.transform import Affine, Transform
from histowarp.values.verdict import Verdict

FORMAT_VERSION = 1
RECORD = "result.json"
_MAPPED_FROM_BYTES = 16 * 2**20


def write_run(run: Run, folder: Path, home: Path) -> None:
    """Write into `folder`, which will become `home`."""
    parts = {id(p): p for step in run.steps if step.transform for p in step.transform.parts}
    numbers = {key: number for number, key in enumerate(parts)}
    record = {
        "format_version": FORMAT_VERSION,
        "verdict": run.verdict,
        "reasons": run.reasons,
        "metrics": run.metrics,
        "evidence": {name: float(value) for name, value in run.evidence.items()},
        "fixed": _input_record(run.fixed, home),
        "moving": _input_record(run.moving, home),
        "grid": attrs.asdict(run.grid),
        "steps": [
            {
                "name": step.name,
                "seconds": step.seconds,
                "transform": step.transform and [numbers[id(p)] for p in step.transform.parts],
                "metrics": step.metrics,
            }
            for step in run.steps
        ],
        "parts": [_write_part(part, folder, numbers[key]) for key, part in parts.items()],
        "confidence": run.confidence and _write_confidence(run.confidence, folder),
        "landmarks": run.landmarks and attrs.asdict(run.landmarks),
        "spec": run.spec,
        "versions": run.versions,
        "fingerprint": run.fingerprint,
    }
    text = json.dumps(record, indent=1, default=np.ndarray.tolist, allow_nan=False)
    (folder / RECORD).write_text(text, "utf-8")


def read_run(folder: Path) -> Run:
    if not (folder / RECORD).is_file():
        cause = f"it has no {RECORD}" if folder.exists() else "it does not exist"
        raise InputError(f"{folder} is not a run: {cause}")
    try:
        record = json.loads((folder / RECORD).read_text("utf-8"))
        if (version := record["format_version"]) <= FORMAT_VERSION:
            return _run(record, folder)
    except (OSError, ValueError, LookupError, TypeError, AttributeError, EOFError) as error:
        raise InputError(f"the run {folder} is damaged: {type(error).__name__}: {error}") from error
    raise InputError(
        f"the run {folder} has format version {version}, and this histowarp reads up to "
        f"{FORMAT_VERSION}: upgrade histowarp"
    )


def _input_record(given: ImageRecord, home: Path) -> dict[str, Any]:
    record = attrs.asdict(given)
    if given.path is not None:
        same_drive = given.path.anchor == home.resolve().anchor
        relative = os.path.relpath(given.path, home.resolve()) if same_drive else given.path
        record |= {"path": str(given.path), "relative_path": Path(relative).as_posix()}
    return record


def _write_part(part: Transform, folder: Path, number: int) -> dict[str, Any]:
    if isinstance(part, Affine):
        return {"matrix": part.matrix}
    assert isinstance(part, numerics.Field)
    np.save(folder / f"field-{number}.npy", part.tiles)
    return {"field": f"field-{number}.npy", "grid": attrs.asdict(part.grid)}


def _write_confidence(confidence: "numerics.Scan", folder: Path) -> dict[str, Any]:
    np.save(folder / "confidence.npy", confidence.on(confidence.grid)[..., 0].astype(np.float16))
    return {"file": "confidence.npy", "grid": attrs.asdict(confidence.grid)}


def _run(record: dict[str, Any], folder: Path) -> Run:
    parts = [_part(entry, folder) for entry in record["parts"]]

    def step(entry: dict[str, Any]) -> Step:
        links = [parts[number] for number in entry["transform"] or ()]
        transform = reduce(Transform.then, links) if links else None
        return Step(entry["name"], float(entry["seconds"]), transform, entry["metrics"])

    points, confidence = record["landmarks"], record["confidence"]
    run = Run(
        fixed=_input(record["fixed"], folder),
        moving=_input(record["moving"], folder),
        steps=tuple(map(step, record["steps"])),
        grid=Grid(**record["grid"]),
        verdict=Verdict(record["verdict"]),
        reasons=tuple(record["reasons"]),
        landmarks=points
        and Landmarks(
            as_points(points["fixed"]), as_points(points["moving"]), tuple(points["groups"])
        ),
        confidence=confidence
        and numerics.Scan.of(
            _array(folder, confidence["file"]).astype("f4"), Grid(**confidence["grid"])
        ),
        **{key: record[key] for key in ("metrics", "evidence", "spec", "versions", "fingerprint")},
    )
    if not any(step.transform for step in run.steps):
        raise ValueError("it holds no transform")
    return run


def _input(record: dict[str, Any], folder: Path) -> ImageRecord:
    """Prefer the image that has moved along with the run to the one in the old place."""
    path = record["path"] and Path(record["path"])
    if path and (beside := (folder.resolve() / record["relative_path"]).resolve()).exists():
        path = beside
    return ImageRecord(
        grid=Grid(**record["grid"]),
        path=path,
        marks=tuple(record["marks"]),
        viewer_origin=(record["viewer_origin"][0], record["viewer_origin"][1]),
        tissue=record["tissue"] and tuple(record["tissue"]),
        **{
            key: record[key] for key in ("digest", "pixel_size_source", "channel", "scene", "plane")
        },
    )


def _part(entry: dict[str, Any], folder: Path) -> Transform:
    if "matrix" in entry:
        return Affine(entry["matrix"])
    return numerics.Field(Grid(**entry["grid"]), _array(folder, entry["field"]))


def _array(folder: Path, name: str) -> Array:
    path = folder / Path(name).name
    if path.stat().st_size > _MAPPED_FROM_BYTES:
        return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
    array = np.ascontiguousarray(np.load(path, allow_pickle=False))
    if not np.isfinite(array).all():
        raise ValueError(f"{path.name} holds NaN or infinity")
    return array
