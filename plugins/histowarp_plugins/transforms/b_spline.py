"""The cubic B-spline free-form deformation.

A fit to points is penalised least squares (a P-spline) on top of their affine. Each control point
moves only its neighbourhood, which suits the local bends of a section.
"""

from functools import cache

import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, Grid, ParametricModel, Points, Transform, component, option

_NODES_A_CELL = 8


@component("b-spline")
class BSpline(ParametricModel):
    """A smooth bend on a square lattice of control points, smoothed where it would fold.

    Its parameters are the lattice's cosine waves, longest first. Unlike the control points they
    hardly depend on each other, so that any optimizer can take them one at a time.
    """

    cells: int = option(4, "Cells along the longer side.", minimum=1, maximum=32)
    stiffness: float = option(
        0.001, "In a fit to points, the cost of bending. More is nearer to an affine.", minimum=1e-9
    )

    @property
    def size(self) -> int:
        return 2 * (self.cells + 3) ** 2

    @property
    def parameter_groups(self) -> list[tuple[int, int]]:
        return [(number, number + 1) for number in range(0, self.size, 2)]

    def build(self, parameters: Array) -> Transform:
        controls = _waves(self.cells + 3) @ parameters.reshape(-1, 2)
        return self._field(controls, Grid((1, 1), (2, 2)))

    def fit(self, source: Points, target: Points, weights: Array, domain: Grid) -> Transform:
        from scipy import sparse
        from scipy.sparse.linalg import spsolve

        linear = numerics.fit_affine(source, target, weights)
        side, count = max(domain.extent), self.cells + 3
        square = Grid((1, 1), (side, side), domain.centre, domain.unit)
        across, down = (_basis(at + 0.5, self.cells) for at in square.to_pixels(source).T)
        design = sparse.csr_array(
            sparse.kron(down, np.ones((1, count))).multiply(
                sparse.kron(np.ones((1, count)), across)
            )
        )
        weighted = design.T @ sparse.diags_array(weights / weights.sum())
        # Second differences penalise bends. A little of the first pins corners without points.
        steps, bends = (np.diff(np.eye(count), order, axis=0) for order in (1, 2))
        along = sparse.csr_array(bends.T @ bends + 0.01 * steps.T @ steps)
        system = weighted @ design + self.stiffness * sparse.kronsum(along, along)
        controls = spsolve(system.tocsc(), weighted @ (linear.inverse()(target) - source))
        return self._field(controls, square).then(linear)

    def _field(self, controls: Array, square: Grid) -> Transform:
        """Spread the control points' (x, y), row by row, over a grid of one square pixel."""
        steps, count = self.cells * _NODES_A_CELL, self.cells + 3
        spacing = square.spacing[0] / steps
        nodes = Grid((steps + 1, steps + 1), (spacing, spacing), square.top_left, square.unit)
        basis = _node_basis(self.cells)
        vectors = np.dstack([basis @ axis.reshape(count, count) @ basis.T for axis in controls.T])
        return numerics.Field.from_vectors(nodes, numerics.unfold(vectors / spacing) * spacing)


def _basis(shares: Array, cells: int) -> Array:
    """Return each control point's weight at places from 0 to 1, as [place, control point]."""
    gaps = np.abs(np.clip(shares, 0, 1)[:, None] * cells + 1 - np.arange(cells + 3))
    return np.asarray((np.maximum(2 - gaps, 0) ** 3 - 4 * np.maximum(1 - gaps, 0) ** 3) / 6)


@cache
def _node_basis(cells: int) -> Array:
    return _basis(np.linspace(0, 1, cells * _NODES_A_CELL + 1), cells)


@cache
def _waves(count: int) -> Array:
    """Return [control point, wave]. Shorter waves are lower, as they are in tissue."""
    orders = np.arange(count)
    along = np.cos(np.pi * np.outer(orders + 0.5, orders) / count)
    frequencies = np.hypot(orders[:, None], orders).ravel()
    waves = np.kron(along, along) / np.sqrt(np.maximum(frequencies, 1))
    return waves[:, np.argsort(frequencies, kind="stable")]
