"""A section that is being located, and its ordinary run onto a plane."""

from functools import cached_property

import attrs
import numpy as np

from histowarp import numerics
from histowarp.composition.execution import advance, first_state
from histowarp.composition.pipeline import Pipeline
from histowarp.inputs.pair import ImageOptions, OpenPair, open_side
from histowarp.inputs.record import ImageRecord
from histowarp.inputs.scans import OpenScan
from histowarp.interfaces.findings import GuidedPose
from histowarp.interfaces.planes import Section
from histowarp.interfaces.side import Side
from histowarp.pairs.on_plane import cut, image_to_match, preprocessing_of, register_at_start
from histowarp.pairs.register import register_opened
from histowarp.pairs.result import Result
from histowarp.runs.record import Location
from histowarp.values.arrays import Array, Points
from histowarp.values.grid import Grid
from histowarp.values.source import ImageSource
from histowarp.values.transform import IDENTITY, Transform
from histowarp.values.verdict import Verdict
from histowarp.values.volume import Plane
from histowarp.volumes.locating.locator import Locator

_WORKING_SIDE = 256
"""The finder sees the tissue with so many pixels along it."""
_MARGIN = 0.15
"""A plane's image reaches past the section by this share of its length."""
_LEAST_SIDE, _LONGEST_SIDE = 256, 2048
"""The section spans so many of that image's pixels."""


@attrs.frozen(eq=False)
class ScanCut:
    """The scan's image on a plane, and where its mask is `inside` that image."""

    location: Location
    inside: Array | None

    @classmethod
    def around(cls, scan: OpenScan, plane: Plane, places: Array) -> "ScanCut":
        """The image holds some places (n, 3), has square pixels, and lies as the plane does."""
        left, _, right = np.linalg.svd(plane.matrix[:, :2], full_matrices=False)
        upright = Plane(np.column_stack([left @ right, plane.matrix[:, 2]]))
        points, finest = upright.nearest(places), scan.volume.spacing.min()
        length = float(np.ptp(points, axis=0).max() + finest)
        pixel = np.clip(finest, length / _LONGEST_SIDE, length / _LEAST_SIDE)
        grid = Grid((1, 1)).around(points, float(pixel), _MARGIN * length)
        return cls(*cut(scan, upright.after(grid.to_world), grid.shape))


@attrs.frozen(eq=False, slots=False)
class OpenSection:
    """A section as it was opened, and the `pipeline` that prepares and registers it.

    `transform` maps the world in which the search sees it to its own: a stack's frame, say.
    """

    side: Side
    record: ImageRecord
    source: ImageSource
    pipeline: Pipeline
    transform: Transform = IDENTITY
    is_part: bool = False

    @classmethod
    def of(cls, given: ImageOptions, pipeline: Pipeline) -> "OpenSection":
        return cls(*open_side(given, "moving", pipeline.registry), pipeline)

    def section(self, world: Grid) -> Section:
        """Return what the search sees. `world` is any grid in the search's world."""
        return self._working_section(world, self.transform)

    @cached_property
    def _prepared(self) -> Side:
        stages = [*preprocessing_of(self.pipeline).stages.values()]
        return advance(stages, first_state(self.side, self.side)).moving

    def _working_section(self, world: Grid, transform: Transform) -> Section:
        side = self._prepared
        points: Points = numerics.best_guess(transform).inverse()(side.tissue_points)
        length = float(np.ptp(points, axis=0).max()) + world.pixel
        grid = world.around(points, length / _WORKING_SIDE, 0.1 * length)
        image, tissue = side.image(grid, transform), side.tissue_on(grid, transform)
        return Section(image, tissue, is_part=self.is_part, matcher=self.pipeline.matcher)

    def registered(
        self, locator: Locator, onto: ScanCut, plane: Plane, *, by_outlines: bool
    ) -> Result:
        """Register it to a cut, from where the `plane` of the search's world puts it.

        Solvers can bend anything into some likeness, so the start is kept unless they beat it.
        """
        source = image_to_match(onto.location, onto.inside)
        given = ImageOptions(source, mask=onto.inside)
        fixed, record, _ = open_side(given, "fixed", self.pipeline.registry)
        corners = fixed.grid.corners
        places = onto.location.plane(fixed.grid.to_pixels(corners))
        flat = numerics.fit_affine(corners, plane.nearest(places))
        start = numerics.nearest_affine(flat.then(self.transform), fixed.grid)
        state = attrs.evolve(first_state(fixed, self.side), transform=start)
        opened = OpenPair(
            state.reporting(GuidedPose()),
            None,
            {"fixed": record, "moving": self.record},
            {"fixed": source, "moving": self.source},
            started=True,
        )
        if not by_outlines:
            result = register_opened(opened, self.pipeline)
            flat_plane = onto.location.plane.after(fixed.grid.to_pixels)
            before, after = (
                locator.match(self._working_section(fixed.grid, transform), flat_plane)
                for transform in (start, result.transform)
            )
            # No one pose can stand for a section in pieces, so those are kept unless clearly worse.
            in_pieces = sum(piece.placed for piece in result.pieces) > 1
            lead = locator.finder.lead ** (-1 if in_pieces else 1)
            is_better = before is None or after is None or after > lead * before
            if is_better and result.verdict != Verdict.FAILED:
                return result
        return register_at_start(opened, self.pipeline)
