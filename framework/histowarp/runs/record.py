"""What a registration produced, as plain values that need no plugin and no image."""

from collections.abc import Mapping
from typing import Any

import attrs

from histowarp import numerics
from histowarp.composition.steps import Figures, Step
from histowarp.inputs.record import ImageRecord
from histowarp.values.grid import Grid
from histowarp.values.landmarks import Landmarks
from histowarp.values.transform import Transform
from histowarp.values.verdict import Verdict


@attrs.frozen(kw_only=True, eq=False)
class Run:
    """`steps` begins with `start`: the two frames centred on each other."""

    fixed: ImageRecord
    moving: ImageRecord
    steps: tuple[Step, ...]
    grid: Grid
    verdict: Verdict
    reasons: tuple[str, ...]
    metrics: Figures
    evidence: Mapping[str, float]
    spec: Mapping[str, Any]
    versions: Mapping[str, str]
    landmarks: Landmarks | None = None
    confidence: "numerics.Scan | None" = None
    fingerprint: str = ""

    @property
    def transform(self) -> Transform:
        """From the fixed world to the moving world: µm where calibrated, else pixels."""
        return [step.transform for step in self.steps if step.transform][-1]

    @property
    def seconds(self) -> float:
        """The time that the stages took."""
        return sum(step.seconds for step in self.steps)

    @property
    def error_unit(self) -> str:
        """The unit of the headline error, which is measured in the fixed image."""
        return "mm" if self.fixed.grid.calibrated else "px"
