"""Writes located sections and their annotations on the scan's own grid."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path

import attrs
import numpy as np

from histowarp import numerics
from histowarp.composition.steps import Step
from histowarp.files.nifti import write_nifti
from histowarp.files.tables.writing import write_table
from histowarp.numerics.scan import whole
from histowarp.pairs.result import Result
from histowarp.values.arrays import Array
from histowarp.values.errors import InputError
from histowarp.values.grid import Grid
from histowarp.values.source import RGB
from histowarp.values.verdict import Verdict
from histowarp.values.volume import Plane, Volume
from histowarp.volumes.channels import shared_channels
from histowarp.volumes.classes import Classes
from histowarp.volumes.joining import section_on
from histowarp.volumes.locating.listing import ListedSection
from histowarp.volumes.locating.locator import Locator
from histowarp.volumes.planes import slab_borders

_MAX_BYTES = 8 * 2**30


def write_on_scan(
    folder: Path,
    locator: Locator,
    entries: Sequence[ListedSection],
    runs: Mapping[ListedSection, Result],
) -> tuple[list[dict[str, object]], Volume | None]:
    """Each voxel shows the nearest section. Returns each class's volume, and the labels.

    The files state the scan's world as ITK reads it, so that they overlay it in any viewer.
    """
    volume = locator.scan.volume
    affine = np.linalg.inv(locator.scan.correction) @ volume.affine
    shared = shared_channels({e.name: run.source("moving").info for e, run in runs.items()})
    shape, classes = volume.voxels.shape[::-1], Classes()
    if volume.voxels.size * len(shared.channels) * shared.dtype.itemsize > _MAX_BYTES:
        raise InputError(
            f"{len(shared.channels)} channels on the scan's grid are past the limit of "
            f"{_MAX_BYTES >> 30} GB: crop the scan, or make it coarser"
        )
    histology = np.zeros((*shape, len(shared.channels)), shared.dtype)
    labels = np.zeros((*shape, 1), np.uint16)
    normal = _plane(next(iter(runs.values()))).normal
    slabs = list(_slabs(runs, normal, volume))
    for parts, low, high in slabs:
        placed = [entry for entry in parts if runs[entry].verdict != Verdict.FAILED]
        for entry in (entry for entry in parts if entry not in placed):
            classes.leave_out(entry.annotations, runs[entry], (high - low) * 1000)
        if not placed:
            continue
        first = runs[placed[0]]
        own = [(entry.annotations, _in_frame_of(first, runs[entry])) for entry in placed]
        picture, to_picture = _reduced_section([run for _, run in own], volume)
        drawn, channels = classes.drawn(own, (high - low) * 1000), shared.places[placed[0].name]
        for k, (j, i) in _voxels_between(volume, normal, low, high):
            xy = _plane(first).nearest(volume.to_world(np.column_stack([i, j, np.full_like(i, k)])))
            inside, rows, columns = _nearest(to_picture.to_pixels(xy), to_picture)
            histology[k, j[inside, None], i[inside, None], channels] = picture[rows, columns]
            inside, rows, columns = _nearest(xy, Grid(drawn.shape[:2]))
            labels[k, j[inside], i[inside]] = drawn[rows, columns]
    write_nifti(folder / "histology.nii.gz", histology, affine, rgb=shared.channels == RGB)
    if not any(entry.annotations for entry in entries):
        return [], None
    for entry in entries:
        if entry not in runs or runs[entry].verdict == Verdict.FAILED:
            classes.name_missing(entry.name, entry.annotations, locator.pipeline.registry)
    write_nifti(folder / "labels.nii.gz", labels, affine, rgb=False)
    write_table(folder / "volumes.csv", volumes := classes.volumes(calibrated=len(slabs) > 1))
    return volumes, Volume(labels[..., 0].T, volume.affine)


def _plane(run: Result) -> Plane:
    assert run.location is not None
    return run.location.plane


def _slabs(
    runs: Mapping[ListedSection, Result], normal: Array, volume: Volume
) -> Iterator[tuple[list[ListedSection], float, float]]:
    """Yield each section's parts and its range along the normal, in the order that was found.

    A section that is alone is one voxel thick.
    """
    sections = [list(parts) for _, parts in groupby(runs, lambda entry: entry.depth)]
    heights = np.array(
        [np.mean([_plane(runs[part]).matrix[:, 2] @ normal for part in own]) for own in sections]
    )
    order = np.argsort(heights)
    steps = (
        np.diff(heights[order]) if len(order) > 1 else np.abs(normal @ volume.affine[:3, :3]).max()
    )
    borders = slab_borders(heights[order], float(np.median(steps)))
    return zip((sections[number] for number in order), borders, borders[1:], strict=False)


def _in_frame_of(first: Result, run: Result) -> Result:
    """Parts share the image of their plane, unless `redo` has given one of them another."""
    grid = first.fixed.grid
    places = _plane(first)(grid.to_pixels(grid.corners))
    flat = numerics.fit_affine(grid.corners, run.fixed.grid.to_world(_plane(run).nearest(places)))
    return attrs.evolve(run, fixed=first.fixed, steps=(Step("", 0.0, flat.then(run.transform)),))


def _reduced_section(parts: Sequence[Result], volume: Volume) -> tuple[Array, Grid]:
    """Return the section averaged to half a voxel, and that picture's grid in the fixed pixels."""
    frame = parts[0].fixed.grid
    factor = max(volume.spacing.min() * 500 / frame.pixel, 1)
    grid = frame.reduced(factor)
    return section_on(grid, parts).read(0, whole(grid)), Grid(frame.shape).reduced(factor)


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
