"""Measures, place by place, whether a transform is in place, and how precisely.

The radius comes from two things that the pair itself shows. One is how far patches still scatter
about the transform. The other is how far the transform departs from what its surroundings predict,
since the truth bends about as much between the matches as the fit does across them.
"""

from functools import cached_property

import attrs
import numpy as np
from scipy import ndimage

from histowarp import numerics
from histowarp.plugin import Array, Grid, Image, Points, State, Transform
from histowarp_plugins._geometry import (
    box_area,
    coarser_pixel,
    linear_part,
    matcher_of,
    shared_tissue,
)
from histowarp_plugins._likeness import correlation
from histowarp_plugins._membrane import membrane
from histowarp_plugins._patches import Patches, match_patches

RADIUS_FACTOR = 3.05
"""The radius, in pixels, of a scatter and a bend of one pixel each, for 90% coverage.
tests/benchmarks/calibration.py finds it again."""

_FINEST = 512
"""The radius is measured with the tissue this many pixels across, if both images have them."""
_FLOOR = 0.2
"""Neither a scatter nor a bend can be measured to less than this, in pixels."""
_SURROUNDINGS = 6.0
"""The sigma, in cells, over which the transform predicts itself."""
_SUPPORTED = 0.105
"""A place speaks for the transform if the two images correlate this much around it."""
_REACH = 0.2
"""Such a place vouches for all within this share of the tissue's width."""
_GROWTH = 0.5
"""Beyond that, the radius grows by this share of the distance."""
_CHECKS = (96, 2.5), (192, 1.5)
"""Pixels across the tissue, and those within which a patch is in place, on each level."""
_CHANCE = 0.2
"""Of unrelated patches, up to this share seem to be in place."""
_FAINT = 0.35
"""Where even the better places correlate less than this, a worse one may be noise."""
_LOST = 0.2
"""Where the tissue does not match, the radius is this share of its width."""


