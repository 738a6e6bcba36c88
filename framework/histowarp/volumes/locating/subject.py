"""A section that is being located, and its ordinary run onto a plane."""

from itertools import takewhile

import attrs
import numpy as np

from histowarp import numerics
from histowarp.composition.execution import advance, first_state
from histowarp.composition.pipeline import Pipeline
from histowarp.inputs.pair import ImageOptions, OpenPair, open_side
from histowarp.inputs.record import ImageRecord
from histowarp.inputs.volumes import PlaneImage
from histowarp.interfaces.findings import GuidedPose
from histowarp.interfaces.planes import Section
from histowarp.interfaces.side import Side
from histowarp.interfaces.stages import Preprocessor
from histowarp.numerics.scan import whole
from histowarp.pairs.register import register_opened
from histowarp.pairs.result import Result
from histowarp.runs.record import Location
from histowarp.values.arrays import Points
from histowarp.values.errors import InputError
from histowarp.values.grid import Grid
from histowarp.values.source import ArraySource, ImageSource
from histowarp.values.transform import IDENTITY, Transform
from histowarp.values.volume import Plane
from histowarp.volumes.locating.search import Search

WORKING_SIDE = 256
_MARGIN = 0.15
"""A plane's image reaches past the section by this share of its length."""
_LEAST_SIDE, _LONGEST_SIDE = 256, 2048


@attrs.frozen(eq=False)
class Subject:
    """`side` is as it was opened, and `prepared` as the pipeline's preprocessors leave it.

    `transform` maps the world in which the search sees it to its own: a stack's frame, say.
    """

    side: Side
    record: ImageRecord
    source: ImageSource
    prepared: Side
    transform: Transform = IDENTITY
    depth: float = 0.0

    @classmethod
    def opened(cls, given: ImageOptions, pipeline: Pipeline) -> "Subject":
        side, record, source = open_side(given, "moving", pipeline.registry)
        stages = takewhile(lambda stage: isinstance(stage, Preprocessor), pipeline.stages.values())
        return cls(side, record, source, advance(list(stages), first_state(side, side)).moving)

    @property
    def tissue_points(self) -> Points:
        """In the search's world."""
        return numerics.best_guess(self.transform).inverse()(self.prepared.tissue_points)

    def section(self, grid: Grid) -> Section:
        side = self.prepared
        return Section(
            side.image(grid, self.transform), side.tissue_on(grid, self.transform), self.depth
        )

    def registered(self, search: Search, plane: Plane, lead: float) -> Result:
        """Register it to the volume's image on a plane, which maps the search's world."""
        scan, pipeline = search.path, search.pipeline
        location = _cut_around(search, plane, self.tissue_points)
        size = float(np.linalg.norm(location.plane.matrix[:, 0]) * 1000)
        source = ArraySource(location.pixels, pixel_size=(size, size), pixel_size_source="the scan")
        fixed, record, _ = open_side(ImageOptions(source), "fixed", pipeline.registry)
        state = first_state(fixed, self.side)
        corners = fixed.grid.corners
        places = location.plane(fixed.grid.to_pixels(corners))
        flat = numerics.fit_affine(corners, plane.nearest(places))
        start = numerics.nearest_affine(flat.then(self.transform), fixed.grid)
        state = attrs.evolve(state, transform=start).reporting(GuidedPose(lead))
        opened = OpenPair(
            state,
            None,
            {"fixed": record, "moving": self.record},
            {"fixed": source, "moving": self.source},
        )
        result = register_opened(opened, pipeline)
        context = attrs.evolve(
            result.context, reference=f"its plane in {scan.name if scan else 'the scan'}"
        )
        return attrs.evolve(result, location=location, context=context)


def grid_around(subjects: list[Subject], like: Grid) -> Grid:
    """Return a working grid over all their tissue, in a world with the unit of `like`."""
    points = np.vstack([subject.tissue_points for subject in subjects])
    length = float(np.ptp(points, axis=0).max()) + like.pixel
    return like.around(points, length / WORKING_SIDE, 0.1 * length)


def _cut_around(search: Search, plane: Plane, tissue: Points) -> Location:
    """The image has square pixels, and lies as the section does."""
    volume = search.volume
    left, _, right = np.linalg.svd(plane.matrix[:, :2], full_matrices=False)
    upright = Plane(np.column_stack([left @ right, plane.matrix[:, 2]]))
    points = upright.nearest(plane(tissue))
    length = float(np.ptp(points, axis=0).max() + volume.spacing.min())
    pixel = np.clip(volume.spacing.min(), length / _LONGEST_SIDE, length / _LEAST_SIDE)
    grid = Grid((1, 1)).around(points, float(pixel), _MARGIN * length)
    on_pixels = upright.after(grid.to_world)
    pixels = PlaneImage(volume, on_pixels, grid.shape).read(0, whole(grid))[..., 0]
    if not (known := np.isfinite(pixels)).any() or np.ptp(pixels[known]) == 0:
        raise InputError(
            "the scan is blank wherever the section would fit: check their pixel sizes"
        )
    background = numerics.Scan.of(pixels, grid).background()[0]
    return Location(
        plane=on_pixels,
        pixels=np.where(known, pixels, background),
        scan=search.path,
        correction=search.correction,
    )
