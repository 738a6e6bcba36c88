"""Transforms map points of the fixed image to points of the moving image, in world units."""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import TypeAlias, cast, overload

import attrs
import numpy as np
from numpy.typing import ArrayLike

from histowarp.values.arrays import Array, Points, as_points, frozen
from histowarp.values.errors import InputError


class Transform(ABC):
    """An immutable map of (n, 2) points."""

    @abstractmethod
    def __call__(self, points: ArrayLike) -> Points:
        """Map (n, 2) points, each (x, y)."""

    @abstractmethod
    def inverse(self) -> "Transform":
        """Return the map back."""

    @property
    def parts(self) -> tuple["Transform", ...]:
        """The links of a chain, in the order in which a point passes them."""
        return (self,)

    @property
    def detail(self) -> float:
        """The shortest distance between input points over which the map may bend."""
        return np.inf

    def then(self, following: "Transform") -> "Transform":
        """Return the transform that applies this one first and `following` to its result.

        `a.then(b)(points)` is `b(a(points))`. Neighbouring affines become one.
        """
        if self is IDENTITY:
            return following
        before, after = self.parts, following.parts
        if isinstance(before[-1], Affine) and isinstance(after[0], Affine):
            before, after = (*before[:-1], before[-1].then(after[0])), after[1:]
        parts = before + after
        return parts[0] if len(parts) == 1 else Chain(parts)


Coefficients: TypeAlias = tuple[float, float, float, float, float, float]


def _as_coefficients(values: ArrayLike) -> Coefficients:
    # A search makes thousands of affines, so their arithmetic is on plain floats, not on arrays.
    if not (isinstance(values, tuple) and len(values) == 6):
        given = np.asarray(values, np.float64)
        values = tuple(given[:2].ravel().tolist()) if given.shape in ((2, 3), (3, 3)) else ()
    coefficients = cast(Coefficients, values)
    if not (coefficients and math.isfinite(sum(coefficients))):
        raise InputError("an affine matrix must be 2 x 3 or 3 x 3 and hold no NaN or infinity")
    return coefficients


@attrs.frozen(eq=False)
class Affine(Transform):
    """`matrix @ (x, y, 1)`, from a 2 x 3 or a 3 x 3 matrix."""

    _matrix: Coefficients = attrs.field(converter=_as_coefficients)

    @property
    def coefficients(self) -> Coefficients:
        """The matrix's first two rows, as six floats."""
        return self._matrix

    @cached_property
    def matrix(self) -> Array:
        """It is 3 x 3, and cannot be written to."""
        return frozen(np.array((*self.coefficients, 0.0, 0.0, 1.0)).reshape(3, 3))

    @classmethod
    def about(cls, linear: ArrayLike, source: ArrayLike, target: ArrayLike) -> "Affine":
        """Return the map with this 2 x 2 `linear` part that takes `source` to `target`."""
        square = np.asarray(linear, np.float64)
        (a, b), (c, d) = square.tolist()
        x, y = (np.asarray(target) - square @ np.asarray(source)).tolist()
        return cls((a, b, x, c, d, y))

    @property
    def linear(self) -> Array:
        """The matrix's 2 x 2 part."""
        return self.matrix[:2, :2]

    @property
    def scale(self) -> float:
        """The square root of the factor by which areas grow."""
        return math.sqrt(abs(self._determinant))

    @property
    def elongation(self) -> float:
        """The long axis over the short one, of the ellipse that a circle becomes."""
        a, b, _, c, d, _ = self.coefficients
        turning, mirroring = math.hypot(a + d, c - b), math.hypot(a - d, c + b)
        return (turning + mirroring) / max(abs(turning - mirroring), 1e-300)

    @property
    def mirrored(self) -> bool:
        """Whether it turns left into right."""
        return self._determinant < 0

    @property
    def _determinant(self) -> float:
        a, b, _, c, d, _ = self.coefficients
        return a * d - b * c

    def __call__(self, points: ArrayLike) -> Points:
        # As complex numbers, because a matrix product would wake BLAS's own threads.
        a, b, x, c, d, y = self.coefficients
        given = as_points(points).view(np.complex128)
        mapped = given.real * complex(a, c)
        mapped += given.imag * complex(b, d)
        mapped += complex(x, y)
        return np.asarray(mapped.view(np.float64))

    @overload
    def then(self, following: "Affine") -> "Affine": ...
    @overload
    def then(self, following: Transform) -> Transform: ...
    def then(self, following: Transform) -> Transform:
        if following is IDENTITY:
            return self
        if self is IDENTITY or not isinstance(following, Affine):
            return Transform.then(self, following)
        (a, b, x, c, d, y), (e, f, u, g, h, v) = self.coefficients, following.coefficients
        first = e * a + f * c, e * b + f * d, e * x + f * y + u
        return Affine((*first, g * a + h * c, g * b + h * d, g * x + h * y + v))

    def inverse(self) -> "Affine":
        a, b, x, c, d, y = self.coefficients
        if (area := a * d - b * c) == 0:
            raise np.linalg.LinAlgError("an affine that flattens the plane has no inverse")
        adjugate = d, -b, b * y - d * x, -c, a, c * x - a * y
        return Affine(tuple(value / area for value in adjugate))


@attrs.frozen(eq=False)
class Chain(Transform):
    """Transforms applied one after another. Build one with `Transform.then`."""

    links: tuple[Transform, ...]

    @property
    def parts(self) -> tuple[Transform, ...]:
        return self.links

    @property
    def detail(self) -> float:
        finest, scale = np.inf, 1.0
        for link in self.links:
            finest = min(finest, link.detail / scale)
            scale *= link.scale if isinstance(link, Affine) else 1.0
        return finest

    def __call__(self, points: ArrayLike) -> Points:
        mapped = as_points(points)
        for link in self.links:
            mapped = link(mapped)
        return mapped

    def inverse(self) -> "Chain":
        return Chain(tuple(link.inverse() for link in reversed(self.links)))


IDENTITY = Affine(np.eye(3))
"""The map that moves nothing."""


def rotation(angle: float) -> Array:
    """Return the 2 x 2 matrix that turns the x axis by `angle` radians towards the y axis."""
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