@attrs.frozen(eq=False, slots=False)
class Precision:
    """Maps in the fixed world, of one piece."""

    state: State

    @cached_property
    def share_in_place(self) -> float:
        """That of all the patches, on the level that matches better."""
        return max(
            float(p.within(near) @ p.texture / (p.texture.sum() + 1e-9)) for p, near in self._checks
        )

    @cached_property
    def matched(self) -> "numerics.Scan":
        """From 0 to 1. It is below a half where no more patches are in place than by chance.

        A pair that matches only faintly all over can be contradicted nowhere.
        """
        cells, whole = self._checks[-1][0].cells, self.share_in_place
        shares = [
            _scan(_smoothed(p, p.within(near), p.cells.pixel, self._width / 14, 1.0), p.cells)
            for p, near in self._checks
        ]
        best = np.max([share.on(cells, fill=1)[..., 0] for share in shares], axis=0)
        chance = _CHANCE * np.clip((whole - 2 * _CHANCE) / _CHANCE, 1e-3, 1)
        in_place = np.interp(best, (0, chance, max(whole, 2 * _CHANCE)), (0, 0.5, 1))
        return _scan(np.maximum(in_place, self._alike(cells)), cells)

    @cached_property
    def correlation(self) -> "numerics.Scan":
        """That of the two images' finer structure, over a few pixels."""
        images = self._views[1]
        local = correlation(matcher_of(self.state), *images, 2, 1.0)
        return _scan(local, images[0].grid.reduced(2))

    def _alike(self, cells: Grid) -> Array:
        """Along an outline a patch may slide out of place, although the two images agree."""
        images = self._views[0]
        grid, matcher = images[0].grid, matcher_of(self.state)
        local = correlation(matcher, *images, 4, 1.5)
        both = self.state.fixed.tissue_on(grid.reduced(4))
        usual = max(float(np.percentile(local[both], 75)) if both.any() else 0.0, 1e-3)
        local = local + max(_FAINT - usual, 0)
        return np.asarray(_scan(np.clip(local / usual, 0, 1), grid.reduced(4)).on(cells)[..., 0])

    @cached_property
    def radius(self) -> "numerics.Scan":
        """In the fixed world's units."""
        grid = self._grid(_FINEST)
        patches = match_patches(matcher_of(self.state), *self.state.images(grid), 4)
        cells, shifts = patches.cells, np.hypot(*patches.shifts.T)
        usual = float(shifts @ patches.texture / (patches.texture.sum() + 1e-9))
        scatter = _smoothed(patches, shifts, 1.0, 2.0, usual)
        vectors = self._bends(cells) / grid.pixel
        bend = np.square(vectors - numerics.gaussian(vectors, _SURROUNDINGS)).sum(axis=2)
        bend = np.sqrt(numerics.gaussian(bend, _SURROUNDINGS / 2))
        # An image of few pixels hides the finer bends that a larger one would have shown.
        hidden = max(_FINEST * grid.pixel / self._whole_width, 1) ** 0.45
        radii = RADIUS_FACTOR * hidden * (scatter + _FLOOR) * (bend + _FLOOR) ** 0.75 * grid.pixel
        alike = numerics.gaussian(self.correlation.on(cells)[..., 0], 2.0)
        if (supported := alike > min(_SUPPORTED, alike.max() / 2)).any():
            distances = cells.pixel * ndimage.distance_transform_edt(~supported)
            radii += _GROWTH * np.maximum(distances - _REACH * self._width, 0)
        lost = np.interp(self.matched.on(cells, fill=1)[..., 0], (0.4, 0.6), (1, 0)) ** 2
        return _scan(
            np.max([radii, self._left_over(cells), lost * _LOST * self._width], axis=0), cells
        )

    def _left_over(self, cells: Grid) -> Array:
        """Return the misalignment that coarse patches agree on, which a stiff transform leaves."""
        patches = self._checks[0][0]
        agreed = membrane(
            patches.on_cells(patches.shifts), patches.on_cells(patches.pairs()[2]), 0.3
        )
        lengths = np.hypot(agreed[..., 0], agreed[..., 1]) * patches.grid.pixel
        return np.asarray(2 * _scan(lengths, patches.cells).on(cells)[..., 0])

    @cached_property
    def _views(self) -> list[tuple[Image, Image]]:
        grids = (self._grid(across) for across, _ in _CHECKS)
        return [
            attrs.evolve(self.state, transform=self._without_fine_bends(grid)).images(grid)
            for grid in grids
        ]

    @cached_property
    def _checks(self) -> list[tuple[Patches, float]]:
        return [
            (match_patches(matcher_of(self.state), *images, 6), near)
            for images, (_, near) in zip(self._views, _CHECKS, strict=True)
        ]

    @cached_property
    def _box(self) -> Points:
        return shared_tissue(self.state)

    @cached_property
    def _width(self) -> float:
        return float(np.sqrt(box_area(self._box))) + self.state.fixed.grid.pixel

    @cached_property
    def _whole_width(self) -> float:
        """A piece is seen nearly at the scale of its whole section."""
        whole = self.state.fixed.whole or self.state.fixed
        return self._width * min(np.sqrt(whole.tissue_area / self.state.fixed.tissue_area), 1.6)

    def _grid(self, across: int) -> Grid:
        pixel = max(self._whole_width / across, coarser_pixel(self.state))
        return self.state.fixed.grid.around(self._box, pixel, 4 * pixel)

    def _bends(self, nodes: Grid) -> Array:
        """Return (rows, columns, 2): what the transform does besides its affine."""
        points = nodes.points()
        places = linear_part(self.state).inverse()(self.state.transform(points))
        return np.asarray((places - points).reshape(*nodes.shape, 2), np.float32)

    def _without_fine_bends(self, grid: Grid) -> Transform:
        """With bends that are finer than a patch, a flow can make anything match."""
        nodes = grid.reduced(4)
        smooth = numerics.gaussian(self._bends(nodes), 2.0)
        return numerics.Field.from_vectors(nodes, smooth).then(linear_part(self.state))


def _smoothed(patches: Patches, values: Array, cell: float, sigma: float, prior: float) -> Array:
    """Average a value of each patch over `sigma / cell` cells. Without texture it is `prior`."""
    sums = patches.on_cells(np.column_stack([values * patches.texture, patches.texture]))
    sums = numerics.gaussian(sums, max(sigma / cell, 0.8))
    return np.asarray((sums[..., 0] + 0.02 * prior) / (sums[..., 1] + 0.02))


def _scan(values: Array, grid: Grid) -> "numerics.Scan":
    return numerics.Scan.of(values.astype(np.float32), grid)
