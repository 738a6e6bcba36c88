"""The exhaustive first pass: template matching of a tiny section against cuts of the whole scan.

Cuts are made at every tilt and depth, and the section is tried at every turn, mirroring and a few
sizes. At 9 pixels a radius, all of those correlations are one matrix product.
"""

from collections.abc import Iterator
from typing import TypeAlias

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Affine, Array, rotation
from histowarp.plugin.volumes import Plane, PlaneLimits
from histowarp_plugins.planes import _kernels
from histowarp_plugins.planes._criterion import EMPTY_ENERGY, MARGIN, batches
from histowarp_plugins.planes._pyramid import ScanPyramid, cut
from histowarp_plugins.planes._templates import ScaledSection

Region: TypeAlias = tuple[Array, float]
"""Places (n, 3) in the world, and the mm³ that each stands for."""

PIXELS_PER_RADIUS = 9
_REACH = PIXELS_PER_RADIUS + 2
"""The radius of the disc that is compared, in pixels."""
_TURNS = 36
_DEPTH_STEP = 1.3
"""In pixels."""
_MOST_TILT = np.radians(35)
"""From the axis that the user gave."""
_MOST_TILT_FROM_VIEWER = np.radians(45)
"""Past this, the viewer would stand on another side."""
SHRINKAGES = 1.0, 1.14
"""Tissue is as large in a scan of the block as on its slide, and larger before it was fixed."""
_SHIFTS = 2
"""A whole cross-section is tried up to so many pixels off the middle of the specimen's."""
_SIZES = 0.87, 1.0, 1.13
"""And at these sizes, relative to that one."""
_SMALLEST = 0.25
"""Cross-sections below this share of the largest one's radius are not tried."""
_SIZE_TOLERANCE = 1.4
"""Nor are those that differ by more than this factor from a section's stated size."""
_MOST_PLACES = 1_500_000
_PLACES_IN_A_BATCH = 2048


@attrs.frozen(eq=False)
class Views:
    """Square views of planes. Each frame (3, 3) has the middle and a pixel's two steps, in mm.

    The section's middle is tried at the `places` (n, 3): a view's number, a row and a column.
    """

    frames: Array
    side: int
    places: Array


def tilts_across(axis: Array | None, facing: Array | None, step: float) -> Array:
    """Return (n, 3, 3) unit vectors u, v and a normal, evenly over half of all directions.

    The normals are a Fibonacci lattice, `step` degrees apart, less those that the user rules out.
    """
    count = round(2 * np.pi / np.radians(step) ** 2)
    height = 1 - (np.arange(count) + 0.5) / count
    angle, ring = np.arange(count) * np.pi * (3 - 5**0.5), np.sqrt(1 - height**2)
    normals = np.column_stack([ring * np.cos(angle), ring * np.sin(angle), height])
    for direction, most in ((axis, _MOST_TILT), (facing, _MOST_TILT_FROM_VIEWER)):
        if direction is not None:
            normals = normals[np.abs(normals @ direction) > np.cos(most + np.radians(step) / 2)]
    if facing is not None:
        normals *= np.sign(normals @ facing)[:, None]
    return np.array([frame_of(normal) for normal in normals])


def frame_of(normal: Array) -> Array:
    u = np.cross(normal, np.eye(3)[np.abs(normal).argmin()])
    u /= np.linalg.norm(u)
    return np.array([u, np.cross(normal, u), normal])


def region_of(pyramid: ScanPyramid, limits: PlaneLimits) -> Region:
    """Return where a section's middle may lie: near the given place, or in the specimen."""
    if limits.near is None:
        return pyramid.specimen
    steps = np.mgrid[-1:1:31j, -1:1:31j, -1:1:31j].reshape(3, -1).T
    ball = steps[np.linalg.norm(steps, axis=1) <= 1]
    return limits.near + limits.reach * ball, (limits.reach / 15) ** 3


