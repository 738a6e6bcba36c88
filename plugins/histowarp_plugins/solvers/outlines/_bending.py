"""Bends one outline onto another, by iterated closest points under a Gaussian process.

An outline tells only how far its points move across it, not along it. So each point gives one
equation, along its normal, and each guide gives two. The process takes the smoothest displacement
that meets them. Its posterior variance is the uncertainty, and its misfit compares
poses. Lengths are in widths of the specimen, the square root of its area.
"""

from functools import cached_property

import attrs
import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from histowarp import numerics
from histowarp.plugin import Affine, Array, Grid, Points, Transform

# Standard deviations of what may happen to a specimen between its two images.
_SIMILARITY_SD = 0.2
"""A further shift, turn and scale."""
_AFFINE_SD = 0.05
"""Any other linear change."""
_BENDS = (0.03, 0.5), (0.006, 0.12)
"""Broad and local bends, each with the distance over which it varies."""
_DRAWING_SD = 0.008
"""How far a drawn outline or a guide is from the true one."""
_USUAL_BEND = 0.025
"""An outline that is bent by more than this hides larger bends inside too, in proportion."""

_ROUNDS = 16
_OUTLIER = 3.0
"""A point counts half at a gap of so many standard deviations, as at a tear or a lost piece."""
_RADIUS_90 = 2.146
"""A round normal distribution holds 90% within so many standard deviations."""
_NODES = 96
"""The bend is stored on so many nodes along the specimen."""


@attrs.frozen(eq=False)
class Equations:
    """At (n, 2) `places`, the displacement along unit `directions` is `values`, give or take."""

    places: Points
    directions: Points
    values: Array
    noise: Array


@attrs.frozen(eq=False, slots=False)
class GaussianProcess:
    """The displacement that some equations imply."""

    known: Equations

    def __call__(self, points: Points) -> Points:
        return np.asarray(self._covariance_with(points) @ self._weights)

    def radius(self, points: Points) -> Array:
        """Return the distance within which the true displacement lies nine times in ten."""
        across = self._covariance_with(points).reshape(2 * len(points), -1)
        explained = np.square(solve_triangular(self._factor[0], across.T, lower=True)).sum(axis=0)
        lengths = np.square(points).sum(axis=1)
        prior = (
            _SIMILARITY_SD**2 * (1 + lengths)
            + _AFFINE_SD**2 * lengths
            + sum(s * s for s, _ in _BENDS)
        )
        variances = prior - explained.reshape(-1, 2).mean(axis=1)
        variances = np.maximum(variances, 0) * max(self._observed_bend / _USUAL_BEND, 1) ** 2
        return np.asarray(_RADIUS_90 * np.sqrt(variances + _DRAWING_SD**2))

    @cached_property
    def _observed_bend(self) -> float:
        """The root mean square of what no similarity explains, at the outline and the guides."""
        places = self.known.places
        moved = places + self(places)
        bends = moved - numerics.fit_similarity(places, moved)(places)
        return float(np.sqrt(np.square(bends).sum(axis=1).mean()))

    @cached_property
    def misfit(self) -> float:
        """The chi-squared of the equations: what the bend costs, and the gaps that it leaves."""
        return float(self.known.values @ self._weights)

    @cached_property
    def _factor(self) -> tuple[Array, bool]:
        known = self.known
        covariance = np.einsum("ndm,nd->nm", self._covariance_with(known.places), known.directions)
        factor, lower = cho_factor(covariance + np.diag(known.noise**2), lower=True)
        return factor, lower

    @cached_property
    def _weights(self) -> Array:
        return np.asarray(cho_solve(self._factor, self.known.values))

    def _covariance_with(self, points: Points) -> Array:
        """Return (n, 2, m): the covariance of each point's displacement with each equation."""
        places, directions = self.known.places, self.known.directions
        each_axis = _SIMILARITY_SD**2 + _AFFINE_SD**2 * points @ places.T
        gaps = cdist(points, places)
        for size, length in _BENDS:  # Matérn kernels, of smoothness 3/2.
            each_axis += size**2 * (1 + gaps / length * 3**0.5) * np.exp(-gaps / length * 3**0.5)
        covariance = each_axis[:, None] * directions.T
        for motion in (np.eye(2), np.array([[0, 1], [-1, 0]])):  # Scaling, and turning.
            seen = (places @ motion * directions).sum(axis=1)
            covariance += _SIMILARITY_SD**2 * (points @ motion)[..., None] * seen
        return np.asarray(covariance)


@attrs.frozen(eq=False, slots=False)
class OutlineBend:
    """`to_widths` maps the fixed world to the `process`'s, and `pose` on to the moving world."""

    process: GaussianProcess
    to_widths: Affine
    pose: Affine
    domain: Grid

    @cached_property
    def nodes(self) -> Grid:
        return self.domain.around(self.domain.corners, max(self.domain.extent) / _NODES)

    @cached_property
    def transform(self) -> Transform:
        nodes = self.nodes
        vectors = self.process(self.to_widths(nodes.points())) / self.to_widths.scale
        unfolded = numerics.unfold(vectors.reshape(*nodes.shape, 2) / nodes.pixel) * nodes.pixel
        return numerics.Field.from_vectors(nodes, unfolded).then(self.pose)

    def radii(self) -> Array:
        """Return the uncertainty on the `nodes`, in the fixed world."""
        return self.process.radius(self.to_widths(self.nodes.points())) / self.to_widths.scale


def fit_outline(
    fixed: Points, moving: Points, usable: Array, guides: tuple[Points, Points]
) -> GaussianProcess:
    """Fit points of the fixed outline to the dense, closed moving one, where it is `usable`."""
    tangents = np.roll(moving, -2, axis=0) - np.roll(moving, 2, axis=0)
    normals = tangents[:, ::-1] * (1, -1) / (np.hypot(*tangents.T)[:, None] + 1e-12)
    tree, moved, (starts, ends) = KDTree(moving), fixed, guides
    # Early rounds ask only for a rough fit, so that the pose settles before anything bends.
    for noise in _DRAWING_SD * np.maximum(np.geomspace(8, 0.5, _ROUNDS), 1):
        gaps, nearest = tree.query(moved)
        noises = np.where(usable[nearest], noise * np.hypot(1, gaps / (_OUTLIER * noise)), 1.0)
        across = ((moving[nearest] - fixed) * normals[nearest]).sum(axis=1)
        process = GaussianProcess(
            Equations(
                np.vstack([fixed, np.repeat(starts, 2, axis=0)]),
                np.vstack([normals[nearest], np.tile(np.eye(2), (len(starts), 1))]),
                np.append(across, ends - starts),
                np.append(noises, np.full(starts.size, _DRAWING_SD / 2)),
            )
        )
        moved = fixed + process(fixed)
    return process
