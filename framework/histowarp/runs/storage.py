"""A run on disk: `result.json` and plain arrays, as docs/run-format.md describes."""

import json
import zlib
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import attrs
import numpy as np
from PIL import Image

from histowarp.composition.steps import Step
from histowarp.files.scratch import finish_move
from histowarp.inputs.record import ImageRecord
from histowarp.runs.arrays import (
    PartWriter,
    chained,
    check_arrays,
    checksums_in,
    read_map,
    read_parts,
    write_map,
)
from histowarp.runs.input_paths import PathFinder, PathRecorder
from histowarp.runs.pieces import Piece
from histowarp.runs.record import Context, Location, Run
from histowarp.values.arrays import Array, as_points
from histowarp.values.errors import InputError
from histowarp.values.grid import Grid
from histowarp.values.landmarks import Landmarks
from histowarp.values.paths import refuse_address
from histowarp.values.verdict import Verdict
from histowarp.values.volume import Plane

FORMAT_VERSION = 2
RECORD = "result.json"
_HINTS, _PLANE, _CUTS = "hints.npz", "plane.npy", "cuts.jpg"
_OUTLINES = "fixed_outline", "moving_outline"


_DAMAGE = (
    OSError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    EOFError,
    ArithmeticError,
    BadZipFile,
    zlib.error,
)


def write_run(run: Run, folder: Path, home: Path) -> None:
    """Write into `folder`, which will become `home`."""
    parts, paths = PartWriter(folder), PathRecorder(home, hides_folders=run.location is not None)
    record = {
        "format_version": FORMAT_VERSION,
        "verdict": run.verdict,
        "reasons": run.reasons,
        "metrics": run.metrics,
        "evidence": {name: float(value) for name, value in run.evidence.items()},
        "fixed": _input_record(run.fixed, paths),
        "moving": _input_record(run.moving, paths),
        "grid": attrs.asdict(run.grid),
        "steps": [
            {
                "name": step.name,
                "seconds": step.seconds,
                "transform": step.transform and parts.numbers(step.transform),
                "metrics": step.metrics,
            }
            for step in run.steps
        ],
        "parts": parts.entries,
        "pieces": [_piece_record(piece, n, folder) for n, piece in enumerate(run.pieces, 1)],
        "confidence": write_map(run.confidence, folder, "confidence.npy", "f2"),
        "landmarks": run.landmarks and attrs.asdict(run.landmarks),
        "spec": run.spec,
        "versions": run.versions,
        "fingerprint": run.fingerprint,
        "context": attrs.asdict(run.context),
        "hints": _HINTS if run.hints else None,
        "finest_pixel": run.finest_pixel,
        "unmatched": run.unmatched,
        "location": run.location and _location_record(run.location, folder, paths),
        "relative_paths": paths.relative,
        "hidden_folders": paths.hides_folders,
    }
    if run.hints:
        np.savez_compressed(folder / _HINTS, **run.hints)  # type: ignore[arg-type]
    record["checksums"] = checksums_in(folder)
    text = json.dumps(record, indent=1, default=_plain, allow_nan=False)
    (folder / RECORD).write_text(text, "utf-8")


def read_run(folder: Path) -> Run:
    refuse_address(folder)
    finish_move(folder)
    if not (folder / RECORD).is_file():
        cause = f"it has no {RECORD}" if folder.exists() else "it does not exist"
        if inner := next(iter(sorted(folder.glob(f"[!.]*/{RECORD}"))), None):
            cause = f"it holds runs, such as {inner.parent}"
        raise InputError(f"{folder} is not a run: {cause}")
    try:
        record = json.loads((folder / RECORD).read_text("utf-8"))
        if (version := record["format_version"]) <= FORMAT_VERSION:
            return _run(record, folder)
    except _DAMAGE as error:
        raise InputError(f"the run {folder} is damaged: {type(error).__name__}: {error}") from error
    raise InputError(
        f"the run {folder} has format version {version}, and this histowarp reads up to "
        f"{FORMAT_VERSION}: upgrade histowarp"
    )


def _plain(value: Array | Path) -> Any:
    return str(value) if isinstance(value, Path) else value.tolist()


def _input_record(given: ImageRecord, paths: PathRecorder) -> dict[str, Any]:
    record = attrs.asdict(given) | {
        "path": (path := paths(given.path)),
        "marks": [*map(paths, given.marks)],
        "parts": given.parts and [*map(paths, given.parts)],
        "annotations": paths(given.annotations),
    }
    return record | ({"relative_path": paths.relative[path]} if path else {})


