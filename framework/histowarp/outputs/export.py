"""Writes a run's transform as an ITK displacement field, or its best affine as a matrix."""

from pathlib import Path

import numpy as np

from histowarp import numerics
from histowarp.files.output import new_file
from histowarp.inputs.record import between_points
from histowarp.runs.opened import OpenRun, RunLike, open_run
from histowarp.values.arrays import Array, Points
from histowarp.values.errors import InputError
from histowarp.values.grid import Grid
from histowarp.values.paths import FilePath
from histowarp.values.progress import log
from histowarp.values.transform import Affine

_MOST_NODES = 4096**2
_TOLERANCE = 0.08


def export(run: RunLike, output: FilePath, *, overwrite: bool = False) -> Grid:
    """Write moving = p + u(p) as MetaImage, in the spaces that ITK gives the two images' files.

    A name that ends in .csv gets the largest piece's best affine instead: 3 x 3, from moving to
    fixed pixels. One in .tfm gets it as an ITK transform, in the field's spaces and direction.
    Returns the grid that the field lies on, or that the affine was fitted on.
    """
    run = open_run(run)
    target = Path(output)
    if target.suffix.lower() in (".csv", ".tfm"):
        with new_file(target, overwrite=overwrite, inputs=run.own_files) as path:
            return _write_affine(run, path)
    if target.suffix.lower() != ".mha":
        raise InputError(
            f"cannot write {target}: its name must end in .mha, or .csv or .tfm for the affine"
        )
    grid = _nodes(run)
    fixed, moving = run.fixed.world_to_itk, run.moving.world_to_itk
    rows, columns = grid.shape
    nodes = grid.to_world.then(fixed)
    spacing = np.linalg.norm(nodes.linear, axis=0)
    header = {
        "ObjectType": "Image",
        "NDims": 2,
        "BinaryData": True,
        "BinaryDataByteOrderMSB": False,
        "TransformMatrix": _numbers((nodes.linear / spacing).T),
        "Offset": _numbers(nodes.matrix[:2, 2]),
        "ElementSpacing": _numbers(spacing),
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
            file.write((moving(_shown(run, points)) - fixed(points)).astype("<f8").data)
    return grid


def _write_affine(run: OpenRun, path: Path) -> Grid:
    import shapely

    from histowarp.numerics.shapes import rasterize

    grid = run.grid.fitted(128)
    to_pixels = grid.to_world.then(run.fixed.grid.to_pixels)
    rings = [shapely.linestrings(to_pixels.inverse()(ring)) for ring in run.pieces[0].fixed_outline]
    inside = rasterize(shapely.build_area(shapely.multilinestrings(rings)), Grid(grid.shape))
    fixed = run.fixed.grid.to_pixels(
        grid.points()[inside.ravel()] if inside.sum() > 2 else grid.points()
    )
    moving = numerics.main_branch(run.pixel_transform)(fixed)
    affine = numerics.fit_affine(moving, fixed)
    if path.suffix.lower() == ".csv":
        np.savetxt(path, between_points(affine, run.moving, run.fixed), "%.12g", ",")
    else:
        path.write_text(_itk_affine(run, affine.inverse()), "ascii")
    misses = np.hypot(*(affine(moving) - fixed).T)
    others = ", and every piece but the first" * (len(run.pieces) > 1)
    log.info(
        f"The affine leaves out bends of typically {np.median(misses):.2g} and at most "
        f"{misses.max():.2g} fixed pixels{others}."
    )
    return grid


def _itk_affine(run: OpenRun, to_moving: Affine) -> str:
    fixed, moving = (side.grid.to_world.then(side.world_to_itk) for side in (run.fixed, run.moving))
    affine = fixed.inverse().then(to_moving).then(moving)
    numbers = _numbers(np.append(affine.linear, affine.matrix[:2, 2]))
    return (
        "#Insight Transform File V1.0\n#Transform 0\nTransform: AffineTransform_double_2_2\n"
        f"Parameters: {numbers}\nFixedParameters: 0 0\n"
    )


def _numbers(values: Array) -> str:
    return " ".join(map(repr, values.ravel().tolist()))


def _shown(run: OpenRun, points: Points) -> Points:
    """Return the moving place that `warp` shows at each point, or one outside the moving image."""
    corner, extent = run.moving.grid.corners[0], np.array(run.moving.grid.extent)
    places = np.tile(corner - extent, (len(points), 1))
    for rows, smooth, _ in numerics.branches(run.transform, points, drawn=True):
        places[rows] = smooth(points[rows])
    return places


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
    worst = 0.0
    for rows, smooth, _ in numerics.branches(run.transform, grid.to_world(places)):
        own = places[rows]
        misses = smooth(grid.to_world(own))
        for corner in ((0, 0), (0, 1), (1, 0), (1, 1)):
            nodes = np.floor(own) + corner
            misses -= (1 - np.abs(own - nodes)).prod(axis=1, keepdims=True) * smooth(
                grid.to_world(nodes)
            )
        worst = max(
            worst, float(np.percentile(np.hypot(*(misses / run.moving.grid.spacing).T), 99.8))
        )
    return worst
