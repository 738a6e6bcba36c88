"""Components that find a section's plane in an MRI or CT."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import attrs

from histowarp.interfaces.component import Component
from histowarp.values.arrays import Array
from histowarp.values.image import Image
from histowarp.values.volume import Plane, Volume


@attrs.frozen(eq=False)
class Section:
    """A working `image`, its `tissue` as booleans on the same grid, and its `depth` in mm.

    The sections of a stack are aligned with each other, on one grid.
    """

    image: Image
    tissue: Array
    depth: float = 0.0


@attrs.frozen(eq=False)
class Fit:
    """Parallel `planes`, one for each section, that map its grid's world to the volume's.

    `match` runs from 0, for no likeness, to 1.
    """

    planes: tuple[Plane, ...]
    match: float


class PlaneFinder(Component, ABC):
    """Searches a volume for a section, or for a stack of parallel ones."""

    kind: ClassVar[str] = "plane finder"

    @abstractmethod
    def find(self, volume: Volume, sections: Sequence[Section], axis: Array | None) -> list[Fit]:
        """Return the best fit, and then its best rivals, each in another place.

        The planes lie roughly across `axis`, a unit vector of the world, if one is given.
        """

    def refine(self, volume: Volume, sections: Sequence[Section], fit: Fit) -> Fit:
        """Improve a fit of sections that have been registered to its planes. Optional."""
        return fit
