"""Correlates a tiny section, at every turn and mirroring, with planes of every tilt and depth."""

from collections.abc import Iterator

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Affine, Array, rotation
from histowarp_plugins.planes import _kernels
from histowarp_plugins.planes._levels import Levels
from histowarp_plugins.planes._templates import Sheet

PIXELS = 9
"""To a radius."""
_REACH = PIXELS + 2
_TURNS = 36
_DEPTH_STEP = 1.3
_MOST_TILT = np.radians(35)
_SHIFTS, _SIZES = 2, (0.87, 1.0, 1.13)
"""A whole cross-section is tried so many pixels off the middle, and at these sizes."""
_SMALLEST, _SHRUNK = 0.25, 1.4
"""A cross-section is this share of the largest at least, and within this factor of a known size."""
_MOST_PLACES = 1_500_000
_BATCH = 2048


@attrs.frozen(eq=False)
class Views:
    """Square views of planes. Each frame (3, 3) has the middle and a pixel's two steps, in mm.

    The section's middle is tried at the `places` (n, 3): a view's number, a row and a column.
    """

    frames: Array
    side: int
    places: Array


def frames_across(axis: Array | None, step: float) -> Array:
    """Return (n, 3, 3) unit vectors u, v and a normal, evenly over half of all directions."""
    count = round(2 * np.pi / np.radians(step) ** 2)
    height = 1 - (np.arange(count) + 0.5) / count
    angle, ring = np.arange(count) * np.pi * (3 - 5**0.5), np.sqrt(1 - height**2)
    normals = np.column_stack([ring * np.cos(angle), ring * np.sin(angle), height])
    if axis is not None:
        normals = normals[np.abs(normals @ axis) > np.cos(_MOST_TILT + np.radians(step) / 2)]
    u = np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=1)])
    u /= np.linalg.norm(u, axis=1, keepdims=True)
    return np.stack([u, np.cross(normals, u), normals], axis=1)


def cross_sections(levels: Levels, sheet: Sheet, tilts: Array, radius: float | None) -> Views:
    """Centre and scale each view so that the specimen's cross-section would be the section."""
    places, voxel = levels.specimen
    step = len(places) // 30_000 + 1
    places, voxel = places[np.random.default_rng(0).permutation(len(places))[::step]], voxel * step
    grid = sheet.section.image.grid
    area = max(sheet.section.tissue.sum(), 1) * (grid.pixel / sheet.to_world.scale) ** 2
    thickness = _DEPTH_STEP * (radius or 0.8 * levels.radius) / PIXELS
    frames = []
    for tilt in tilts:
        local = places @ tilt.T
        first = local[:, 2].min()
        slabs = ((local[:, 2] - first) / thickness).astype(int)
        counts = np.bincount(slabs) + 1e-9
        middles = np.column_stack(
            [
                *(np.bincount(slabs, part) / counts for part in local.T[:2]),
                first + (np.arange(len(counts)) + 0.5) * thickness,
            ]
        )
        pixels = np.sqrt(counts * voxel / thickness / area) / PIXELS
        frames.append(
            np.stack([middles @ tilt, pixels[:, None] * tilt[0], pixels[:, None] * tilt[1]], 1)
        )
    every = np.concatenate(frames)
    radii = np.linalg.norm(every[:, 1], axis=1) * PIXELS
    kept = (
        np.abs(np.log(radii / radius)) < np.log(_SHRUNK)
        if radius
        else radii > _SMALLEST * radii.max()
    )
    near = np.argwhere(
        np.hypot(*np.mgrid[-_SHIFTS : _SHIFTS + 1, -_SHIFTS : _SHIFTS + 1]) < _SHIFTS + 0.5
    )
    numbers = np.repeat(np.arange(kept.sum()), len(near))
    return Views(
        every[kept],
        2 * (_REACH + _SHIFTS) + 1,
        np.column_stack([numbers, np.tile(near + _REACH, (kept.sum(), 1))]),
    )


