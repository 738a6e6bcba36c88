"""The parts that solvers hold as options: features, families of transforms and optimizers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np

from histowarp.interfaces.component import Component, blaming, check_array
from histowarp.interfaces.stages import check_transform
from histowarp.values.arrays import Array, Points
from histowarp.values.errors import PluginError
from histowarp.values.grid import Grid
from histowarp.values.image import Image
from histowarp.values.transform import Transform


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

    @property
    def stride(self) -> int:
        """Pixels from one descriptor to the next, as in a network that gives one for each patch."""
        return 1

    @abstractmethod
    def extract(self, image: Image) -> Array:
        """Implement this. Return (rows, columns, length): floats from 0 to 1, or uint8.

        With a `stride` of s, descriptor [i, j] stands for the s x s pixels from [i * s, j * s].
        The incomplete cells at the right and the bottom may be left out.
        """

    def fit_pair(self, fixed: Image, moving: Image) -> Callable[[Image], Array]:
        """Override this to learn from both images at once, as a PCA must.

        Return the function that then takes the place of `extract` for these two images.
        """
        return self.extract

    def for_pair(self, fixed: Image, moving: Image) -> "FeatureExtractor":
        """Solvers call this first. It returns the extractor that has been fitted to the images."""
        if type(self).fit_pair is FeatureExtractor.fit_pair:
            return self
        if (fixed.frame, moving.frame) == ("moving", "fixed"):  # One fit serves both directions.
            fixed, moving = moving, fixed
        return fixed.derive(_Fitted, moving, self)

    def describe(self, image: Image) -> Array:
        """Solvers call this. It returns `extract`'s result, checked, as uint8 for every pixel."""
        return image.derive(_describe, self)


class _Fitted(FeatureExtractor):
    def __init__(self, fixed: Image, moving: Image, extractor: FeatureExtractor) -> None:
        with blaming(extractor):
            self._extract = extractor.fit_pair(fixed, moving)
        self._extractor, self.name = extractor, extractor.name  # type: ignore[misc]

    @property
    def distance(self) -> float:
        return self._extractor.distance

    @property
    def reach(self) -> int:
        return self._extractor.reach

    @property
    def stride(self) -> int:
        return self._extractor.stride

    def extract(self, image: Image) -> Array:
        return self._extract(image)


def _describe(image: Image, extractor: FeatureExtractor) -> Array:
    with blaming(extractor):
        descriptors = extractor.extract(image)
    found, shape = np.shape(descriptors), image.grid.shape
    stride = 1 if found[:2] == shape else extractor.stride
    cells = [-(-side // stride) for side in shape]
    if len(found) == 3 and all(
        0 < n == side // stride for n, side in zip(found, shape, strict=False)
    ):
        cells = list(found[:2])
    length = max(found[2], 1) if len(found) == 3 else 1
    check_array(extractor, "descriptors", descriptors, (*cells, length))
    if descriptors.dtype != np.uint8:
        if descriptors.min() < -0.01 or descriptors.max() > 1.01:
            raise PluginError(
                f"feature extractor {extractor.name!r} returned values outside 0 to 1: "
                f"from {descriptors.min():.3g} to {descriptors.max():.3g}"
            )
        descriptors = np.rint(np.clip(descriptors, 0, 1) * 255).astype(np.uint8)
    for axis in (1, 0) if stride > 1 else ():
        descriptors = _enlarged(descriptors, axis, shape[axis], stride)
    return np.require(descriptors, requirements=["C", "W"])


def _enlarged(descriptors: Array, axis: int, count: int, stride: int) -> Array:
    """Interpolate uint8 cells linearly along one axis, to `count` pixels."""
    cells = np.moveaxis(descriptors, axis, 0)
    places = np.clip((np.arange(count) + 0.5) / stride - 0.5, 0, len(cells) - 1)
    lines = np.empty((count, *cells.shape[1:]), np.uint8)
    for line, place in zip(lines, places.tolist(), strict=True):
        before, after, share = cells[int(place)], cells[math.ceil(place)], np.float32(place % 1)
        line[...] = before * (1 - share) + after * share + np.float32(0.5)
    return np.moveaxis(lines, 0, axis)


class TransformModel(Component, ABC):
    """A family of transforms."""

    kind: ClassVar[str] = "transform"

    @abstractmethod
    def fit(self, source: Points, target: Points, weights: Array, domain: Grid) -> Transform:
        """Implement this. Return the member that best takes `source` to `target`.

        Both are (n, 2) in the world of `domain`, over which the result must be valid, and `weights`
        is (n,). Keep these four names, since solvers pass arguments by name. Build the result from
        `Affine` and `numerics.Field`, which are what a run stores.
        """

    def checked_fit(
        self, source: Points, target: Points, weights: Array, domain: Grid
    ) -> Transform:
        """Solvers call this. It returns `fit`'s transform, checked."""
        with blaming(self):
            transform = self.fit(source, target, weights, domain=domain)
        check_transform(self, transform)
        return transform


class ParametricModel(TransformModel):
    """A family, linear or deformable, that an optimizer can search."""

    kind = "parametric transform"

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of parameters."""

    @property
    def parameter_groups(self) -> Sequence[Sequence[int]]:
        """The numbers of the parameters that are searched together, one group after another.

        Most optimizers are lost among dozens, so a deformable family names small groups.
        """
        return [range(self.size)]

    @abstractmethod
    def build(self, parameters: Array) -> Transform:
        """Return the member for (size,) parameters, as a map of the square from -1 to 1.

        Zeros give the identity, and a step of s moves the unit circle by about s.
        """


class Optimizer(Component, ABC):
    """Minimises a function of a few numbers, for `feature-fit` and `tune`."""

    kind: ClassVar[str] = "optimizer"

    @abstractmethod
    def minimize(
        self, function: Callable[[Array], float], start: Array, bounds: Array, budget: int
    ) -> Array:
        """Implement this. Return the best point (n,) found in about `budget` calls.

        `bounds` is (n, 2): each parameter's lowest and highest value.
        """

    def search(
        self, function: Callable[[Array], float], start: Array, bounds: Array, budget: int
    ) -> Array:
        """Solvers call this. It returns `minimize`'s point, checked."""
        with blaming(self):
            best = self.minimize(function, start, bounds, budget)
        check_array(self, "a point", best, start.shape)
        return np.asarray(np.clip(best, bounds[:, 0], bounds[:, 1]))
