"""Target registration error, from landmarks."""

import numpy as np

from histowarp.plugin import Array, Grid, Landmarks, Metric, State, component


@component("tre")
class TargetRegistrationError(Metric):
    """Distances between paired landmarks, in both images' pixels, and in mm where that is known.

    `rtre` is the median over the image's diagonal. A `group` column adds each group's mean.
    """

    needs_images = False
    each_stage = True

    def measure(self, state: State, landmarks: Landmarks | None) -> dict[str, float]:
        if landmarks is None:
            return {}
        in_fixed = landmarks.misses(state.transform)
        in_moving = landmarks.misses(state.transform, "moving")
        return {
            **_figures("fixed", in_fixed, state.fixed.grid, landmarks.groups),
            **_figures("moving", in_moving, state.moving.grid, landmarks.groups),
        }


def _figures(frame: str, misses: Array, grid: Grid, groups: tuple[str, ...]) -> dict[str, float]:
    distances = {"px": np.hypot(*(misses / grid.spacing).T)}
    if grid.calibrated:
        distances["mm"] = np.hypot(*misses.T) / 1000
    figures = {f"{frame}_rtre": np.median(distances["px"]) / np.hypot(*grid.shape)}
    for unit, values in distances.items():
        figures |= {
            f"{frame}_mean_{unit}": values.mean(),
            f"{frame}_std_{unit}": values.std(ddof=1) if len(values) > 1 else 0.0,
            f"{frame}_median_{unit}": np.median(values),
            f"{frame}_max_{unit}": values.max(),
        }
        for group in sorted(set(groups) - {""}):
            figures[f"{frame}_mean_{unit}:{group}"] = values[np.array(groups) == group].mean()
    return {name: float(value) for name, value in figures.items()}
