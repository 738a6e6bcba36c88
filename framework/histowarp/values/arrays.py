"""Names for the kinds of array that pass between layers."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from histowarp.values.errors import InputError

Array: TypeAlias = NDArray[Any]
"""A numpy array of any shape and type."""
Points: TypeAlias = NDArray[np.float64]
"""Shape (n, 2), each row (x, y)."""


def as_points(values: ArrayLike) -> Points:
    """Return `values` as a contiguous (n, 2) array of floats."""
    points = np.asarray(values, np.float64, order="C")
    if not points.flags.writeable:  # Kernels would be compiled again for it.
        points = points.copy()
    if points.size == 0:
        return np.empty((0, 2))
    if points.ndim != 2 or points.shape[1] != 2:
        raise InputError(f"points must have the shape (n, 2), not {points.shape}")
    return points


def for_kernel(array: Array, dtype: DTypeLike | None = None) -> Array:
    """Return it contiguous and writable, since a kernel is compiled again for any other layout."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.writeable else array.copy()


def frozen(array: Array) -> Array:
    """Return a view that cannot be written to."""
    view = array.view()
    view.flags.writeable = False
    return view


def box_of(points: Points) -> Points:
    """Return the top left and the bottom right corner of the points' bounding box."""
    x, y = points.T  # Far quicker than reducing along the first axis.
    return np.array([[x.min(), y.min()], [x.max(), y.max()]])


def placed(points: Points) -> Array:
    """Say for each point whether it has a place, which NaN does not."""
    return np.asarray(~np.isnan(points[:, 0] + points[:, 1]))
