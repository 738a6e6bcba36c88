"""Stages: each maps one state to the next."""

from abc import ABC, abstractmethod
from typing import ClassVar

import attrs
import numpy as np

from histowarp import numerics
from histowarp.interfaces.component import Component, blaming, check_array
from histowarp.interfaces.state import State
from histowarp.values.arrays import Array
from histowarp.values.errors import PluginError
from histowarp.values.grid import Grid
from histowarp.values.image import Image
from histowarp.values.transform import Affine, Transform


class Stage(Component, ABC):
    """One step of a pipeline. After a split it runs on each piece, unless it `sees_all_pieces`."""

    kind: ClassVar[str] = "stage"
    sees_all_pieces: ClassVar[bool] = False

    @abstractmethod
    def apply(self, state: State) -> State:
        """Return the next state, or `state` itself if there is nothing to do."""


class Preprocessor(Stage):
    """Settles appearance, masks or the working grid, and leaves the transform alone."""

    kind = "preprocessor"


class Solver(Stage):
    """Improves the transform."""

    kind = "solver"


@attrs.frozen(eq=False)
class Flow:
    """Fixed pixel p shows what moving pixel p + `vectors`[p] shows.

    `vectors` is (rows, columns, 2), each (x, y) in pixels; `confidence` is (rows, columns), 0 to
    1. With a `step` they stand for every step-th pixel only, as `pixels[::step, ::step]` does.
    """

    vectors: Array
    confidence: Array | None = None
    step: int = 1

    def field(self, grid: Grid) -> "numerics.Field":
        """Return the flow between two images on `grid` as a transform in that grid's world."""
        # numpy is several times as slow along a last axis of two, so whole rows are multiplied.
        spacing = np.tile(grid.spacing, (self.vectors.shape[1], 1))
        return numerics.Field.from_vectors(grid.every(self.step), self.vectors * spacing)


class DenseSolver(Solver):
    """Finds the flow between two images on one grid. The core resamples and composes around it."""

    kind = "dense solver"

    @abstractmethod
    def solve(self, fixed: Image, moving: Image) -> Flow:
        """Implement this. The images are roughly aligned, and of equal polarity."""

    def energy(self, fixed: Image, moving: Image, flow: Flow) -> float:
        """Return what `solve` minimises, for any flow. Only the `energy` objective needs it."""
        raise PluginError(f"solver {self.name!r} states no energy")

    def flow(self, fixed: Image, moving: Image) -> Flow:
        """A solver that wraps another calls this. It returns `solve`'s flow, checked."""
        with blaming(self):
            flow = self.solve(fixed, moving)
        if not isinstance(flow, Flow):
            raise PluginError(f"solver {self.name!r} returned {type(flow).__name__}, not a Flow")
        shape = fixed.grid.every(flow.step).shape
        check_array(self, "vectors", flow.vectors, (*shape, 2))
        if flow.confidence is not None:
            check_array(self, "confidence", flow.confidence, shape)
        return flow

    def apply(self, state: State) -> State:
        """Add the flow between the state's two images to its transform. Leave this as it is."""
        flow = self.flow(*state.images())
        state = state.refined(flow.field(state.grid))
        if flow.confidence is None:
            return state
        confidence = numerics.Scan.of(flow.confidence.astype("f4"), state.grid.every(flow.step))
        return attrs.evolve(state, confidence=confidence)


def check_transform(maker: Component, transform: Transform) -> None:
    """Name the component whose transform a run could not store or invert."""
    blamed = f"{maker.kind} {maker.name!r} returned"
    for part in getattr(transform, "parts", [transform]):
        if not isinstance(part, Affine | numerics.Field):
            raise PluginError(
                f"{blamed} a transform of type {type(part).__name__}, which a run cannot store: "
                "use Affine, or sample it with numerics.Field.sample"
            )
        if isinstance(part, Affine) and part.scale == 0:
            raise PluginError(f"{blamed} an affine that flattens the image")
