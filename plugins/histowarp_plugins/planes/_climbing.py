"""Improves many poses at once, each by the signs of its gradient (Rprop).

Poses are [candidate, section, term, world axis]. Each section moves freely within its plane. A
candidate's planes stay parallel and in step: they share a depth, a spacing and a tilt.
"""

from collections.abc import Sequence
from enum import IntEnum

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Array
from histowarp_plugins.planes import _kernels
from histowarp_plugins.planes._coarse import in_voxels
from histowarp_plugins.planes._levels import Levels
from histowarp_plugins.planes._templates import Look, Template

# Each is the loss of correlation for a squared relative change. They were chosen on the data of
# docs/performance.md.
_SHEAR, _SPACING, _SMALL = 1.0, 0.5, 0.15
SIZE, SIZE_AMONG_OTHERS = 0.5, 3.0
"""A specimen shrinks by an unknown amount, but all its sections shrink alike."""
_FIRST_STEP, _LONGEST_STEP = 0.3, 0.6
"""In pixels."""
_GROWTH, _SHRINKAGE = 1.2, 0.5


class Freedom(IntEnum):
    """How many of the planes' shared moves are allowed, of depth, spacing and two tilts."""

    IN_PLANE = 0
    DEPTH = 1
    ALL = 4


@attrs.frozen(eq=False, kw_only=True)
class Climb:
    """Each section has a template of so many `pixels` a radius, and one of each of the arrays.

    `depths` are in mm, and the `weights` sum to 1. `radii` are in mm if they are `calibrated`, and
    a change from them costs `size_loss`.
    """

    levels: Levels
    templates: Sequence[Template]
    pixels: Array
    depths: Array
    weights: Array
    radii: Array
    calibrated: bool
    size_loss: float
    look: Look
    terms: int
    freedom: Freedom

    def __call__(self, poses: Array, rounds: int) -> tuple[Array, Array]:
        """Return the best score that each pose reached, and that pose."""
        poses, normal = parallel(poses)
        left, sizes, right = np.linalg.svd(poses[:, :, 1:3], full_matrices=False)
        axes, size = left @ right, sizes.mean(axis=2)[..., None, None]
        frames = np.concatenate(
            [axes, np.broadcast_to(normal[:, None, None], axes[:, :, :1].shape)], 2
        )
        local = poses @ frames.swapaxes(2, 3) / size
        pixel = size[..., 0, 0] / self.pixels
        numbers, moves = self.levels.numbers(pixel), self._shared_moves(poses, axes[:, 0], size)
        own = _Steps(local.shape, 1 / self.pixels[:, None, None])
        shared = _Steps(moves.shape[:2], (pixel @ self.weights)[:, None])
        best, found = np.full(len(poses), -np.inf), poses.copy()
        for _ in range(rounds + 1):
            poses = local @ frames * size
            scores, slopes = self._matched(poses, numbers)
            slopes = slopes @ frames.swapaxes(2, 3) * size
            loss, pulls = self._strain(local, size)
            better = scores - loss > best
            best[better], found[better] = (scores - loss)[better], poses[better]
            slopes -= pulls
            together = shared.along(np.einsum("ckst,cst->ck", moves, slopes[..., 2] / size[..., 0]))
            slopes[..., 2] = slopes[:, :, self.terms :] = 0
            local += own.along(slopes)
            local[..., 2] += np.einsum("ck,ckst->cst", together, moves) / size[..., 0]
        return best, found

    def _shared_moves(self, poses: Array, axes: Array, size: Array) -> Array:
        """Return [candidate, move, section, term]: how far each term goes along the normal."""
        moves = np.zeros((len(poses), Freedom.ALL, *poses.shape[1:3]))
        moves[:, 0, :, 0] = 1
        moves[:, 1, :, 0] = self._offsets / (np.abs(self._offsets).max() + 1e-9)
        centred = poses.copy()
        centred[:, :, 0] -= poses[:, :, 0].mean(axis=1, keepdims=True)
        moves[:, 2:] = np.einsum("cstj,ckj->ckst", centred, axes) / size.max(axis=1, keepdims=True)
        return moves[:, : self.freedom]

    @property
    def _offsets(self) -> Array:
        return np.asarray(self.depths - self.depths.mean())

    def _matched(self, poses: Array, numbers: Array) -> tuple[Array, Array]:
        """Return the weighted mean correlation over the sections, and its gradient."""
        scores, slopes = np.zeros(poses.shape[:2]), np.zeros(poses.shape)

        def work(task: tuple[int, Array]) -> None:
            section, rows = task
            level, template = self.levels[int(numbers[rows[0], section])], self.templates[section]
            own, slope = np.empty(len(rows)), np.zeros((len(rows), self.terms, 3))
            places = in_voxels(poses[rows, section, : self.terms], level.volume.inverse)
            _kernels.match(
                level.volume.voxels,
                level.noise * self.look.floor,
                places,
                template.basis,
                template.neighbours,
                template.directions,
                own,
                slope,
            )
            scores[rows, section] = own
            slopes[rows, section, : self.terms] = slope @ level.volume.inverse[:3, :3]

        tasks = [
            (section, rows)
            for section, own in enumerate(numbers.T)
            for number in np.unique(own)
            for rows in np.array_split(np.flatnonzero(own == number), numerics.thread_count())
            if len(rows)
        ]
        numerics.parallel_map(work, tasks)
        return scores @ self.weights, slopes * self.weights[:, None, None]

    def _strain(self, local: Array, size: Array) -> tuple[Array, Array]:
        """Return the loss for shapes and sizes that no section takes, and its gradient."""
        (a, b), (c, d) = np.moveaxis(local[:, :, 1:3, :2], (2, 3), (0, 1))
        size = size[..., 0, 0]
        scale = (a + d) / 2 * size / self.radii
        growth = (scale - 1) * self.calibrated
        apart = scale / np.median(scale, axis=1, keepdims=True) - 1
        loss = _SHEAR * ((a - d) ** 2 + (b + c) ** 2) + self.look.bend_loss * (
            local[:, :, 3:] ** 2
        ).sum((2, 3))
        loss += self.size_loss * growth**2 + SIZE_AMONG_OTHERS * apart**2
        if not self.calibrated:  # There are many more small cross-sections to fit by chance.
            largest = size.max(axis=1, keepdims=True)
            loss += _SMALL * np.maximum(np.log(self.levels.radius / largest), 0) ** 2
        pulls = 2 * self.look.bend_loss * local
        pulls[:, :, :3] = 0
        shrinking = self.size_loss * growth + SIZE_AMONG_OTHERS * apart
        pulls[:, :, 1, 0], pulls[:, :, 2, 1] = shrinking + 2 * _SHEAR * np.array([a - d, d - a])
        pulls[:, :, 1, 1] = pulls[:, :, 2, 0] = 2 * _SHEAR * (b + c)
        loss, pulls = loss @ self.weights, pulls * self.weights[:, None, None]
        if (spread := self._offsets @ self._offsets) > 1e-12:
            spacing = (local[:, :, 0, 2] * size) @ self._offsets / spread
            error = spacing - np.sign(spacing)
            loss += _SPACING * error**2
            pulls[:, :, 0, 2] = 2 * _SPACING * error[:, None] * size * self._offsets / spread
        return loss, pulls


