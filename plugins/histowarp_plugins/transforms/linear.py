"""Families of linear transforms. Parameters start with the shift in x and y."""

from typing import Literal

import numpy as np

from histowarp import numerics
from histowarp.plugin import (
    Affine,
    Array,
    Grid,
    ParametricModel,
    Points,
    component,
    option,
    rotation,
)


@component("rigid")
class Rigid(ParametricModel):
    """A rotation and a shift."""

    @property
    def size(self) -> int:
        return 3

    def build(self, parameters: Array) -> Affine:
        return Affine(np.column_stack([rotation(parameters[2]), parameters[:2]]))

    def fit(self, source: Points, target: Points, weights: Array, domain: Grid) -> Affine:
        return numerics.fit_similarity(source, target, weights, scale=1.0)


@component("similarity")
class Similarity(ParametricModel):
    """A rotation, a shift, and one scale or the paper's two: rotation times diag(Sx, Sy)."""

    scales: Literal[1, 2] = option(1, "One scale for both axes, or one each.")

    @property
    def size(self) -> int:
        return 3 + self.scales

    def build(self, parameters: Array) -> Affine:
        linear = rotation(parameters[2]) * np.exp(parameters[3:])
        return Affine(np.column_stack([linear, parameters[:2]]))

    def fit(self, source: Points, target: Points, weights: Array, domain: Grid) -> Affine:
        fitted = numerics.fit_similarity(source, target, weights)
        if self.scales == 1:
            return fitted
        means = [np.average(points, axis=0, weights=weights) for points in (source, target)]
        centred, wanted = source - means[0], target - means[1]
        turn = fitted.linear / fitted.scale
        scales = np.ones(2)
        for _ in range(30):  # The rotation and the scales each have a closed form, given the other.
            scales = (weights @ (centred * (wanted @ turn)) + 1e-12) / (
                weights @ centred**2 + 1e-12
            )
            turn = numerics.fit_similarity(centred * scales, wanted, weights, scale=1.0).linear
        return Affine.about(turn * scales, *means)


@component("affine")
class FullAffine(ParametricModel):
    """Any linear map and a shift."""

    @property
    def size(self) -> int:
        return 6

    def build(self, parameters: Array) -> Affine:
        return Affine(np.column_stack([np.eye(2) + parameters[2:].reshape(2, 2), parameters[:2]]))

    def fit(self, source: Points, target: Points, weights: Array, domain: Grid) -> Affine:
        return numerics.fit_affine(source, target, weights)
