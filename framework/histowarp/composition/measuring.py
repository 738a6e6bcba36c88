"""Runs the metrics on images, masks and a grid that do not depend on the pipeline.

Otherwise one transform would score differently by the preprocessing that led to it.
"""

from collections.abc import Sequence

import attrs

from histowarp import numerics
from histowarp.composition.composer import create
from histowarp.composition.execution import advance, finite
from histowarp.composition.pipeline import Pipeline
from histowarp.composition.steps import Figures, Step
from histowarp.interfaces.assessment import Metric
from histowarp.interfaces.component import blaming
from histowarp.interfaces.stages import Stage
from histowarp.interfaces.state import State
from histowarp.values.landmarks import Landmarks

_SIDE = 1024
_MARGIN = 0.05
"""The grid reaches past the fixed image's tissue by this share of its length."""


def measure_run(
    pipeline: Pipeline, states: Sequence[State], steps: Sequence[Step], landmarks: Landmarks | None
) -> tuple[list[Step], Figures]:
    """Return the steps with their figures, and the final figures. `states` has each step's."""
    prepared = _prepared(pipeline, states)
    tracked = [metric for metric in pipeline.metrics if metric.each_stage]

    def figures(metrics: Sequence[Metric], state: State) -> Figures:
        seen = attrs.evolve(state, fixed=prepared.fixed, moving=prepared.moving, grid=prepared.grid)
        return measure(metrics, seen, landmarks)

    measured = [
        attrs.evolve(step, metrics=figures(tracked, state)) if step.transform else step
        for step, state in zip(steps, states, strict=True)
    ]
    return measured, figures(pipeline.metrics, states[-1])


def measure(metrics: Sequence[Metric], state: State, landmarks: Landmarks | None) -> Figures:
    figures = {}
    for metric in metrics:
        with blaming(metric):
            found = metric.measure(state, landmarks)
        if checked := finite(metric, found):
            figures[metric.name] = checked
    return figures


def _prepared(pipeline: Pipeline, states: Sequence[State]) -> State:
    if not any(metric.needs_images for metric in pipeline.metrics):
        return states[0]
    registry = pipeline.registry
    unaligned, aligned = (
        [create(Stage, use, registry) for use in registry.defaults("measuring")[when]]
        for when in ("unaligned", "aligned")
    )
    # Most pipelines begin with the same stages, whose work need not be done again.
    own = [*pipeline.stages.values()][: len(states) - 1]
    shared = max(count for count in range(len(unaligned) + 1) if own[:count] == unaligned[:count])
    prepared = advance(unaligned[shared:], states[shared])
    frame, tissue = prepared.fixed.grid, prepared.fixed.tissue_points
    length = (tissue.max(axis=0) - tissue.min(axis=0)).max() / frame.pixel
    grid = frame.crop(frame.window(tissue, round(_MARGIN * length) + 2)).fitted(_SIDE)
    transform = numerics.main_branch(states[-1].transform)
    return advance(aligned, attrs.evolve(prepared, grid=grid, transform=transform))