def cross_sections(
    pyramid: ScanPyramid, scaled: ScaledSection, tilts: Array, radius: float | None
) -> Views:
    """Centre and scale each view so that the specimen's cross-section would be the section.

    A piece is tried at the size that its share of that area gives, and further from the middle.
    """
    places, voxel = pyramid.specimen
    step = len(places) // 30_000 + 1
    places, voxel = places[np.random.default_rng(0).permutation(len(places))[::step]], voxel * step
    area = scaled.area / scaled.share / scaled.radius**2
    # The piece and the rest balance about the middle, and lie about the whole's radius apart.
    shifts = _SHIFTS + round((1 - scaled.share) * np.sqrt(area / np.pi) * PIXELS_PER_RADIUS)
    thickness = _DEPTH_STEP * (radius or 0.8 * pyramid.radius) / PIXELS_PER_RADIUS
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
        pixels = np.sqrt(counts * voxel / thickness / area) / PIXELS_PER_RADIUS
        frames.append(
            np.stack([middles @ tilt, pixels[:, None] * tilt[0], pixels[:, None] * tilt[1]], 1)
        )
    every = np.concatenate(frames)
    radii = np.linalg.norm(every[:, 1], axis=1) * PIXELS_PER_RADIUS
    kept = (
        np.abs(np.log(radii / radius)) < np.log(_SIZE_TOLERANCE)
        if radius
        else radii > _SMALLEST * radii.max()
    )
    near = np.argwhere(_disc(shifts))
    numbers = np.repeat(np.arange(kept.sum()), len(near))
    return Views(
        every[kept],
        2 * (_REACH + shifts) + 1,
        np.column_stack([numbers, np.tile(near + _REACH, (kept.sum(), 1))]),
    )


def _disc(radius: int) -> Array:
    return np.asarray(
        np.hypot(*np.mgrid[-radius : radius + 1, -radius : radius + 1]) < radius + 0.5
    )


def anywhere(region: Region, tilts: Array, radius: float) -> Iterator[Views]:
    """Yield views at the section's true size, with its middle anywhere in a region."""
    places, voxel = region
    pixel = radius / PIXELS_PER_RADIUS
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


def on_plane(region: Region, plane: Plane, radius: float) -> Views:
    """Return one view of a plane, with the section's middle anywhere over the region."""
    places, voxel = region
    tilt, height = frame_of(plane.normal), plane.matrix[:, 2] @ plane.normal
    flat = places - (places @ tilt[2])[:, None] * tilt[2]
    (views,) = anywhere((flat, voxel), tilt[None], radius)
    views.frames[:, 0] += height * tilt[2]
    return views


