"""A section's edge directions at a chosen size. Places count in radii from its tissue's middle."""

from functools import cached_property
from typing import NamedTuple

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import IDENTITY, Affine, Array, Grid, Transform
from histowarp.plugin.volumes import Section

TERMS = 10
"""A pose is a cubic in x and y; its first three terms are the plane."""
_BLUR = 0.45
_POINTS = 40
_LATTICE = 32
_STRAIGHT = 0.04
"""A cut strays from a straight line by less than this share of the part's radius."""
_MOST_CUTS = 2
"""A quadrant has so many. A third straight edge is more likely the specimen's own outline."""
_ON_TISSUE = 0.7
"""Tissue runs along at least this share of a cut."""
_SHORTEST_CUT = 0.8
"""In radii. No rounded outline stays so straight for so long."""


class Look(NamedTuple):
    """Edges count from `floor` times the typical step, and a squared bend costs `bend_loss`."""

    floor: float
    bend_loss: float


TEXTURE = Look(1.0, 1.5)
OUTLINES = Look(3.0, 20.0)
"""Only strong edges count. They cannot tell a bend from a turn, so the section is held stiff."""


@attrs.frozen(eq=False)
class Template:
    """Directions (d, 2), each between four `neighbours` (d, 4) among the samples of a `basis`."""

    basis: Array
    neighbours: Array
    directions: Array


