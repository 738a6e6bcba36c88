"""The parts that say where the specimen is, and how well two places match."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from histowarp.interfaces.component import Component, blaming, check_array
from histowarp.values.arrays import Array, for_kernel
from histowarp.values.errors import PluginError
from histowarp.values.image import Image


class Segmenter(Component, ABC):
    """Finds the specimen in one image. `--set tissue.segmenter=NAME` chooses it."""

    kind: ClassVar[str] = "segmenter"

    @abstractmethod
    def segment(self, image: Image) -> Sequence[Array]:
        """Implement this. Return (rows, columns) booleans for the specimen, in a list.

        Where one image cannot tell, list several candidates, the likeliest first. The match with
        the other image then decides. An empty list means that tissue fills the frame.
        """

    def candidates(self, image: Image) -> list[Array]:
        """Stages call this. It returns `segment`'s masks, checked, without the empty ones."""
        with blaming(self):
            masks = self.segment(image)
        if not isinstance(masks, Sequence):
            raise PluginError(f"segmenter {self.name!r} must return a list of masks")
        for mask in masks:
            check_array(self, "a mask", mask, image.grid.shape)
        return [inside for mask in masks if (inside := (mask > 0) & image.valid).any()]


class Matcher(Component, ABC):
    """Describes each pixel by a vector, so that two places match as far as their vectors correlate.

    A pipeline has one. The pose, the pieces, the fits, the judge and `locate` all use it.
    """

    kind: ClassVar[str] = "matcher"

    @abstractmethod
    def extract(self, image: Image) -> Array:
        """Implement this. Return floats as (length, rows, columns).

        A vector is zero where there is nothing to match or the image is not valid, and is about 1
        long on clear structure. Vectors of unrelated places should average to zero. The two
        images may be of opposite polarity.
        """

    def describe(self, image: Image) -> Array:
        """Solvers call this. It returns `extract`'s result, checked, and keeps it for the image."""
        return image.derive(_describe, self)


def _describe(image: Image, matcher: Matcher) -> Array:
    with blaming(matcher):
        vectors = matcher.extract(image)
    length = max(len(vectors), 1) if np.ndim(vectors) == 3 else 1
    check_array(matcher, "vectors", vectors, (length, *image.grid.shape))
    return for_kernel(vectors, np.float32)
