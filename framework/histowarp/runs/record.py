"""What a registration produced, as plain values that need no plugin and no image."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from histowarp import numerics
from histowarp.composition.steps import Figures, Step
from histowarp.inputs.record import ImageRecord
from histowarp.runs.pieces import Piece, frame_outline
from histowarp.values.arrays import Array
from histowarp.values.grid import Grid
from histowarp.values.landmarks import Landmarks
from histowarp.values.transform import Transform
from histowarp.values.verdict import Verdict
from histowarp.values.volume import Plane


@attrs.frozen(kw_only=True)
class Context:
    """Where a run belongs, for its report.

    It has its `pipeline`'s name, its `row` in a manifest, and the address of that one's `index`
    page. `reference` says what stands for a fixed image that is no file of the user's.
    """

    pipeline: str = ""
    row: str = ""
    index: str = ""
    reference: str = ""


@attrs.frozen(kw_only=True, eq=False)
class Location:
    """A fixed image that was cut from a `scan`: its `pixels`, and the `plane` that they lie on.

    The 4 x 4 `correction` maps the world that ITK gives the scan's file to the plane's, which is
    in true millimetres. A run of release 0.2.0 has none.

    If the scan was `masked`, `mask` is the organ's file, unless that was DICOM or an array. The
    search left some `doubts` about the plane, and puts it within `depth_error` mm of the true one.
    `cuts` is an RGB picture of where it lies in the scan.
    """

    plane: Plane
    pixels: Array = attrs.field(repr=False)
    scan: Path | None = None
    correction: Array | None = attrs.Factory(lambda: np.eye(4))
    mask: Path | None = None
    masked: bool = False
    doubts: tuple[str, ...] = ()
    depth_error: float | None = None
    nearest_slice: int | None = None
    cuts: Array | None = attrs.field(default=None, repr=False)


@attrs.frozen(kw_only=True, eq=False)
class Run:
    """`steps` begins with `start`: the two frames centred on each other.

    `hints` are the guides, masks and start that it was given, as `register` takes them in arrays.
    `finest_pixel` is the finest level that was matched, in the fixed world's units, and
    `unmatched` the share of the tissue that is not in place; either may be unknown. Only
    `locate` gives it a `location`.
    """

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
    context: Context = attrs.Factory(Context)
    hints: Mapping[str, Array] = attrs.Factory(dict)
    finest_pixel: float | None = None
    unmatched: float | None = None
    location: Location | None = None
    pieces: tuple[Piece, ...] = attrs.field()

    @pieces.default
    def _one_piece(self) -> tuple[Piece, ...]:
        fixed, moving = frame_outline(self.fixed.grid), frame_outline(self.moving.grid)
        return (
            Piece(
                verdict=self.verdict,
                reasons=self.reasons,
                share=1.0,
                fixed_outline=fixed,
                moving_outline=moving,
            ),
        )

    @property
    def transform(self) -> Transform:
        """From the fixed world to the moving world: µm where calibrated, else pixels."""
        return [step.transform for step in self.steps if step.transform][-1]

    @property
    def typical_uncertainty(self) -> float | None:
        """The median `uncertainty` of the tissue, in the fixed world's units, if it is known."""
        known = [(p.typical_uncertainty, p.share) for p in self.pieces if p.typical_uncertainty]
        if not known or self.verdict == Verdict.FAILED:
            return None
        radii, shares = np.transpose(known)
        return float(np.quantile(radii, 0.5, weights=shares + 1e-9, method="inverted_cdf"))

    @property
    def seconds(self) -> float:
        """The time that the stages took."""
        return sum(step.seconds for step in self.steps)

    @property
    def error_unit(self) -> str:
        """The unit of the headline error, which is measured in the fixed image."""
        return "mm" if self.fixed.grid.calibrated else "px"
