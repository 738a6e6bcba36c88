"""Improves many poses at once, each by the signs of its gradient (Rprop).

Poses are [candidate, section, term, world axis]. A candidate's sections stay parallel and in step.
"""

from collections.abc import Sequence

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Array
from histowarp_plugins.planes import _kernels
from histowarp_plugins.planes._coarse import in_voxels
from histowarp_plugins.planes._levels import Levels
from histowarp_plugins.planes._templates import Template

# Each is the loss of correlation for a squared relative change. They were chosen on the data of
# docs/performance.md.
_SHEAR, _BEND, _SIZE, _SPACING, _SMALL = 1.0, 1.5, 0.5, 0.5, 0.15
_FIRST_STEP, _LONGEST_STEP = 0.3, 0.6
"""In pixels."""
_GROWTH, _SHRINKAGE = 1.2, 0.5


@attrs.frozen(eq=False)
class Climb:
    """`depths` are the sections' in mm about their mean, and `radius` their true one, if known."""

    levels: Levels
    templates: Sequence[Template]
    depths: Array
    radius: float | None
    pixels: int
    terms: int

    def __call__(self, poses: Array, rounds: int) -> tuple[Array, Array]:
        """Return the best score that each pose reached, and that pose."""
        left, sizes, right = np.linalg.svd(poses[:, :, 1:3].mean(axis=1), full_matrices=False)
        axes, size = left @ right, sizes.mean(axis=1)[:, None, None, None]
        frames = np.concatenate([axes, np.cross(axes[:, 0], axes[:, 1])[:, None]], axis=1)[:, None]
        local, numbers = (
            poses @ frames.swapaxes(2, 3) / size,
            self.levels.numbers(size.ravel() / self.pixels),
        )
        steps, before = np.full(local.shape, _FIRST_STEP / self.pixels), np.zeros(local.shape)
        spacing_step, spacing_before = steps[:, 0, 0, 0].copy(), np.zeros(len(poses))
        reach = self.depths / (np.abs(self.depths).max() + 1e-9)
        best, found = np.full(len(poses), -np.inf), poses.copy()
        for _ in range(rounds + 1):
            poses = local @ frames * size
            scores, slopes = self._matched(poses, numbers)
            loss, pulls = self._strain(local, size)
            slopes = slopes @ frames.swapaxes(2, 3) * size - pulls
            better = scores - loss > best
            best[better], found[better] = (scores - loss)[better], poses[better]
            spacing = _step(slopes[:, :, 0, 2] @ reach, spacing_before, spacing_step, self.pixels)
            slopes[:, :, :3, 2] = slopes[:, :, :3, 2].sum(axis=1, keepdims=True)
            slopes[:, :, 3:, 2] = slopes[:, :, self.terms :] = 0
            local += _step(slopes, before, steps, self.pixels)
            local[:, :, 0, 2] += spacing[:, None] * reach
        return best, found

    def _matched(self, poses: Array, numbers: Array) -> tuple[Array, Array]:
        """Return the mean correlation over the sections, and its gradient."""
        scores, slopes = np.zeros(poses.shape[:2]), np.zeros(poses.shape)

        def work(task: tuple[int, Array]) -> None:
            section, rows = task
            level, template = self.levels[int(numbers[rows[0]])], self.templates[section]
            own, slope = np.empty(len(rows)), np.zeros((len(rows), self.terms, 3))
            places = in_voxels(poses[rows, section, : self.terms], level.volume.inverse)
            _kernels.match(
                level.volume.voxels,
                level.noise,
                places,
                template.basis,
                template.neighbours,
                template.directions,
                own,
                slope,
            )
            scores[rows, section] = own
            slopes[rows, section, : self.terms] = slope @ level.volume.inverse[:3, :3]

        groups = (np.flatnonzero(numbers == number) for number in np.unique(numbers))
        shares = [
            part
            for rows in groups
            for part in np.array_split(rows, numerics.thread_count())
            if len(part)
        ]
        numerics.parallel_map(work, [(n, rows) for n in range(poses.shape[1]) for rows in shares])
        return scores.mean(axis=1), slopes / poses.shape[1]

    def _strain(self, local: Array, size: Array) -> tuple[Array, Array]:
        """Return the loss for shapes and sizes that no section takes, and its gradient."""
        (a, b), (c, d) = np.moveaxis(local[:, :, 1:3, :2], (2, 3), (0, 1))
        growth = (
            (a + d) / 2 * size[..., 0, 0] / self.radius - 1 if self.radius else np.zeros_like(a)
        )
        loss = _SHEAR * ((a - d) ** 2 + (b + c) ** 2) + _SIZE * growth**2
        if not self.radius:  # There are many more small cross-sections to fit by chance.
            loss += _SMALL * np.maximum(np.log(self.levels.radius / size[..., 0, 0]), 0) ** 2
        loss += _BEND * (local[:, :, 3:] ** 2).sum(axis=(2, 3))
        pulls = 2 * _BEND * local
        pulls[:, :, :3] = 0
        pulls[:, :, 1, 0], pulls[:, :, 2, 1] = _SIZE * growth + 2 * _SHEAR * np.array(
            [a - d, d - a]
        )
        pulls[:, :, 1, 1] = pulls[:, :, 2, 0] = 2 * _SHEAR * (b + c)
        if spread := self.depths @ self.depths:
            spacing = local[:, :, 0, 2] @ self.depths * size.ravel() / spread
            error = spacing - np.sign(spacing)
            loss += _SPACING * error[:, None] ** 2
            pulls[:, :, 0, 2] = (
                (2 * _SPACING * error * size.ravel() / spread)[:, None]
                * self.depths
                * len(self.depths)
            )
        return loss.mean(axis=1), pulls / local.shape[1]


def _step(slopes: Array, before: Array, steps: Array, pixels: int) -> Array:
    """Return the move, and update the last signs and the step lengths in place."""
    trend = slopes * before
    steps *= np.where(trend > 0, _GROWTH, np.where(trend < 0, _SHRINKAGE, 1))
    np.minimum(steps, _LONGEST_STEP / pixels, out=steps)
    before[...] = np.sign(slopes) * (trend >= 0)
    return np.asarray(before * steps)
