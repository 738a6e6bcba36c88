"""Finds a section's plane by the directions of its edges."""

from collections.abc import Sequence

import attrs

from histowarp.plugin import Array, component, option
from histowarp.plugin.volumes import Fit, Plane, PlaneFinder, Section, Volume

_MOST = 2 / 3
"""The texture is shared if more than this share of the sections beat their rivals by it."""


@component("sweep")
class Sweep(PlaneFinder):
    """Tries every tilt, depth, turn and mirroring coarsely, and improves the best on finer levels.

    Without a pixel size, the section must show a whole cross-section of the specimen. Each
    section of a stack is checked at every depth, and moved if it clearly belongs elsewhere. If
    their texture does not beat its rivals and the scan has a mask, it goes by the outlines.
    """

    candidates: int = option(900, "Poses that are improved at first.", minimum=8, maximum=20_000)
    tilt_step: float = option(
        11.0, "Degrees between the tilts that are tried.", minimum=4, maximum=30
    )

    def find(self, volume: Volume, sections: Sequence[Section], axis: Array | None) -> list[Fit]:
        from histowarp_plugins.planes._coarse import frames_across
        from histowarp_plugins.planes._search import find_section, poses_of
        from histowarp_plugins.planes._stacks import find_stack
        from histowarp_plugins.planes._templates import OUTLINES

        tilts = frames_across(axis, sections[0].limits.facing, self.tilt_step)
        search = find_section if len(sections) == 1 else find_stack
        fits = search(poses_of(volume, sections), tilts, self.candidates)
        proven = [own.match > self.lead * own.rival for own in fits[0].supports]
        if not sections[0].limits.outlined or sum(proven) > _MOST * len(proven):
            return fits
        fits = search(poses_of(volume, sections, OUTLINES), tilts, self.candidates)
        return [attrs.evolve(fit, by_outlines=True) for fit in fits]

    def refine(self, volume: Volume, sections: Sequence[Section], fit: Fit) -> Fit:
        from histowarp_plugins.planes._search import poses_of, refined

        return refined(poses_of(volume, sections), fit)

    def match(self, volume: Volume, section: Section, plane: Plane) -> float:
        from histowarp_plugins.planes._search import match_on, poses_of

        return match_on(poses_of(volume, [section]), plane)
