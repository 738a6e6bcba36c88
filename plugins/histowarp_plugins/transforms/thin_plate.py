"""The thin-plate spline, on top of the points' affine.

It needs no lattice, so it suits few and unevenly spread points, such as guides or an outline.
"""

import numpy as np

from histowarp import numerics
from histowarp.plugin import (
    Array,
    Grid,
    InputError,
    Points,
    Transform,
    TransformModel,
    component,
    option,
)

_MAX_POINTS = 5000


@component("thin-plate-spline")
class ThinPlateSpline(TransformModel):
    """The least bent map through the points, kept as a field and smoothed where it would fold."""

    stiffness: float = option(
        0.0, "0 passes through the points; about 0.01 smooths their noise.", minimum=0
    )
    nodes: int = option(128, "Nodes of the field along its longer side.", minimum=8, maximum=1024)

    def fit(self, source: Points, target: Points, weights: Array, domain: Grid) -> Transform:
        from scipy.interpolate import RBFInterpolator

        if len(source) > _MAX_POINTS:
            raise InputError(f"{len(source)} points is past a spline's limit of {_MAX_POINTS}")
        linear = numerics.fit_affine(source, target, weights)
        size = max(domain.extent)
        spline = RBFInterpolator(
            source / size,
            linear.inverse()(target) - source,
            smoothing=(self.stiffness + 1e-10) * weights.mean() / (weights + 1e-12),
        )
        grid = domain.around(domain.corners, size / self.nodes, size / self.nodes)
        vectors = spline(grid.points() / size).reshape(*grid.shape, 2)
        vectors = numerics.unfold(np.asarray(vectors) / grid.pixel) * grid.pixel
        return numerics.Field.from_vectors(grid, vectors).then(linear)
