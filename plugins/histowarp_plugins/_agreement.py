"""How well the gradients of two aligned images agree, place by place."""

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, Image
from histowarp_plugins._gradients import gradients


@attrs.frozen(eq=False)
class Agreement:
    """`sums` is (rows, columns, 5): the gradients' products xx, yy and xy, and their squares."""

    sums: Array

    @classmethod
    def of(cls, fixed: Image, moving: Image, step: int) -> "Agreement":
        """Sum over the pixels of `grid.reduced(step)`."""
        sums = np.zeros((*fixed.grid.reduced(step).shape, 5), np.float32)
        _pool(gradients(fixed), gradients(moving), step, sums)
        sums[..., :3] *= np.sign(sums[..., :2].sum())  # No stage need have matched the polarity.
        return cls(sums)

    def smoothed(self, sigma: float) -> "Agreement":
        return Agreement(numerics.gaussian(self.sums, sigma))

    @property
    def energy(self) -> Array:
        return np.asarray(np.sqrt(self.sums[..., 3] * self.sums[..., 4]) + 1e-6)

    @property
    def correlation(self) -> Array:
        return np.asarray((self.sums[..., 0] + self.sums[..., 1]) / self.energy)

    @property
    def in_weakest_direction(self) -> Array:
        """Up to a half. It is zero on a straight edge, along which a place may slide."""
        xx, yy, xy = self.sums[..., :3].transpose(2, 0, 1)
        return np.asarray(((xx + yy) / 2 - np.hypot((xx - yy) / 2, xy)) / self.energy)


@numerics.kernel
def _pool(own: Array, other: Array, step: int, sums: Array) -> None:
    for y in range(own.shape[1]):
        for x in range(own.shape[2]):
            a, b, c, d = own[0, y, x], own[1, y, x], other[0, y, x], other[1, y, x]
            row, column = y // step, x // step
            sums[row, column, 0] += a * c
            sums[row, column, 1] += b * d
            sums[row, column, 2] += (a * d + b * c) / 2
            sums[row, column, 3] += a * a + b * b
            sums[row, column, 4] += c * c + d * d
