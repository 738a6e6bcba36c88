"""An MRI or CT, and planes in it. Its world is in mm, towards the right, front and top (RAS)."""

from functools import cached_property
from typing import Literal, TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike

from histowarp.values.arrays import Array, as_points
from histowarp.values.transform import Affine

ViewerSide: TypeAlias = Literal["left", "right", "anterior", "posterior", "superior", "inferior"]
SIDES: dict[str, tuple[int, int, int]] = {
    "left": (-1, 0, 0),
    "right": (1, 0, 0),
    "anterior": (0, 1, 0),
    "posterior": (0, -1, 0),
    "superior": (0, 0, 1),
    "inferior": (0, 0, -1),
}
"""The direction of each of the patient's sides."""


@attrs.frozen(eq=False, slots=False)
class Volume:
    """`voxels` is [i, j, k], as stored. The 4 x 4 `affine` maps (i, j, k, 1) to the world.

    A voxel's value is `rescale[0]` times the stored one, plus `rescale[1]`.
    """

    voxels: Array = attrs.field(repr=False)
    affine: Array
    rescale: tuple[float, float] = (1.0, 0.0)

    @property
    def spacing(self) -> Array:
        """A voxel's three sides, in mm."""
        return np.asarray(np.linalg.norm(self.affine[:3, :3], axis=0))

    @property
    def corners(self) -> Array:
        """The world places (8, 3) of the outer corners."""
        return self.to_world(np.indices((2, 2, 2)).reshape(3, -1).T * self.voxels.shape - 0.5)

    @cached_property
    def inverse(self) -> Array:
        """Maps the world to (i, j, k, 1)."""
        return np.asarray(np.linalg.inv(self.affine))

    def to_world(self, indices: Array) -> Array:
        """Map (..., 3) voxel indices."""
        return np.asarray(
            np.einsum("...j,ij->...i", indices, self.affine[:3, :3]) + self.affine[:3, 3]
        )

    def to_voxels(self, places: Array) -> Array:
        """Map (..., 3) world places."""
        return np.asarray(
            np.einsum("...j,ij->...i", places, self.inverse[:3, :3]) + self.inverse[:3, 3]
        )


def _as_matrix(given: ArrayLike) -> Array:
    return np.array(given, float).reshape(3, 3)


@attrs.frozen(eq=False)
class Plane:
    """The 3 x 3 `matrix` maps an image's (x, y, 1) to a volume's world."""

    matrix: Array = attrs.field(converter=_as_matrix)

    def __call__(self, points: ArrayLike) -> Array:
        """Map (n, 2) points to (n, 3) millimetres."""
        return np.asarray(
            np.einsum("nj,ij->ni", as_points(points), self.matrix[:, :2]) + self.matrix[:, 2]
        )

    @property
    def normal(self) -> Array:
        """The unit vector along x × y."""
        normal = np.cross(self.matrix[:, 0], self.matrix[:, 1])
        return np.asarray(normal / np.linalg.norm(normal))

    def after(self, transform: Affine) -> "Plane":
        """Return the plane for the points that `transform` maps to this one's."""
        return Plane(self.matrix @ transform.matrix)

    def shifted(self, distance: float) -> "Plane":
        """Return the parallel plane so many mm along the normal."""
        return Plane(self.matrix + np.outer(distance * self.normal, (0, 0, 1)))

    def nearest(self, places: Array) -> Array:
        """Return the (..., 2) points that lie nearest to (..., 3) places."""
        back = np.linalg.pinv(self.matrix[:, :2])
        return np.asarray(np.einsum("...j,ij->...i", places - self.matrix[:, 2], back))
