"""A section's edge directions at a chosen size. Places count in radii from its tissue's middle."""

from functools import cached_property

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import IDENTITY, Affine, Array, Grid, Section, Transform

TERMS = 10
"""A pose is a cubic in x and y; its first three terms are the plane."""
_BLUR = 0.45


@attrs.frozen(eq=False)
class Template:
    """Directions (d, 2), each between four `neighbours` (d, 4) among the samples of a `basis`."""

    basis: Array
    neighbours: Array
    directions: Array


@attrs.frozen(eq=False, slots=False)
class Sheet:
    """`to_world` maps places in radii to the section's world."""

    section: Section
    to_world: Affine

    @cached_property
    def points(self) -> Array:
        """Some places on the tissue, as a basis (n, TERMS)."""
        inside = self.section.image.grid.points()[self.section.tissue.ravel()]
        return basis_at(self.to_world.inverse()(inside[:: len(inside) // 60 + 1]))

    def directions(
        self, pixels: float, side: int, turn: Transform = IDENTITY
    ) -> tuple[Array, Array]:
        """Return (side, side, 2) directions at so many `pixels` a radius, and where they count."""
        grid = Grid((side + 2,) * 2, (1 / pixels,) * 2, (-(side + 1) / 2 / pixels,) * 2)
        values, tissue, valid = np.moveaxis(
            self._smoothed(pixels).on(grid, turn.then(self.to_world), fill=self._fill), 2, 0
        )
        x, y = values[1:-1, 2:] - values[1:-1, :-2], values[2:, 1:-1] - values[:-2, 1:-1]
        inside = (tissue > 0.5)[1:-1, 1:-1]
        square, counted = (
            x * x + y * y,
            numerics.dilate(inside, 1 + int(pixels) // 24) & (valid > 0.8)[1:-1, 1:-1],
        )
        noise = (
            max(np.median(square[inside]), 0.01 * square[inside].mean(), 1e-12)
            if inside.any()
            else 1
        )
        return np.dstack([x * x - y * y, 2 * x * y]) * (counted / (square + noise))[
            ..., None
        ], counted

    def template(self, pixels: int) -> Template:
        side = 2 * round(1.15 * pixels) + 3
        field, counted = self.directions(pixels, side)
        rows, columns = np.nonzero(counted)
        around = np.array([[0, -1], [0, 1], [-1, 0], [1, 0]]) @ (side + 2, 1)
        needed, neighbours = np.unique(
            ((rows + 1) * (side + 2) + columns + 1)[:, None] + around, return_inverse=True
        )
        places = (np.column_stack(np.divmod(needed, side + 2))[:, ::-1] - (side + 1) / 2) / pixels
        return Template(
            basis_at(places),
            neighbours.reshape(-1, 4).astype(np.uint32),
            field[counted].astype(float),
        )

    @cached_property
    def _fill(self) -> Array:
        pixels, tissue = self.section.image.pixels, self.section.tissue
        return np.array([np.median(pixels if tissue.all() else pixels[~tissue]), 0, 1], np.float32)

    @cached_property
    def _scans(self) -> dict[float, "numerics.Scan"]:
        return {}

    def _smoothed(self, pixels: float) -> "numerics.Scan":
        if pixels not in self._scans:
            image = self.section.image
            # What is not valid on the glass is glass, and leaves the outline as it is.
            valid = image.valid | ~self.section.tissue
            layers = np.dstack([image.pixels, self.section.tissue, valid]).astype(np.float32)
            grid = image.grid.reduced(max(self.to_world.scale / pixels / image.grid.pixel / 2, 1))
            small = numerics.Scan.of(layers, image.grid).on(grid, fill=self._fill)
            sigma = 0.6 * _BLUR * self.to_world.scale / pixels / grid.pixel
            self._scans[pixels] = numerics.Scan.of(numerics.gaussian(small, sigma), grid)
        return self._scans[pixels]


def radii_of(section: Section) -> Affine:
    """Return the map from places in radii to a section's world."""
    grid = section.image.grid
    points = grid.points()[section.tissue.ravel()] if section.tissue.any() else grid.points()
    middle = points.mean(axis=0)
    radius = np.percentile(np.hypot(*(points - middle).T), 99) + grid.pixel
    return Affine.about(radius * np.eye(2), (0, 0), middle)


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
