"""Improves many poses at once by gradient ascent, with resilient steps (Rprop).

Rprop uses only the signs of the gradient, so shifts, tilts and bends need no common scale. The
matcher is a black box: the gradient within a plane comes from its descriptors' differences between
neighbouring pixels, and that across the plane from describing a second cut just beside it.

Poses are [candidate, section, term, world axis]. Each section moves freely within its plane. A
candidate's planes stay parallel, and share a depth, a spacing and a tilt.
"""

from collections.abc import Sequence
from enum import IntEnum

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Array
from histowarp.plugin.volumes import Volume
from histowarp_plugins.planes import _kernels
from histowarp_plugins.planes._criterion import BATCH_PIXELS, EMPTY_ENERGY, Criterion, batches
from histowarp_plugins.planes._pyramid import ScanPyramid, cut
from histowarp_plugins.planes._templates import SectionTemplate

# Each penalty is the correlation lost for a squared relative change. They were chosen on the data
# of docs/performance.md.
_SHEAR_PENALTY = 1.0
_SPACING_PENALTY = 0.5
"""For planes that are nearer or further apart than the sections' depths say."""
_SMALLNESS_PENALTY = 0.15
"""For a section of unknown size on a small cross-section, of which many fit by chance."""
SIZE_PENALTY = 0.5
"""For a change from a section's stated size. A specimen shrinks by an unknown amount."""
SIZE_PENALTY_IN_STACK = 3.0
"""For a change from the size of the other sections, since they all shrink alike."""

_FIRST_STEP, _LONGEST_STEP = 0.3, 0.6
"""In pixels."""
_GROWTH, _SHRINKAGE = 1.2, 0.5
"""Rprop's usual factors for a step whose slope has kept its sign, or has changed it."""
_SECOND_CUT = 0.05
"""How far beside a cut the second one lies, in pixels."""


class Freedom(IntEnum):
    """How many of the planes' shared moves are allowed, of depth, spacing and two tilts."""

    IN_PLANE = 0
    DEPTH = 1
    ALL = 4