class RotatedTemplates:
    """A section's descriptors on a disc, at every turn, mirroring and size."""

    def __init__(self, scaled: ScaledSection, sizes: tuple[float, ...] = _SIZES) -> None:
        turns = [rotation(angle) for angle in np.linspace(0, 2 * np.pi, _TURNS, endpoint=False)]
        self._criterion = scaled.criterion
        mirrorings = (1, -1) if scaled.section.limits.facing is None else (1,)
        self._linears = np.array(
            [turn * (sign, 1) / size for size in sizes for sign in mirrorings for turn in turns]
        )
        self._disc = _disc(_REACH)
        side, inner = len(self._disc) + 2 * MARGIN, np.pad(self._disc, MARGIN)
        described = (
            scaled.describe(PIXELS_PER_RADIUS, side, Affine.about(linear, (0, 0), (0, 0)))[0]
            for linear in self._linears
        )
        fields = np.array([vectors[:, inner].T.ravel() for vectors in described])
        norms = np.linalg.norm(fields, axis=1, keepdims=True) + 1e-9
        self._fields, self._energy = (fields / norms).T.astype(np.float32), float(np.mean(norms**2))
        self._length = fields.shape[1] // int(self._disc.sum())

    def poses(self, pyramid: ScanPyramid, views: Views) -> tuple[Array, Array]:
        """Return each view's best correlation, and that pose as (views, 3, 3)."""
        scores, turns = self._scored(pyramid, views)
        order = np.lexsort((-scores, views.places[:, 0]))
        best = order[np.unique(views.places[order, 0], return_index=True)[1]]
        return scores[best], self._poses(views, best, turns[best])

    def several(self, pyramid: ScanPyramid, views: Views, count: int) -> Array:
        """Return the `count` best poses (count, 3, 3), of which no two are next to each other."""
        scores, turns = self._scored(pyramid, views)
        waiting, kept = np.argsort(-scores), list[int]()
        while len(waiting) and len(kept) < count:
            kept.append(best := waiting[0])
            beside = np.abs(views.places[waiting] - views.places[best]) <= (0, 2, 2)
            waiting = waiting[~(beside.all(axis=1) & (np.abs(turns[waiting] - turns[best]) <= 1))]
        chosen = np.resize(kept, count)
        return self._poses(views, chosen, turns[chosen])

    def _scored(self, pyramid: ScanPyramid, views: Views) -> Array:
        """Return each place's best correlation, and the number of its turn."""
        fields = self._described(pyramid, views)
        places = np.array_split(views.places, len(views.places) // _PLACES_IN_A_BATCH + 1)
        return np.hstack(numerics.parallel_map(lambda at: self._best(fields, at), places))

    def _described(self, pyramid: ScanPyramid, views: Views) -> Array:
        """Return the views' descriptors as [view, row, column, length]."""
        side, inner = views.side + 2 * MARGIN, slice(MARGIN, -MARGIN)
        y, x = np.indices((side, side)).reshape(2, -1) - (side - 1) / 2
        basis = np.array([np.ones_like(x), x, y], np.float32)
        pixels = np.linalg.norm(views.frames[:, 1], axis=1)
        numbers = pyramid.numbers(pixels)
        fields = np.empty((len(views.frames), views.side, views.side, self._length), np.float32)

        def describe(rows: Array) -> None:
            cuts = cut(pyramid[int(numbers[rows[0]])], views.frames[rows], basis)[0]
            cuts = cuts.reshape(-1, side, side)
            vectors = self._criterion.describe_cuts(cuts, pixels[rows[0]], self._length)
            fields[rows] = np.moveaxis(vectors[:, :, inner, inner], 0, -1)

        by_level = (np.flatnonzero(numbers == number) for number in np.unique(numbers))
        numerics.parallel_map(describe, [r for rows in by_level for r in batches(rows, side**2)])
        return fields

    def _poses(self, views: Views, best: Array, turns: Array) -> Array:
        frames, offsets = (
            views.frames[views.places[best, 0]],
            views.places[best, :0:-1] - (views.side - 1) / 2,
        )
        middles = frames[:, 0] + np.einsum("ni,nij->nj", offsets, frames[:, 1:])
        steps = (
            PIXELS_PER_RADIUS
            * np.linalg.inv(self._linears[turns.astype(int)]).swapaxes(1, 2)
            @ frames[:, 1:]
        )
        return np.concatenate([middles[:, None], steps], axis=1)

    def _best(self, fields: Array, places: Array) -> Array:
        side, patches = fields.shape[1], np.empty((len(places), len(self._fields)), np.float32)
        runs = self._length * np.column_stack(
            [side * np.arange(len(self._disc)) + self._disc.argmax(axis=1), self._disc.sum(axis=1)]
        )
        _kernels.gather(
            fields.ravel(),
            self._length * (places - (0, _REACH, _REACH)) @ (side * side, side, 1),
            runs,
            patches,
        )
        products = patches @ self._fields
        turns = products.argmax(axis=1)
        energies = np.einsum("ij,ij->i", patches, patches) + EMPTY_ENERGY * self._energy
        return np.array([products[np.arange(len(turns)), turns] / np.sqrt(energies), turns])
