"""Components that align a stack's images, from the links between neighbours."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

import attrs
import numpy as np

from histowarp.interfaces.component import Component
from histowarp.values.arrays import Array, Points
from histowarp.values.grid import Grid
from histowarp.values.transform import Affine
from histowarp.values.verdict import Verdict


@attrs.frozen
class StackImage:
    """A section or a photograph: its full-resolution `grid`, and its `place` in the order.

    Places count from 0, without gaps. The parts of one section share theirs.
    """

    grid: Grid
    place: int


@attrs.frozen(kw_only=True, eq=False)
class Link:
    """`rigid` maps image `first`'s world to `second`'s, which comes `steps` places later.

    `centre` and `radius` are those of the tissue that they share, in the first's world, or of its
    largest piece. `scale` is the change of size that `rigid` leaves out. If the two were
    registered, `difference` grows with how unlike they are. It compares only within one stack.
    """

    first: int
    second: int
    rigid: Affine
    centre: Points
    radius: float
    verdict: Verdict
    reasons: tuple[str, ...]
    steps: int = 1
    scale: float = 1.0
    difference: float | None = None

    @property
    def anchors(self) -> Points:
        """Four points (4, 2) across the tissue, in the first image's world."""
        return np.asarray(self.centre + self.radius * np.array([[1, 0], [0, 1], [-1, 0], [0, -1]]))

    def other(self, end: int) -> int:
        """Return the image at its other end."""
        return self.first + self.second - end


@attrs.frozen(eq=False)
class Alignment:
    """`poses` maps each image's world to the volume's, and `used` are the links that they obey.

    An image without a used link has `failed`. One that has `doubts`, in words for users, is
    `doubtful` at best.
    """

    poses: Mapping[int, Affine]
    used: Sequence[Link]
    doubts: Mapping[int, Sequence[str]] = attrs.Factory(dict)


class StackAligner(Component, ABC):
    """Gives every image of a stack its place in the volume."""

    kind: ClassVar[str] = "stack aligner"

    @abstractmethod
    def align(self, images: Mapping[int, StackImage], links: Sequence[Link]) -> Alignment:
        """Return a pose for each of the numbered images.

        The links connect them all, but some may be wrong, and those that have `failed` are guesses.
        """

    def bend(self, grid: Grid, offsets: Array, distances: Array) -> Array:
        """Return how far each place on a grid of the volume lies from its tissue in one section.

        `offsets` (neighbours, rows, columns, 2) are what each neighbour alone would ask for, and
        `distances` (neighbours,) are theirs along z, in µm. By default the section stays rigid.
        """
        return np.zeros(offsets.shape[1:])
