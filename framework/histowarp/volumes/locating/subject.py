"""A section that is being located, and its ordinary run onto a plane."""

from itertools import takewhile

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
from histowarp.interfaces.stages import Preprocessor
from histowarp.pairs.on_plane import cut, to_match
from histowarp.pairs.register import register_opened
from histowarp.pairs.result import Result
from histowarp.runs.record import Location
from histowarp.values.arrays import Array, Points
from histowarp.values.grid import Grid
from histowarp.values.source import ImageSource
from histowarp.values.transform import IDENTITY, Transform
from histowarp.values.verdict import Verdict
from histowarp.values.volume import Plane

WORKING_SIDE = 256
_MARGIN = 0.15
"""A plane's image reaches past the section by this share of its length."""
_LEAST_SIDE, _LONGEST_SIDE = 256, 2048


@attrs.frozen(eq=False)
class Cut:
    """The scan's image on a plane, and where its mask is `inside` that image."""

    location: Location
    inside: Array | None

    @classmethod
    def around(cls, scan: OpenScan, plane: Plane, places: Array) -> "Cut":
        """The image holds some places (n, 3), has square pixels, and lies as the plane does."""
        left, _, right = np.linalg.svd(plane.matrix[:, :2], full_matrices=False)
        upright = Plane(np.column_stack([left @ right, plane.matrix[:, 2]]))
        points, finest = upright.nearest(places), scan.volume.spacing.min()
        length = float(np.ptp(points, axis=0).max() + finest)
        pixel = np.clip(finest, length / _LONGEST_SIDE, length / _LEAST_SIDE)
        grid = Grid((1, 1)).around(points, float(pixel), _MARGIN * length)
        return cls(*cut(scan, upright.after(grid.to_world), grid.shape))


@attrs.frozen(eq=False)
class Subject:
    """A section as it was opened, and the `pipeline` that prepares and registers it.

    `transform` maps the world in which the search sees it to its own: a stack's frame, say.
    """

    side: Side
    record: ImageRecord
    source: ImageSource
    pipeline: Pipeline
    transform: Transform = IDENTITY

    @classmethod
    def opened(cls, given: ImageOptions, pipeline: Pipeline) -> "Subject":
        return cls(*open_side(given, "moving", pipeline.registry), pipeline)

    @property
    def _preparing(self) -> Pipeline:
        """The pipeline up to its first solver."""
        stages = takewhile(lambda at: isinstance(at[1], Preprocessor), self.pipeline.stages.items())
        return attrs.evolve(self.pipeline, stages=dict(stages))

    def section(self, world: Grid) -> Section:
        """Return what the search sees. `world` is any grid in the search's world."""
        side = advance([*self._preparing.stages.values()], first_state(self.side, self.side)).moving
        points: Points = numerics.best_guess(self.transform).inverse()(side.tissue_points)
        length = float(np.ptp(points, axis=0).max()) + world.pixel
        grid = world.around(points, length / WORKING_SIDE, 0.1 * length)
        return Section(side.image(grid, self.transform), side.tissue_on(grid, self.transform))

    def registered(self, onto: Cut, plane: Plane, *, by_outlines: bool) -> Result:
        """Register it to a cut, from where the `plane` of the search's world puts it.

        If only the outlines are shared, or the solvers fail, it stays as the search laid it.
        """
        source = to_match(onto.location, onto.inside)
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
            if result.verdict != Verdict.FAILED:
                return result
        laid = register_opened(opened, self._preparing)
        return attrs.evolve(laid, spec=self.pipeline.spec)  # For `redo`.
