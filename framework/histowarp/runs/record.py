"""What a registration produced, as plain values that need no plugin and no image."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from histowarp import numerics
from histowarp.values.grid import Grid
from histowarp.values.landmarks import Landmarks
from histowarp.values.transform import Transform
from histowarp.values.verdict import Verdict

Figures = dict[str, dict[str, float]]
"""Figures by metric, then by name."""


@attrs.frozen(kw_only=True)
class Input:
    """One side of a run. An array has no `path`, and neither has a volume's frame.

    `tissue` is the box (left, top, right, bottom) of the tissue, in world units. `marks` are the
    paths of its landmarks, guides and masks.
    """

    grid: Grid
    path: Path | None = None
    digest: str = ""
    marks: tuple[str, ...] = ()
    pixel_size_source: str = ""
    channel: str | None = None
    scene: int | None = None
    plane: int | None = None
    viewer_origin: tuple[float, float] = (0.0, 0.0)
    tissue: tuple[float, ...] | None = None


@attrs.frozen(eq=False)
class Step:
    """A stage's record. `transform` is the whole of it so far, or None if the stage left it."""

    name: str
    seconds: float
    transform: Transform | None = None
    metrics: Figures = attrs.Factory(dict)


@attrs.frozen(kw_only=True, eq=False)
class Run:
    """`steps` begins with `start`: the two frames centred on each other."""

    fixed: Input
    moving: Input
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
        return sum(step.seconds for step in self.steps)

    @property
    def error_unit(self) -> str:
        """The unit of the headline error, which is measured in the fixed image."""
        return "mm" if self.fixed.grid.calibrated else "px"