@attrs.frozen(eq=False, slots=False)
class Sheet:
    """`to_world` maps places in radii to the section's world.

    The `cuts` (n, 2, 2) are the ends of the lines along which a part was cut from the others.
    """

    section: Section
    to_world: Affine
    cuts: Array = attrs.Factory(lambda: np.empty((0, 2, 2)))
    look: Look = TEXTURE

    @classmethod
    def of(cls, section: Section, look: Look) -> "Sheet":
        points = _tissue_points(section)
        middle = points.mean(axis=0)
        radius = np.percentile(np.hypot(*(points - middle).T), 99) + section.image.grid.pixel
        sheet = cls(section, Affine.about(radius * np.eye(2), (0, 0), middle), look=look)
        return sheet._with_cuts() if section.is_part else sheet

    def _with_cuts(self) -> "Sheet":
        """A knife leaves long straight edges, which the scan does not show."""
        import shapely

        points = shapely.multipoints(self.to_world.inverse()(_tissue_points(self.section)))
        corners = shapely.get_coordinates(points.convex_hull.simplify(_STRAIGHT))
        edges = np.stack([corners[:-1], corners[1:]], axis=1)
        # The hull also bridges hollows of the true outline, along which there is no tissue.
        shares = np.linspace(0, 1, _POINTS)[:, None]
        along = edges[:, None, 0] * (1 - shares) + edges[:, None, 1] * shares
        inwards = along * (1 - _STRAIGHT / np.linalg.norm(along, axis=2, keepdims=True))
        lengths = np.linalg.norm(np.diff(corners, axis=0), axis=1)
        lengths *= self.holds(inwards).mean(axis=1) > _ON_TISSUE
        longest = np.argsort(-lengths)[:_MOST_CUTS]
        return attrs.evolve(self, cuts=edges[longest[lengths[longest] > _SHORTEST_CUT]])

    @property
    def radius(self) -> float:
        """In the units of the section's world."""
        return self.to_world.scale

    @cached_property
    def area(self) -> float:
        """Likewise."""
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
        return basis_at(np.vstack([places[self.holds(places)], [0, 0]]))[:, :3]

    @cached_property
    def flattening(self) -> Array:
        """Takes a pose's terms to the three of the plane that is nearest to it on the tissue."""
        basis = basis_at(self.to_world.inverse()(_tissue_points(self.section)))
        return np.asarray(np.linalg.lstsq(basis[:, :3], basis)[0])

    def holds(self, places: Array) -> Array:
        """Say which of some places (..., 2) lie on the tissue."""
        to_pixels = self.to_world.then(self.section.image.grid.to_pixels)
        x, y = np.rint(to_pixels(places.reshape(-1, 2))).astype(int).T + 1
        padded = np.pad(self.section.tissue, 1)
        found = padded[y.clip(0, len(padded) - 1), x.clip(0, padded.shape[1] - 1)]
        return np.asarray(found.reshape(places.shape[:-1]))

    def directions(
        self, pixels: float, side: int, turn: Transform = IDENTITY, blur: float = 0.0
    ) -> tuple[Array, Array]:
        """Return (side, side, 2) directions at so many `pixels` a radius, and where they count.

        The section is smoothed by at least `blur` pixels.
        """
        grid = Grid((side + 2,) * 2, (1 / pixels,) * 2, (-(side + 1) / 2 / pixels,) * 2)
        values, tissue, valid = np.moveaxis(
            self._smoothed(pixels, blur).on(grid, turn.then(self.to_world), fill=self._fill), 2, 0
        )
        x, y = values[1:-1, 2:] - values[1:-1, :-2], values[2:, 1:-1] - values[:-2, 1:-1]
        inside = (tissue > 0.5)[1:-1, 1:-1]
        square, counted = (
            x * x + y * y,
            numerics.dilate(inside, 1 + int(pixels) // 24) & (valid > 0.8)[1:-1, 1:-1],
        )
        for start, end in self.cuts:
            offsets = turn(grid.points()).reshape(*grid.shape, 2)[1:-1, 1:-1] - start
            along = (offsets @ (end - start) / np.sum((end - start) ** 2)).clip(0, 1)
            apart = np.linalg.norm(offsets - along[..., None] * (end - start), axis=2)
            counted &= apart > _STRAIGHT + 1.2 / pixels
        noise = (
            max(np.median(square[inside]), 0.01 * square[inside].mean(), 1e-12)
            if inside.any()
            else 1
        )
        return np.dstack([x * x - y * y, 2 * x * y]) * (
            counted / (square + noise * self.look.floor**2)
        )[..., None], counted

    def template(self, pixels: int, terms: int, blur: float) -> Template:
        if (key := (pixels, terms, round(blur, 1))) not in self._templates:
            self._templates[key] = self._template(*key)
        return self._templates[key]

    def _template(self, pixels: int, terms: int, blur: float) -> Template:
        side = 2 * round(1.15 * pixels) + 3
        field, counted = self.directions(pixels, side, blur=blur)
        rows, columns = np.nonzero(counted)
        around = np.array([[0, -1], [0, 1], [-1, 0], [1, 0]]) @ (side + 2, 1)
        needed, neighbours = np.unique(
            ((rows + 1) * (side + 2) + columns + 1)[:, None] + around, return_inverse=True
        )
        places = (np.column_stack(np.divmod(needed, side + 2))[:, ::-1] - (side + 1) / 2) / pixels
        return Template(
            basis_at(places)[:, :terms].copy(),
            neighbours.reshape(-1, 4).astype(np.uint32),
            field[counted].astype(float),
        )

    @cached_property
    def _fill(self) -> Array:
        pixels, tissue = self.section.image.pixels, self.section.tissue
        return np.array([np.median(pixels if tissue.all() else pixels[~tissue]), 0, 1], np.float32)

    @cached_property
    def _scans(self) -> dict[tuple[float, float], "numerics.Scan"]:
        return {}

    @cached_property
    def _templates(self) -> dict[tuple[int, int, float], Template]:
        return {}

    def _smoothed(self, pixels: float, blur: float) -> "numerics.Scan":
        if (pixels, blur) not in self._scans:
            image = self.section.image
            # What is not valid on the glass is glass, and leaves the outline as it is.
            valid = image.valid | ~self.section.tissue
            layers = np.dstack([image.pixels, self.section.tissue, valid]).astype(np.float32)
            grid = image.grid.reduced(max(self.to_world.scale / pixels / image.grid.pixel / 2, 1))
            small = numerics.Scan.of(layers, image.grid).on(grid, fill=self._fill)
            sigma = max(0.6 * _BLUR, blur) * self.to_world.scale / pixels / grid.pixel
            self._scans[pixels, blur] = numerics.Scan.of(numerics.gaussian(small, sigma), grid)
        return self._scans[pixels, blur]


def _tissue_points(section: Section) -> Array:
    points = section.image.grid.points()
    return points[section.tissue.ravel()] if section.tissue.any() else points


def basis_at(places: Array) -> Array:
    """The bends are nearly orthogonal to the plane's terms over a disc."""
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
