"""Writes a run's transform as an ITK displacement field."""

from pathlib import Path

import numpy as np

from histowarp.files.output import new_file
from histowarp.runs.opened import OpenRun, RunLike, open_run
from histowarp.values.errors import InputError
from histowarp.values.grid import Grid
from histowarp.values.paths import FilePath

_MOST_NODES = 4096**2
_TOLERANCE = 0.08


def export(run: RunLike, output: FilePath, *, overwrite: bool = False) -> Grid:
    """Write moving = p + u(p) as MetaImage, in mm or, for an image without a size, in pixels.

    Returns the field's grid.
    """
    run = open_run(run)
    target = Path(output)
    if target.suffix.lower() != ".mha":
        raise InputError(f"cannot write {target}: a displacement field's name must end in .mha")
    grid = _nodes(run)
    fixed, moving = (1e-3 if s.grid.calibrated else 1.0 for s in (run.fixed, run.moving))
    rows, columns = grid.shape
    zero = np.array(run.fixed.grid.origin)  # Only a volume's frame starts elsewhere.
    header = {
        "ObjectType": "Image",
        "NDims": 2,
        "BinaryData": True,
        "BinaryDataByteOrderMSB": False,
        "Offset": " ".join(repr(fixed * value) for value in (grid.origin - zero).tolist()),
        "ElementSpacing": " ".join(repr(fixed * value) for value in grid.spacing),
        "DimSize": f"{columns} {rows}",
        "ElementNumberOfChannels": 2,
        "ElementType": "MET_DOUBLE",
        "ElementDataFile": "LOCAL",
    }
    with (
        new_file(target, overwrite=overwrite, inputs=run.own_files) as path,
        path.open("wb") as file,
    ):
        file.write("".join(f"{key} = {value}\n" for key, value in header.items()).encode())
        for top in range(0, rows, 64):
            points = grid.crop((slice(top, min(top + 64, rows)), slice(0, columns))).points()
            file.write(
                (moving * run.transform(points) - fixed * (points - zero)).astype("<f8").data
            )
    return grid


def _nodes(run: OpenRun) -> Grid:
    """Take the fixed image's grid, thinned if it is huge and divided if ITK would stray on it."""
    frame = grid = run.fixed.grid
    if grid.size > _MOST_NODES:
        spacing = min(grid.pixel * np.sqrt(4 * grid.size / _MOST_NODES), run.transform.detail)
        grid = frame.around(frame.corners, spacing, spacing)
    while 4 * grid.size <= _MOST_NODES and _straying(run, grid) > _TOLERANCE:
        grid = frame.around(frame.corners, grid.pixel / 2, grid.pixel / 2)
    return grid


def _straying(run: OpenRun, grid: Grid) -> float:
    """Return how far interpolating between the nodes misses, in moving pixels, tears aside."""
    places = np.random.default_rng(0).uniform(0, np.array(grid.shape[::-1]) - 1, (20_000, 2))
    misses = run.transform(grid.to_world(places))
    for corner in ((0, 0), (0, 1), (1, 0), (1, 1)):
        nodes = np.floor(places) + corner
        shares = (1 - np.abs(places - nodes)).prod(axis=1, keepdims=True)
        misses -= shares * run.transform(grid.to_world(nodes))
    return float(np.percentile(np.hypot(*(misses / run.moving.grid.spacing).T), 99.8))