def normals_of(poses: Array) -> Array:
    """Return the unit vectors along x × y of poses (..., term, 3)."""
    normals = np.cross(poses[..., 1, :], poses[..., 2, :])
    return np.asarray(normals / np.linalg.norm(normals, axis=-1, keepdims=True))


def parallel(poses: Array) -> tuple[Array, Array]:
    """Return each candidate's sections exactly parallel, and the normal on its first one's side."""
    normals = normals_of(poses)
    normal = (normals * np.sign((normals * normals[:, :1]).sum(axis=2, keepdims=True))).sum(axis=1)
    normal /= np.linalg.norm(normal, axis=1, keepdims=True)
    flat = poses.copy()
    flat[:, :, 1:] -= (flat[:, :, 1:] @ normal[:, None, :, None]) * normal[:, None, None]
    return flat, normal


class _Steps:
    """Step lengths that grow while a slope keeps its sign. A `pixel` is in the steps' units."""

    def __init__(self, shape: tuple[int, ...], pixel: Array) -> None:
        self._lengths, self._signs = np.full(shape, _FIRST_STEP), np.zeros(shape)
        self._pixel = pixel

    def along(self, slopes: Array) -> Array:
        trend = slopes * self._signs
        self._lengths *= np.where(trend > 0, _GROWTH, np.where(trend < 0, _SHRINKAGE, 1))
        np.minimum(self._lengths, _LONGEST_STEP, out=self._lengths)
        self._signs = np.sign(slopes) * (trend >= 0)
        return np.asarray(self._signs * self._lengths * self._pixel)
