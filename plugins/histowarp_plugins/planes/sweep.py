"""Finds a section's plane by the directions of its edges."""

from collections.abc import Sequence

from histowarp.plugin import Array, Fit, PlaneFinder, Section, Volume, component, option


@component("sweep")
class Sweep(PlaneFinder):
    """Tries every tilt, depth, turn and mirroring coarsely, and improves the best on finer levels.

    Without a pixel size, the section must show a whole cross-section of the specimen.
    """

    candidates: int = option(900, "Poses that are improved at first.", minimum=8, maximum=20_000)
    tilt_step: float = option(
        11.0, "Degrees between the tilts that are tried.", minimum=4, maximum=30
    )

    def find(self, volume: Volume, sections: Sequence[Section], axis: Array | None) -> list[Fit]:
        from histowarp_plugins.planes._search import Search

        return Search.of(volume, sections).find(axis, self.tilt_step, self.candidates)

    def refine(self, volume: Volume, sections: Sequence[Section], fit: Fit) -> Fit:
        from histowarp_plugins.planes._search import Search

        return Search.of(volume, sections).refined(fit)
