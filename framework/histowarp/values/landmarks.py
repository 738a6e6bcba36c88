"""Pairs of points that measure a registration. No stage ever sees them."""

import attrs

from histowarp.values.arrays import Points


@attrs.frozen(eq=False)
class Landmarks:
    """Points paired by row, each in its image's world units, with a group name or ""."""

    fixed: Points
    moving: Points
    groups: tuple[str, ...]