def anywhere(levels: Levels, tilts: Array, radius: float) -> Iterator[Views]:
    """Yield views at the section's true size, with its middle anywhere in the specimen."""
    places, voxel = levels.specimen
    pixel = radius / PIXELS
    count = len(places) * voxel / (_DEPTH_STEP * pixel**3) * len(tilts)
    stride = max(round((count / _MOST_PLACES) ** (1 / 3)), 1)
    steps = pixel * stride * np.array([1, 1, _DEPTH_STEP])
    places = places[
        np.random.default_rng(0).permutation(len(places))[
            : int(4 * count / len(tilts) / stride**3) + 99
        ]
    ]
    for tilt in tilts:
        cells = np.rint(places @ tilt.T / steps).astype(int)
        cells -= (first := cells.min(axis=0))
        taken = np.zeros(cells.max(axis=0)[::-1] + 1, bool)
        taken[tuple(cells.T[::-1])] = True
        side = (max(taken.shape[1:]) - 1) * stride + 2 * _REACH + 1
        middles = np.zeros((len(taken), 3)) + first * steps
        middles[:, :2] += pixel * ((side - 1) / 2 - _REACH)
        middles[:, 2] += steps[2] * np.arange(len(taken))
        frames = np.stack(np.broadcast_arrays(middles @ tilt, pixel * tilt[0], pixel * tilt[1]), 1)
        yield Views(frames, side, np.argwhere(taken) * (1, stride, stride) + (0, _REACH, _REACH))


class Turned:
    """A section's directions on a disc, at every turn, mirroring and size."""

    def __init__(self, sheet: Sheet, sizes: tuple[float, ...] = _SIZES) -> None:
        turns = [rotation(angle) for angle in np.linspace(0, 2 * np.pi, _TURNS, endpoint=False)]
        self._linears = np.array(
            [turn * (way, 1) / size for size in sizes for way in (1, -1) for turn in turns]
        )
        self._disc = np.hypot(*np.mgrid[-_REACH : _REACH + 1, -_REACH : _REACH + 1]) < _REACH + 0.5
        fields = [
            sheet.directions(PIXELS, len(self._disc), Affine.about(linear, (0, 0), (0, 0)))[0][
                self._disc
            ].ravel()
            for linear in self._linears
        ]
        norms = np.linalg.norm(fields, axis=1, keepdims=True) + 1e-9
        self._fields, self._energy = (fields / norms).T.astype(np.float32), float(np.mean(norms**2))

    def poses(self, levels: Levels, views: Views) -> tuple[Array, Array]:
        """Return each view's best correlation, and that pose as (views, 3, 3)."""
        fields = np.empty((len(views.frames), views.side, views.side, 2), np.float32)
        numbers = levels.numbers(np.linalg.norm(views.frames[:, 1], axis=1))
        for number in np.unique(numbers).tolist():
            level, own = levels[number], numbers == number
            part = np.empty_like(fields[own])
            _kernels.cut_directions(
                level.volume.voxels,
                in_voxels(views.frames[own], level.volume.inverse),
                level.noise,
                part,
            )
            fields[own] = part
        batches = np.array_split(views.places, len(views.places) // _BATCH + 1)
        scores, turns = np.hstack(numerics.parallel_map(lambda at: self._best(fields, at), batches))
        order = np.lexsort((-scores, views.places[:, 0]))
        best = order[np.unique(views.places[order, 0], return_index=True)[1]]
        frames, offsets = (
            views.frames[views.places[best, 0]],
            views.places[best, :0:-1] - (views.side - 1) / 2,
        )
        middles = frames[:, 0] + np.einsum("ni,nij->nj", offsets, frames[:, 1:])
        steps = (
            PIXELS
            * np.linalg.inv(self._linears[turns[best].astype(int)]).swapaxes(1, 2)
            @ frames[:, 1:]
        )
        return scores[best], np.concatenate([middles[:, None], steps], axis=1)

    def _best(self, fields: Array, places: Array) -> Array:
        side, patches = fields.shape[1], np.empty((len(places), len(self._fields)), np.float32)
        runs = 2 * np.column_stack(
            [side * np.arange(len(self._disc)) + self._disc.argmax(axis=1), self._disc.sum(axis=1)]
        )
        _kernels.gather(
            fields.ravel(),
            2 * (places - (0, _REACH, _REACH)) @ (side * side, side, 1),
            runs,
            patches,
        )
        products = patches @ self._fields
        turns = products.argmax(axis=1)
        energies = np.einsum("ij,ij->i", patches, patches) + _kernels.EMPTY * self._energy
        return np.array([products[np.arange(len(turns)), turns] / np.sqrt(energies), turns])


def in_voxels(poses: Array, inverse: Array) -> Array:
    """Convert (n, terms, 3) poses from mm. Only the first term is a place; the others are steps."""
    converted = np.ascontiguousarray(poses @ inverse[:3, :3].T)
    converted[:, 0] += inverse[:3, 3]
    return converted
