"""Finds a section's plane by an exhaustive coarse search, and refines the best candidates.

A section may have been cut at any tilt and mounted any way up, so there is no start to optimise
from. `_coarse` tries every pose at low resolution, `_candidates` narrows them down and `_ascent`
improves them. All three compare the descriptors of the pipeline's matcher. `_single` leads the
search for one section, and `_stacks` and `_depths` that for several.
"""

from collections.abc import Sequence

import attrs

from histowarp.plugin import Array, component, option
from histowarp.plugin.volumes import Fit, Plane, PlaneFinder, Section, Volume
from histowarp_plugins.matchers.edge_directions import EdgeDirections
from histowarp_plugins.planes._criterion import Criterion

_TEXTURE_QUORUM = 2 / 3
"""The scan shows the texture if more than this share of the sections beat their rivals by it."""


@component("sweep")
class Sweep(PlaneFinder):
    """Tries every tilt, depth, turn and mirroring coarsely, and improves the best on finer levels.

    It compares by the pipeline's matcher. Without a pixel size, the section must show a whole
    cross-section of the specimen. Each section of a stack is checked at every depth, and moved if
    it clearly belongs elsewhere. If the sections' texture singles out no planes and the scan has a
    mask, it goes by the outlines.
    """

    candidates: int = option(900, "Poses that are improved at first.", minimum=8, maximum=20_000)
    tilt_step: float = option(
        11.0, "Degrees between the tilts that are tried.", minimum=4, maximum=30
    )

    def find(self, volume: Volume, sections: Sequence[Section], axis: Array | None) -> list[Fit]:
        from histowarp_plugins.planes._coarse import tilts_across
        from histowarp_plugins.planes._single import find_section, search_for
        from histowarp_plugins.planes._stacks import find_stack

        limits, criterion = sections[0].limits, _criterion(sections[0])
        tilts = tilts_across(axis, limits.facing, self.tilt_step)
        find = find_section if len(sections) == 1 else find_stack
        fits = find(search_for(volume, sections, criterion), tilts, self.candidates)
        leading = [own.match > max(self.lead * own.rival, self.weak) for own in fits[0].supports]
        if not limits.outlined or sum(leading) > _TEXTURE_QUORUM * len(leading):
            return fits
        fits = find(search_for(volume, sections, criterion.for_outlines()), tilts, self.candidates)
        return [attrs.evolve(fit, by_outlines=True) for fit in fits]

    def refine(self, volume: Volume, sections: Sequence[Section], fit: Fit) -> Fit:
        from histowarp_plugins.planes._single import refined, search_for

        return refined(search_for(volume, sections, _criterion(sections[0])), fit)

    def match(self, volume: Volume, section: Section, plane: Plane) -> float:
        from histowarp_plugins.planes._single import match_on, search_for

        return match_on(search_for(volume, [section], _criterion(section)), plane)


def _criterion(section: Section) -> Criterion:
    return Criterion(section.matcher or EdgeDirections())