@attrs.frozen(eq=False, kw_only=True)
class Ascent:
    """Each section has a template of so many `pixels` a radius, and one of each of the arrays.

    `depths` are in mm, and the `weights` sum to 1. `radii` are in mm if they are `calibrated`, and
    a change from them costs `size_penalty`. If not, being below the `usual_radius` costs.
    """

    pyramid: ScanPyramid
    templates: Sequence[SectionTemplate]
    pixels: Array
    depths: Array
    weights: Array
    radii: Array
    calibrated: bool
    usual_radius: float
    size_penalty: float
    criterion: Criterion
    terms: int
    freedom: Freedom

    def __call__(self, poses: Array, rounds: int, *, is_final: bool) -> tuple[Array, Array]:
        """Return the best score that each pose reached, and that pose.

        A matcher may adapt to its whole image, so final scores are of cuts described one by one.
        """
        poses, normal = parallel(poses)
        left, sizes, right = np.linalg.svd(poses[:, :, 1:3], full_matrices=False)
        axes, size = left @ right, sizes.mean(axis=2)[..., None, None]
        frames = np.concatenate(
            [axes, np.broadcast_to(normal[:, None, None], axes[:, :, :1].shape)], 2
        )
        local = poses @ frames.swapaxes(2, 3) / size
        pixel = size[..., 0, 0] / self.pixels
        numbers, moves = self.pyramid.numbers(pixel), self._shared_moves(poses, axes[:, 0], size)
        own = _RpropSteps(local.shape, 1 / self.pixels[:, None, None])
        shared = _RpropSteps(moves.shape[:2], (pixel @ self.weights)[:, None])
        is_flat = self.freedom == Freedom.IN_PLANE or not rounds
        steps = None if is_flat else _SECOND_CUT * pixel[..., None] * normal[:, None]
        best, losses, found = np.full(len(poses), -np.inf), np.zeros(len(poses)), poses.copy()
        for _ in range(rounds + 1):
            poses = local @ frames * size
            scores, slopes = self._correlations(poses, numbers, steps)
            loss, gradient = self._penalty(local, size)
            better = scores - loss > best
            best[better], found[better] = (scores - loss)[better], poses[better]
            losses[better] = loss[better]
            slopes -= gradient
            together = shared.along(np.einsum("ckst,cst->ck", moves, slopes[..., 2] / size[..., 0]))
            slopes[..., 2] = slopes[:, :, self.terms :] = 0
            local += own.along(slopes)
            local[..., 2] += np.einsum("ck,ckst->cst", together, moves) / size[..., 0]
        if is_final:
            best = self._correlations(found, numbers, None, singly=True)[0] - losses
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

    def _correlations(
        self, poses: Array, numbers: Array, steps: Array | None, *, singly: bool = False
    ) -> tuple[Array, Array]:
        """Return the weighted mean correlation over the sections, and its gradient.

        That is along each section's x, y and normal, in radii. The last needs the `steps`
        [candidate, section, world axis] to the second cuts.
        """
        scores, slopes = np.zeros(poses.shape[:2]), np.zeros(poses.shape)

        def work(task: tuple[int, Array]) -> None:
            section, rows = task
            scores[rows, section], slopes[rows, section, : self.terms] = self._correlate(
                self.pyramid[int(numbers[rows[0], section])],
                self.templates[section],
                poses[rows, section, : self.terms],
                None if steps is None else steps[rows, section],
                int(self.pixels[section]),
            )

        tasks = [
            (section, rows)
            for section, (own, template) in enumerate(zip(numbers.T, self.templates, strict=True))
            for number in np.unique(own)
            for rows in batches(
                np.flatnonzero(own == number), BATCH_PIXELS if singly else template.weights.size
            )
        ]
        numerics.parallel_map(work, tasks)
        return scores @ self.weights, slopes * self.weights[:, None, None]

    def _correlate(
        self,
        level: Volume,
        template: SectionTemplate,
        poses: Array,
        steps: Array | None,
        pixels: int,
    ) -> tuple[Array, Array]:
        """Return the scores (n,) and gradients (n, terms, 3) of one section's poses."""
        count, pixel = len(poses), float(np.linalg.norm(poses[0, 1]) / pixels)
        length = len(template.vectors)
        both = cut(level, poses, template.basis, steps).reshape(2, count, *template.shape)
        described = [
            self.criterion.describe_cuts(cuts, pixel, length).reshape(length, count, -1)
            for cuts in (both[:1] if steps is None else both)
        ]
        scores, slopes = np.empty(count), np.zeros((count, 3, template.weights.size), np.float32)
        _kernels.correlate(
            template.vectors,
            template.weights,
            EMPTY_ENERGY,
            described[0],
            described[-1],
            template.shape[1],
            scores,
            slopes,
        )
        by_term = (slopes @ template.basis.T).swapaxes(1, 2)
        return scores, by_term * (pixels, pixels, pixels / _SECOND_CUT)

    def _penalty(self, local: Array, size: Array) -> tuple[Array, Array]:
        """Return the penalty for unlikely shapes, sizes and spacings, and its gradient."""
        (a, b), (c, d) = np.moveaxis(local[:, :, 1:3, :2], (2, 3), (0, 1))
        size = size[..., 0, 0]
        scale = (a + d) / 2 * size / self.radii
        growth = (scale - 1) * self.calibrated
        apart = scale / np.median(scale, axis=1, keepdims=True) - 1
        loss = _SHEAR_PENALTY * ((a - d) ** 2 + (b + c) ** 2) + self.criterion.bend_penalty * (
            local[:, :, 3:] ** 2
        ).sum((2, 3))
        loss += self.size_penalty * growth**2 + SIZE_PENALTY_IN_STACK * apart**2
        if not self.calibrated:
            largest = size.max(axis=1, keepdims=True)
            loss += _SMALLNESS_PENALTY * np.maximum(np.log(self.usual_radius / largest), 0) ** 2
        gradient = 2 * self.criterion.bend_penalty * local
        gradient[:, :, :3] = 0
        shrinking = self.size_penalty * growth + SIZE_PENALTY_IN_STACK * apart
        gradient[:, :, 1, 0], gradient[:, :, 2, 1] = shrinking + 2 * _SHEAR_PENALTY * np.array(
            [a - d, d - a]
        )
        gradient[:, :, 1, 1] = gradient[:, :, 2, 0] = 2 * _SHEAR_PENALTY * (b + c)
        loss, gradient = loss @ self.weights, gradient * self.weights[:, None, None]
        if (spread := self._offsets @ self._offsets) > 1e-12:
            spacing = (local[:, :, 0, 2] * size) @ self._offsets / spread
            error = spacing - np.sign(spacing)
            loss += _SPACING_PENALTY * error**2
            gradient[:, :, 0, 2] = (
                2 * _SPACING_PENALTY * error[:, None] * size * self._offsets / spread
            )
        return loss, gradient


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


class _RpropSteps:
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