def _run(record: dict[str, Any], folder: Path) -> Run:
    check_arrays(record.get("checksums", {}), folder)
    parts, find = read_parts(record["parts"], folder), PathFinder(record, folder)

    def step(entry: dict[str, Any]) -> Step:
        transform = chained(entry["transform"], parts) if entry["transform"] else None
        return Step(entry["name"], float(entry["seconds"]), transform, entry["metrics"])

    points = record["landmarks"]
    run = Run(
        fixed=_input(record["fixed"], find),
        moving=_input(record["moving"], find),
        steps=tuple(map(step, record["steps"])),
        grid=Grid(**record["grid"]),
        verdict=Verdict(record["verdict"]),
        reasons=tuple(record["reasons"]),
        landmarks=points
        and Landmarks(
            as_points(points["fixed"]), as_points(points["moving"]), tuple(points["groups"])
        ),
        confidence=read_map(record["confidence"], folder),
        **{key: record[key] for key in ("metrics", "evidence", "spec", "versions", "fingerprint")},
    )
    if not any(step.transform for step in run.steps):
        raise ValueError("it holds no transform")
    if record["format_version"] == 1:  # It has one piece, which a run has by default.
        return run
    run = attrs.evolve(
        run,
        pieces=tuple(_piece(entry, folder) for entry in record["pieces"]),
        context=Context(**record.get("context", {})),
        location=record.get("location")
        and _location(record["location"], folder, run.fixed.grid, find),
        hints=_hints(folder) if record.get("hints") else {},
        finest_pixel=record.get("finest_pixel") and float(record["finest_pixel"]),
        unmatched=record.get("unmatched") and float(record["unmatched"]),
    )
    routes = (len(getattr(part, "routes", [part])) for part in run.transform.parts)
    if len(run.pieces) < max(routes):
        raise ValueError("it has fewer pieces than its transform")
    return run


def _location_record(location: Location, folder: Path, paths: PathRecorder) -> dict[str, Any]:
    np.save(folder / _PLANE, location.pixels)
    if location.cuts is not None:
        Image.fromarray(location.cuts).save(folder / _CUTS, quality=90, subsampling=0)
    return {
        "matrix": location.plane.matrix,
        "file": _PLANE,
        "scan": paths(location.scan),
        "correction": location.correction,
        "mask": paths(location.mask),
        "masked": location.masked,
        "doubts": location.doubts,
        "depth_error": location.depth_error,
        "nearest_slice": location.nearest_slice,
        "cuts": None if location.cuts is None else _CUTS,
    }


def _location(entry: dict[str, Any], folder: Path, grid: Grid, find: PathFinder) -> Location:
    if (pixels := np.load(folder / _PLANE, allow_pickle=False)).shape != grid.shape:
        raise ValueError(f"{_PLANE} does not fit its grid")
    correction = entry.get("correction")
    return Location(
        plane=Plane(entry["matrix"]),
        pixels=pixels,
        scan=entry["scan"] and find(entry["scan"], unchanged=True),
        correction=correction and np.array(correction, float).reshape(4, 4),
        mask=entry.get("mask") and find(entry["mask"], unchanged=True),
        masked=entry.get("masked", bool(entry.get("mask"))),
        doubts=tuple(entry.get("doubts", ())),
        depth_error=entry.get("depth_error"),
        nearest_slice=entry.get("nearest_slice"),
        cuts=_picture(folder / _CUTS) if entry.get("cuts") else None,
    )


def _picture(path: Path) -> Array:
    with Image.open(path) as image:
        return np.asarray(image)


def _hints(folder: Path) -> dict[str, Array]:
    with (folder / _HINTS).open("rb") as file:
        return dict(np.load(file, allow_pickle=False))


def _piece_record(piece: Piece, number: int, folder: Path) -> dict[str, Any]:
    radii = write_map(piece.uncertainty, folder, f"uncertainty-{number}.npy", "f4")
    # Flat text, since indented JSON would give each number a line.
    outlines = {
        key: [" ".join(map(repr, ring.ravel().tolist())) for ring in getattr(piece, key)]
        for key in _OUTLINES
    }
    return attrs.asdict(piece, recurse=False) | outlines | {"uncertainty": radii}


def _piece(entry: dict[str, Any], folder: Path) -> Piece:
    fixed, moving = (
        tuple(np.array(ring.split(), float).reshape(-1, 2) for ring in entry[key])
        for key in _OUTLINES
    )
    return Piece(
        verdict=Verdict(entry["verdict"]),
        reasons=tuple(entry["reasons"]),
        share=float(entry["share"]),
        fixed_outline=fixed,
        moving_outline=moving,
        typical_uncertainty=entry["typical_uncertainty"],
        uncertainty=read_map(entry["uncertainty"], folder),
    )


def _input(record: dict[str, Any], find: PathFinder) -> ImageRecord:
    parts, itk = record.get("parts"), record.get("itk")
    grid = Grid(**record["grid"])
    # Format 1 kept only the size that was used.
    used = grid.spacing if record["pixel_size_source"] not in ("", "given") else None
    own, fiji = (record.get(key, used) for key in ("file_pixel_size", "fiji_pixel_size"))
    return ImageRecord(
        grid=grid,
        file_pixel_size=own and (float(own[0]), float(own[1])),
        fiji_pixel_size=fiji and (float(fiji[0]), float(fiji[1])),
        path=record["path"] and find(record["path"]),
        annotations=record.get("annotations") and find(record["annotations"]),
        parts=None if parts is None else tuple(map(find, parts)),
        companions=tuple(record.get("companions", ())),
        itk=None if itk is None else tuple(map(tuple, itk)),
        stamp=record.get("stamp", ""),
        orientation=int(record.get("orientation", 1)),
        turned=bool(record.get("turned", True)),
        marks=tuple(str(find(mark)) for mark in record["marks"]),
        viewer_origin=(record["viewer_origin"][0], record["viewer_origin"][1]),
        table_origin=record.get("table_origin") and tuple(record["table_origin"]),
        tissue=record["tissue"] and tuple(record["tissue"]),
        **{
            key: record[key] for key in ("digest", "pixel_size_source", "channel", "scene", "plane")
        },
    )
