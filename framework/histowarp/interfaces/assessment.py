"""Components that say how good a registration is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar

import attrs

from histowarp.interfaces.component import Component
from histowarp.interfaces.judgement import Judgement
from histowarp.interfaces.stages import Stage
from histowarp.interfaces.state import State
from histowarp.values.landmarks import Landmarks


class Metric(Component, ABC):
    """Measures the final state, in which all pieces are joined and every point has a place.

    Its images, masks and grid are prepared alike for every pipeline; without `needs_images` that
    work may be skipped. With `each_stage`, it is also measured at the start and after every stage
    that moved. `compare` ranks a lower figure first, unless its name is in `best_when_high`.
    """

    kind: ClassVar[str] = "metric"
    needs_images: ClassVar[bool] = True
    each_stage: ClassVar[bool] = False
    best_when_high: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def measure(self, state: State, landmarks: Landmarks | None) -> dict[str, float]:
        """Return named figures, or none where the metric does not apply."""


class Judge(Component, ABC):
    """Gives the verdict, without landmarks."""

    kind: ClassVar[str] = "judge"

    @abstractmethod
    def assess(self, state: State) -> Judgement:
        """Judge the final alignment itself, whichever stages made it. It gets one piece."""


@attrs.frozen(eq=False)
class Trial:
    """One pair under one candidate: the state before the first tuned stage, and the stages left.

    `held` are the same stages under the last round's values, which an alternating search keeps.
    """

    start: State
    stages: Sequence[Stage]
    held: Sequence[Stage]
    landmarks: Landmarks | None
    run: Callable[[Sequence[Stage], State], State]


class Objective(Component, ABC):
    """What `tune` minimises. `unit` is that of its score, for people."""

    kind: ClassVar[str] = "objective"
    needs_landmarks: ClassVar[bool] = False
    unit: ClassVar[str] = "no unit"

    @property
    def alternation(self) -> tuple[int, float] | None:
        """For the paper's Fig. 2: the rounds, and the share of its range that a value may move."""
        return None

    @abstractmethod
    def score(self, trial: Trial) -> float:
        """Return a figure from zero up that is lower for a better candidate."""
