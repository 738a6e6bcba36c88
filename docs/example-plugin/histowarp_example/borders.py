from pathlib import Path

import numpy as np

import histowarp
from histowarp.plugin import Landmarks, Metric, State, component, option


@component("borders")
class BorderDistance(Metric):
    """How far the borders between labels lie from each other, in fixed pixels."""

    fixed: Path | None = option(None, "The fixed image's labels.", column="fixed_labels")
    moving: Path | None = option(None, "The moving image's labels.", column="moving_labels")

    def measure(self, state: State, landmarks: Landmarks | None) -> dict[str, float]:
        from scipy.ndimage import distance_transform_edt
        from skimage.segmentation import find_boundaries

        if self.fixed is None or self.moving is None:
            return {}  # This row has no labels.
        grid = state.grid
        fixed = histowarp.open_on(self.fixed, state.fixed.grid).on(grid, labels=True)
        moving = histowarp.open_on(self.moving, state.moving.grid)
        moving = moving.on(grid, state.transform, labels=True)
        first, second = (find_boundaries(labels).any(axis=2) for labels in (fixed, moving))
        if not (first.any() and second.any()):
            return {}
        gaps = np.append(
            distance_transform_edt(~first)[second], distance_transform_edt(~second)[first]
        )
        gaps *= grid.pixel / state.fixed.grid.pixel
        return {"mean_px": float(gaps.mean()), "p95_px": float(np.percentile(gaps, 95))}
