"""Writes located sections and their annotations on the scan's own grid."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs
import numpy as np

from histowarp import numerics
from histowarp.files.nifti import write_nifti
from histowarp.files.tables.writing import write_table
from histowarp.outputs.sources import fill_of
from histowarp.pairs.result import Result
from histowarp.values.arrays import Array
from histowarp.values.errors import InputError
from histowarp.values.grid import Grid
from histowarp.values.source import RGB
from histowarp.values.volume import Plane, Volume
from histowarp.volumes.channels import shared_channels
from histowarp.volumes.classes import Classes
from histowarp.volumes.locating.search import Search

_MAX_BYTES = 8 * 2**30


@attrs.frozen
class Slab:
    """A section's run and plane. One that is not `placed` leaves its slab empty."""

    run: Path
    plane: Plane
    annotations: Path | None
    placed: bool


def write_on_scan(folder: Path, search: Search, slabs: Sequence[Slab]) -> list[dict[str, object]]:
    """Each voxel shows the nearest section. Returns each class's label and volume.

    The files state the scan's world as ITK reads it, so that they overlay it in any viewer.
    """
    volume, registry = search.volume, search.pipeline.registry
    affine = np.linalg.inv(search.correction) @ volume.affine
    normal = slabs[0].plane.normal
    depths = np.array([slab.plane.matrix[:, 2] @ normal for slab in slabs])
    normal, depths = (normal, depths) if depths[-1] > depths[0] else (-normal, -depths)
    step = np.median(np.diff(depths))
    borders = np.array(
        [depths[0] - step / 2, *(depths[1:] + depths[:-1]) / 2, depths[-1] + step / 2]
    )
    shared = shared_channels(
        {s.run.name: Result.load(s.run, registry).source("moving").info for s in slabs}
    )
    shape, classes = volume.voxels.shape[::-1], Classes()
    if volume.voxels.size * len(shared.channels) * shared.dtype.itemsize > _MAX_BYTES:
        raise InputError(
            f"{len(shared.channels)} channels on the scan's grid are past the limit of "
            f"{_MAX_BYTES >> 30} GB: crop the scan, or make it coarser"
        )
    histology = np.zeros((*shape, len(shared.channels)), shared.dtype)
    labels = np.zeros((*shape, 1), np.uint16)
    for slab, low, high in zip(slabs, borders, borders[1:], strict=False):
        run = Result.load(slab.run, registry)
        if not slab.placed:
            classes.leave_out(slab.annotations, run, (high - low) * 1000)
            continue
        picture, to_picture = _picture(run, volume)
        drawn = classes.drawn(slab.annotations, run, (high - low) * 1000)
        for k, (j, i) in _voxels_between(volume, normal, low, high):
            xy = slab.plane.nearest(volume.to_world(np.column_stack([i, j, np.full_like(i, k)])))
            inside, rows, columns = _nearest(to_picture.to_pixels(xy), to_picture)
            places = np.array(shared.places[slab.run.name])
            histology[k, j[inside, None], i[inside, None], places] = picture[rows, columns]
            inside, rows, columns = _nearest(xy, Grid(drawn.shape[:2]))
            labels[k, j[inside], i[inside]] = drawn[rows, columns]
    write_nifti(folder / "histology.nii.gz", histology, affine, rgb=shared.channels == RGB)
    if not any(slab.annotations for slab in slabs):
        return []
    write_nifti(folder / "labels.nii.gz", labels, affine, rgb=False)
    write_table(folder / "volumes.csv", volumes := classes.volumes(calibrated=True))
    return volumes


def _picture(run: Result, volume: Volume) -> tuple[Array, Grid]:
    """Return the section averaged to half a voxel, and that picture's grid in the fixed pixels."""
    frame = run.fixed.grid
    factor = max(volume.spacing.min() * 500 / frame.pixel, 1)
    scan = numerics.Scan(run.source("moving"), run.moving.grid).with_overview()
    return scan.on(frame.reduced(factor), run.transform, fill=fill_of(scan)), Grid(
        frame.shape
    ).reduced(factor)


def _voxels_between(
    volume: Volume, normal: Array, low: float, high: float
) -> Iterator[tuple[int, tuple[Array, ...]]]:
    """Yield each k, and the j and i of its voxels whose depth along the normal is in a range."""
    slopes, (across, down, deep) = normal @ volume.affine[:3], volume.voxels.shape
    first = slopes[3] + slopes[0] * np.arange(across) + slopes[1] * np.arange(down)[:, None]
    order = np.argsort(first, axis=None)
    ordered = first.ravel()[order]
    for k in range(deep):
        start, stop = np.searchsorted(ordered, [low - slopes[2] * k, high - slopes[2] * k])
        if stop > start:
            yield k, np.divmod(order[start:stop], across)


def _nearest(pixels: Array, grid: Grid) -> tuple[Array, Array, Array]:
    x, y = np.rint(pixels).astype(int).T
    inside = (x >= 0) & (y >= 0) & (x < grid.shape[1]) & (y < grid.shape[0])
    return inside, y[inside], x[inside]
