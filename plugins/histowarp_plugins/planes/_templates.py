"""A section as the plane search sees it: scaled to unit radius, and described at any resolution.

Places count in radii from the middle of its tissue. A *pose* maps them to the scan by a cubic
polynomial, whose first three terms are the plane and whose others bend it.
"""

from functools import cached_property

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import IDENTITY, Affine, Array, Colours, Grid, Image, Transform
from histowarp.plugin.volumes import Section
from histowarp_plugins._knife_cuts import STRAIGHT, distances_to, knife_cuts
from histowarp_plugins.planes._criterion import MARGIN, Criterion

TERMS = 10
"""Those of a cubic in x and y."""
_LEAST_BLUR = 0.27
"""A template is smoothed by at least this sigma, in its pixels."""
_POINTS = 40
"""So many points stand for the tissue when poses are compared."""
_LATTICE = 32


@attrs.frozen(eq=False)
class SectionTemplate:
    """Descriptors [length, pixel] on a flat image of this `shape`, which count by their `weights`.

    `basis` [term, pixel] holds the polynomial's terms at each pixel.
    """

    shape: tuple[int, int]
    basis: Array
    vectors: Array
    weights: Array


@attrs.frozen(eq=False, slots=False)
class ScaledSection:
    """`to_world` maps places in radii to the section's world.

    `knife_cuts` (n, 2, 2) are the ends of the lines along which a part was cut from the others.
    A piece of a torn section has only a `share` of the section's area.
    """

    section: Section
    to_world: Affine
    criterion: Criterion
    knife_cuts: Array = attrs.Factory(lambda: np.empty((0, 2, 2)))
    share: float = 1.0

    @classmethod
    def of(cls, section: Section, criterion: Criterion) -> "ScaledSection":
        points = _tissue_points(section)
        middle = points.mean(axis=0)
        radius = np.percentile(np.hypot(*(points - middle).T), 99) + section.image.grid.pixel
        to_world = Affine.about(radius * np.eye(2), (0, 0), middle)
        if not section.is_part:
            return cls(section, to_world, criterion)
        cuts = knife_cuts(section.tissue, section.image.grid)
        return cls(section, to_world, criterion, (cuts - middle) / radius)

    @property
    def radius(self) -> float:
        """In the units of the section's world."""
        return self.to_world.scale

    @cached_property
    def area(self) -> float:
        """In the units of the section's world, squared."""
        return float(max(self.section.tissue.sum(), 1) * self.section.image.grid.pixel**2)

    @cached_property
    def points(self) -> Array:
        """Some places on the tissue, as a basis (n, TERMS)."""
        inside = np.random.default_rng(0).choice(_tissue_points(self.section), _POINTS)
        return basis_at(self.to_world.inverse()(inside))

    @cached_property
    def lattice(self) -> Array:
        """Enough places (n, 3) all over the tissue to measure a narrow overlap, as a flat basis."""
        places = Grid((_LATTICE,) * 2, (2 / _LATTICE,) * 2, (-1, -1)).points()
        return basis_at(np.vstack([places[self.contains(places)], [0, 0]]))[:, :3]

    @cached_property
    def flattening(self) -> Array:
        """Takes a pose's terms to the three of the plane that is nearest to it on the tissue."""
        basis = basis_at(self.to_world.inverse()(_tissue_points(self.section)))
        return np.asarray(np.linalg.lstsq(basis[:, :3], basis)[0])

    def contains(self, places: Array) -> Array:
        """Say which of some places (..., 2) lie on the tissue."""
        to_pixels = self.to_world.then(self.section.image.grid.to_pixels)
        x, y = np.rint(to_pixels(places.reshape(-1, 2))).astype(int).T + 1
        padded = np.pad(self.section.tissue, 1)
        found = padded[y.clip(0, len(padded) - 1), x.clip(0, padded.shape[1] - 1)]
        return np.asarray(found.reshape(places.shape[:-1]))

    def describe(
        self, pixels: float, side: int, turn: Transform = IDENTITY, blur: float = 0.0
    ) -> tuple[Array, Array]:
        """Return descriptors (length, side, side) at `pixels` a radius, and where they count.

        The section is smoothed by at least `blur` pixels. Nothing counts in the `MARGIN`.
        """
        grid = Grid((side, side), (1 / pixels,) * 2, (-(side - 1) / 2 / pixels,) * 2)
        to_world = turn.then(self.to_world)
        layers = self._smoothed(pixels, blur).on(grid, to_world, fill=self._fill)
        values, tissue, valid = np.moveaxis(layers, 2, 0)
        counted = numerics.dilate(tissue > 0.5, 1 + int(pixels) // 24) & (valid > 0.8)
        counted[:MARGIN] = counted[-MARGIN:] = counted[:, :MARGIN] = counted[:, -MARGIN:] = False
        if len(self.knife_cuts):
            apart = distances_to(self.knife_cuts, turn(grid.points())).reshape(grid.shape)
            counted &= apart > STRAIGHT + 1.2 / pixels
        whole = self.section.image

        def colours(_: Image) -> Colours:
            own = whole.colours()
            placed = numerics.Scan.of(own.pixels, whole.grid)
            return attrs.evolve(own, pixels=placed.on(grid, to_world, fill=own.background))

        image = attrs.evolve(
            whole,
            pixels=np.ascontiguousarray(values),
            valid=valid > 0.8,
            grid=Grid(grid.shape, (self.radius / pixels,) * 2, unit=whole.grid.unit),
            colours=colours,
        )
        return self.criterion.describe(image) * counted, counted

    def template(self, pixels: int, terms: int, blur: float) -> SectionTemplate:
        if (key := (pixels, terms, round(blur, 1))) not in self._templates:
            self._templates[key] = self._template(*key)
        return self._templates[key]

    def _template(self, pixels: int, terms: int, blur: float) -> SectionTemplate:
        """It is cropped to the tissue, since the search's time goes into cutting its pixels."""
        side = 2 * (round(1.15 * pixels) + MARGIN) + 3
        vectors, counted = self.describe(pixels, side, blur=blur)
        on_tissue = np.argwhere(counted) if counted.any() else np.full((1, 2), side // 2)
        first, last = on_tissue.min(axis=0) - MARGIN, on_tissue.max(axis=0) + MARGIN
        rows, columns = map(slice, first, last + 1)
        places = (np.mgrid[rows, columns].reshape(2, -1).T[:, ::-1] - (side - 1) / 2) / pixels
        return SectionTemplate(
            counted[rows, columns].shape,
            np.ascontiguousarray(basis_at(places)[:, :terms].T, np.float32),
            np.ascontiguousarray(vectors[:, rows, columns]).reshape(len(vectors), -1),
            counted[rows, columns].astype(np.float32).ravel(),
        )

    @cached_property
    def _fill(self) -> Array:
        pixels, tissue = self.section.image.pixels, self.section.tissue
        return np.array([np.median(pixels if tissue.all() else pixels[~tissue]), 0, 1], np.float32)

    @cached_property
    def _smoothings(self) -> dict[tuple[float, float], "numerics.Scan"]:
        return {}

    @cached_property
    def _templates(self) -> dict[tuple[int, int, float], SectionTemplate]:
        return {}

    def _smoothed(self, pixels: float, blur: float) -> "numerics.Scan":
        """Return the image, its tissue and where it is valid, as three channels."""
        if (pixels, blur) not in self._smoothings:
            image = self.section.image
            # What is not valid on the glass is glass, and leaves the outline as it is.
            valid = image.valid | ~self.section.tissue
            layers = np.dstack([image.pixels, self.section.tissue, valid]).astype(np.float32)
            grid = image.grid.reduced(max(self.radius / pixels / image.grid.pixel / 2, 1))
            small = numerics.Scan.of(layers, image.grid).on(grid, fill=self._fill)
            sigma = max(_LEAST_BLUR, blur) * self.radius / pixels / grid.pixel
            self._smoothings[pixels, blur] = numerics.Scan.of(numerics.gaussian(small, sigma), grid)
        return self._smoothings[pixels, blur]


def _tissue_points(section: Section) -> Array:
    points = section.image.grid.points()
    return points[section.tissue.ravel()] if section.tissue.any() else points


def basis_at(places: Array) -> Array:
    """Return (n, TERMS). The bends are nearly orthogonal to the plane's terms over a disc."""
    x, y = places.T
    bends = (
        x * x - 0.2,
        x * y,
        y * y - 0.2,
        x * (x * x - 0.4),
        y * (x * x - 0.13),
        x * (y * y - 0.13),
        y * (y * y - 0.4),
    )
    return np.column_stack([np.ones(len(x)), x, y, *bends])
