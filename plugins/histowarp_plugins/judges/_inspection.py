"""Looks afresh at a final alignment: which patches are in place, and what is left over."""

from collections.abc import Iterator
from functools import cached_property

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import (
    Affine,
    Array,
    Grid,
    GuidedPose,
    Image,
    PartOfWhole,
    PoseLead,
    State,
    Stray,
    Transform,
)
from histowarp_plugins._bodies import cores_in, solid
from histowarp_plugins._geometry import box_area, coarser_pixel, linear_part, shared_tissue
from histowarp_plugins._patches import CELL, Patches, match_patches
from histowarp_plugins._poses.checking import differ
from histowarp_plugins._poses.search import lead_of
from histowarp_plugins.judges._strays import alone, regions

# These were chosen on the data of docs/performance.md.
_RADIUS = 6
_FINE, _COARSE = (192, 1.5), (96, 2.5)
"""The tissue gets so many pixels squared, and a patch is in place within so many of them."""
_LEAST_SIZE = 0.6
"""A piece is seen at the scale of the whole, but with at least this share of those pixels."""
_GUIDED_LEAD = 1.2
"""Guides settle a rival pose, but are no sign that the two images show the same tissue."""
_MISMATCHED = 0.2
"""A region does not match if under this share of the patches about it are in place."""


@attrs.frozen(eq=False)
class View:
    """The two images at one scale, without the bends that are finer than a patch."""

    images: tuple[Image, Image]
    patches: Patches
    tolerance: float

    @cached_property
    def weights(self) -> Array:
        return np.asarray(np.minimum(self.patches.fixed_texture, self.patches.moving_texture))

    @property
    def share(self) -> float:
        """That of the patches which are in place."""
        return float(
            self.weights @ self.patches.within(self.tolerance) / (self.weights.sum() + 1e-9)
        )

    @cached_property
    def cells(self) -> Grid:
        return self.patches.grid.reduced(CELL)

    def spread(self, values: Array, sigma: float, prior: float) -> Array:
        """Average a value of each patch over `cells`. Where there is no texture it is `prior`."""
        x, y = np.rint(self.cells.to_pixels(self.patches.centres)).astype(int).T
        sums = np.zeros((*self.cells.shape, 2), np.float32)
        sums[y, x] = np.column_stack([values * self.weights, self.weights])
        sums = numerics.gaussian(sums, sigma)
        return np.asarray((sums[..., 0] + 0.01 * prior) / (sums[..., 1] + 0.01))

    def in_place(self, sigma: float, prior: float) -> Array:
        return self.spread(self.patches.within(self.tolerance), sigma, prior)


@attrs.frozen(eq=False, slots=False)
class Inspection:
    state: State

    @cached_property
    def fine(self) -> View:
        return self._view(*_FINE)

    @cached_property
    def coarse(self) -> View:
        return self._view(*_COARSE)

    @cached_property
    def figures(self) -> dict[str, float]:
        """`fine` and `coarse` are the shares of patches found in place at two scales."""
        fixed, moving = self._tissues
        both = fixed & moving
        ratios = self.area_ratios[both if both.any() else ~both]
        return {
            "fine": self.fine.share,
            "coarse": self.coarse.share,
            "patches": float((self.fine.weights > 0.1).sum()),
            "lead": self._lead(),
            "overlap": float(both.sum() / max(min(fixed.sum(), moving.sum()), 1)),
            "folded": float((ratios <= 0).mean()),
            "strain": float(np.log(np.maximum(ratios, 0.05)).std()),
            "elongation": float(np.linalg.cond(self._linear.linear)),
        }

    @cached_property
    def area_ratios(self) -> Array:
        return numerics.area_ratios(self.state.transform, self.fine.patches.grid)

    @cached_property
    def matched(self) -> "numerics.Scan":
        """The local share of the patches that are in place, at the scale that matches better."""
        cells = self.fine.cells
        coarse = numerics.Scan.of(self.coarse.in_place(0.8, 1).astype("f4"), self.coarse.cells)
        shares = np.maximum(self.fine.in_place(1.6, 1), coarse.on(cells, fill=1)[..., 0])
        return numerics.Scan.of(shares.astype(np.float32), cells)

    @property
    def is_microarray(self) -> bool:
        if not (fixed := self._tissues[0]).any():
            return False
        return cores_in(fixed & solid(self.state.fixed, self.fine.images[0], fixed)) is not None

    def strays(self) -> Iterator[Stray]:
        state, grid = self.state, self.fine.patches.grid
        fixed, moving = self._tissues
        wrong = fixed & moving & (self.matched.on(grid, fill=1)[..., 0] < _MISMATCHED)
        yield from regions(wrong, grid, state, "fixed", alone=False)
        if state.fixed.tissue and state.moving.tissue:
            yield from alone(state, "fixed", state.transform)
            yield from alone(state, "moving", state.transform.inverse())

    @cached_property
    def _linear(self) -> Affine:
        return linear_part(self.state)

    @cached_property
    def _tissues(self) -> tuple[Array, Array]:
        state, grid = self.state, self.fine.patches.grid
        return state.fixed.tissue_on(grid), state.moving.tissue_on(grid, state.transform)

    @cached_property
    def _box(self) -> Array:
        return shared_tissue(self.state)

    def _view(self, size: int, tolerance: float) -> View:
        state, part = self.state, self.state.finding(PartOfWhole)
        pixels = size * (max(np.sqrt(part.share), _LEAST_SIZE) if part else 1)
        spacing = max(np.sqrt(box_area(self._box)) / pixels, coarser_pixel(state))
        grid = state.fixed.grid.around(self._box, spacing, 4 * spacing)
        images = attrs.evolve(state, transform=self._smoothed(grid)).images(grid)
        return View(images, match_patches(*images, _RADIUS), tolerance)

    def _smoothed(self, grid: Grid) -> Transform:
        """Drop the bends that are finer than a patch, with which a flow can make anything match."""
        nodes = grid.reduced(4)
        points = nodes.points()
        vectors = (self._linear.inverse()(self.state.transform(points)) - points).reshape(
            *nodes.shape, 2
        )
        return numerics.Field.from_vectors(nodes, numerics.gaussian(vectors, 2.0)).then(
            self._linear
        )

    def _lead(self) -> float:
        """Return how many times better the final pose matches than any other.

        The search is made here unless a stage has made it, so that no choice of stages escapes it.
        """
        if guided := self.state.finding(GuidedPose):
            return max(guided.lead, _GUIDED_LEAD)
        found = self.state.finding(PoseLead)
        if found and not differ(found.pose, self._linear, self.state.fixed.tissue_points):
            return found.lead
        return lead_of(self.state)
