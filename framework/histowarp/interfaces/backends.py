"""The parts that solvers hold as options: features, families of transforms and optimizers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from histowarp.interfaces.component import Component, blaming
from histowarp.interfaces.stages import check_array
from histowarp.values.arrays import Array, Points
from histowarp.values.errors import PluginError
from histowarp.values.grid import Grid
from histowarp.values.image import Image
from histowarp.values.transform import Affine, Transform


class FeatureExtractor(Component, ABC):
    """Describes each pixel by a vector, so that similar places are near in L1 distance."""

    kind: ClassVar[str] = "feature extractor"

    @property
    @abstractmethod
    def distance(self) -> float:
        """The typical L1 distance between unrelated places on tissue, for values from 0 to 1.

        Solvers scale their costs by it, so that their options mean the same for every extractor.
        """

    @property
    @abstractmethod
    def reach(self) -> int:
        """How many pixels away the image still shapes a descriptor."""

    @abstractmethod
    def extract(self, image: Image) -> Array:
        """Return (rows, columns, length): floats from 0 to 1, or uint8 from 0 to 255."""

    def describe(self, image: Image) -> Array:
        """Return `extract`'s descriptors, checked, as uint8, once per image. Solvers call this."""
        return image.derive(_describe, self)


def _describe(image: Image, extractor: FeatureExtractor) -> Array:
    with blaming(extractor):
        descriptors = extractor.extract(image)
    length = max(np.shape(descriptors)[2], 1) if np.ndim(descriptors) == 3 else 1
    check_array(extractor, "descriptors", descriptors, (*image.grid.shape, length))
    if descriptors.dtype != np.uint8:
        if descriptors.min() < -0.01 or descriptors.max() > 1.01:
            raise PluginError(
                f"feature extractor {extractor.name!r} returned values outside 0 to 1"
            )
        descriptors = np.rint(np.clip(descriptors, 0, 1) * 255).astype(np.uint8)
    return np.require(descriptors, requirements=["C", "W"])


class TransformModel(Component, ABC):
    """A family of transforms."""

    kind: ClassVar[str] = "transform"

    @abstractmethod
    def fit(self, source: Points, target: Points, weights: Array, domain: Grid) -> Transform:
        """Return the member that best takes `source` to `target`, valid over `domain`.

        It must be built from `Affine` and `numerics.Field`, which are what a run stores.
        """


class ParametricModel(TransformModel):
    """A family that an optimizer can search."""

    kind = "parametric transform"

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of parameters."""

    @abstractmethod
    def build(self, parameters: Array) -> Affine:
        """Zeros give the identity, and a step of s moves the unit circle by about s."""


class Optimizer(Component, ABC):
    kind: ClassVar[str] = "optimizer"

    @abstractmethod
    def minimize(
        self, function: Callable[[Array], float], start: Array, bounds: Array, budget: int
    ) -> Array:
        """Return the best point found in about `budget` calls. `bounds` is (n, 2): low, high."""

    def search(
        self, function: Callable[[Array], float], start: Array, bounds: Array, budget: int
    ) -> Array:
        """Return `minimize`'s point, checked. Solvers call this."""
        with blaming(self):
            best = self.minimize(function, start, bounds, budget)
        check_array(self, "a point", best, start.shape)
        return np.asarray(np.clip(best, bounds[:, 0], bounds[:, 1]))
