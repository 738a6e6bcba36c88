"""Components that find a section's plane in an MRI or CT."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import attrs
import numpy as np

from histowarp.interfaces.component import Component
from histowarp.interfaces.matching import Matcher
from histowarp.values.arrays import Array
from histowarp.values.image import Image
from histowarp.values.volume import Plane, Volume


@attrs.frozen(eq=False)
class PlaneLimits:
    """What the user said of a section's place, in the volume's world.

    Its plane's normal points along the unit vector `facing` and not against it, and the middle of
    its tissue lies within `reach` mm of the place `near`. If the volume is `outlined`, all but the
    organ has been blanked by its mask.
    """

    facing: Array | None = None
    near: Array | None = None
    reach: float = math.inf
    outlined: bool = False

    def allow(self, normals: Array, middles: Array) -> Array:
        """Say which of some planes keep to the limits. Both arguments are (..., 3)."""
        allowed = np.ones(normals.shape[:-1], bool)
        if self.facing is not None:
            allowed &= normals @ self.facing > 0
        if self.near is not None:
            allowed &= np.linalg.norm(middles - self.near, axis=-1) <= self.reach
        return allowed


@attrs.frozen(eq=False)
class Section:
    """A working `image`, its `tissue` as booleans on the same grid, and its `depth` in mm.

    Where several have one depth, each `is_part` of one section, and they do not overlap. Those
    that are `aligned` share a world, in which they lie over each other. The others may be turned
    in any way. `matcher` is the pipeline's, by which to compare it with cuts of the volume.
    """

    image: Image
    tissue: Array
    depth: float = 0.0
    aligned: bool = True
    is_part: bool = False
    limits: PlaneLimits = attrs.Factory(PlaneLimits)
    matcher: Matcher | None = None


@attrs.frozen(kw_only=True)
class Support:
    """What one section shows by itself: its own `match`, and its best `rival` in another place.

    Its plane lies within `depth_error` mm of the true one. It was `moved` so many mm from the
    depth at which it was listed, towards the later sections.
    """

    match: float
    rival: float
    depth_error: float
    moved: float = 0.0


@attrs.frozen(eq=False)
class Fit:
    """Parallel `planes`, one for each section, that map its grid's world to the volume's.

    `match` runs from 0, for no similarity, to 1. The best fit may give each section's `supports`.
    It is `by_outlines` if the section and the scan were found to share little else.
    """

    planes: tuple[Plane, ...]
    match: float
    supports: tuple[Support, ...] = ()
    by_outlines: bool = False


class PlaneFinder(Component, ABC):
    """Searches a volume for a section, or for a stack of parallel ones.

    A match beats a rival that was searched for as hard if it is `lead` times as large. Foreign
    tissue may reach a `weak` match, so below that a plane is doubtful, and without a lead failed.
    """

    kind: ClassVar[str] = "plane finder"
    lead: ClassVar[float] = 1 / 0.9
    weak: ClassVar[float] = 0.3

    @abstractmethod
    def find(self, volume: Volume, sections: Sequence[Section], axis: Array | None) -> list[Fit]:
        """Return the best fit, and then its best rivals, each in another place.

        The planes lie roughly across `axis`, a unit vector of the world, if one is given.
        """

    def refine(self, volume: Volume, sections: Sequence[Section], fit: Fit) -> Fit:
        """Improve a fit of sections that have been registered to its planes. Optional."""
        return fit

    def match(self, volume: Volume, section: Section, plane: Plane) -> float | None:
        """Return how well a section matches exactly where a plane puts it. Optional.

        With it, a section's registration to its plane is kept only if it beats the search's pose.
        """
        return None
