"""Pairs of points that measure a registration. No stage ever sees them."""

import attrs

from histowarp.values.arrays import Points
from histowarp.values.frames import Frame
from histowarp.values.transform import Transform


@attrs.frozen(eq=False)
class Landmarks:
    """Points paired by row, each in its image's world units, with a group name or ""."""

    fixed: Points
    moving: Points
    groups: tuple[str, ...]

    def misses(self, transform: Transform, frame: Frame = "fixed") -> Points:
        """Return (n, 2) vectors from one image's points to their mapped partners, in its world."""
        if frame == "fixed":
            return transform.inverse()(self.moving) - self.fixed
        return transform(self.fixed) - self.moving
