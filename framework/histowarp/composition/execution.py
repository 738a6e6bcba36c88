"""Runs a pipeline's stages, and holds every component to its contract."""

import math
import time
from collections.abc import Callable, Mapping, Sequence

import attrs
import numpy as np

from histowarp import numerics
from histowarp.composition.pipeline import Pipeline
from histowarp.composition.steps import Figures, Step
from histowarp.interfaces.assessment import Metric
from histowarp.interfaces.component import Component, blaming
from histowarp.interfaces.stages import Stage, check_transform
from histowarp.interfaces.state import Side, State
from histowarp.values.errors import PluginError
from histowarp.values.grid import Grid
from histowarp.values.landmarks import Landmarks
from histowarp.values.transform import Affine
from histowarp.values.verdict import Judgement, Verdict

_FIRST_WORKING_SIZE = 1024


def starting_pose(fixed: Grid, moving: Grid) -> Affine:
    """Centre the frames on each other. If only one is calibrated, equal extents set the scale."""
    scale = 1.0 if fixed.unit == moving.unit else max(moving.extent) / max(fixed.extent)
    return Affine.about(scale * np.eye(2), fixed.centre, moving.centre)


def first_state(fixed: Side, moving: Side) -> State:
    return State(
        attrs.evolve(fixed, frame="fixed"),
        attrs.evolve(moving, frame="moving"),
        starting_pose(fixed.grid, moving.grid),
        fixed.grid.fitted(_FIRST_WORKING_SIZE),
    )


def advance(stages: Sequence[Stage], state: State) -> State:
    for stage in stages:
        with blaming(stage):
            state = stage.apply(state)
        _check(stage, state)
    return state


def run_stages(
    pipeline: Pipeline, state: State, landmarks: Landmarks | None
) -> tuple[State, list[Step]]:
    tracked = [metric for metric in pipeline.metrics if metric.each_stage]
    steps = [Step("start", 0.0, state.transform, measure(tracked, state, landmarks))]
    for name, stage in pipeline.stages.items():
        began = time.perf_counter()
        before = state.transform
        state = advance([stage], state)
        step = Step(name, time.perf_counter() - began)
        if state.transform is not before:
            figures = measure(tracked, state, landmarks)
            step = attrs.evolve(step, transform=state.transform, metrics=figures)
        steps.append(step)
    return state, steps


def assess(
    pipeline: Pipeline, state: State, landmarks: Landmarks | None
) -> tuple[Judgement, Figures]:
    """Judge and measure the final state, side by side."""
    tasks: tuple[Callable[[], object], ...] = (
        lambda: _judge(pipeline, state),
        lambda: measure(pipeline.metrics, state, landmarks),
    )
    judgement, figures = numerics.parallel_map(lambda task: task(), tasks)
    assert isinstance(judgement, Judgement) and isinstance(figures, dict)
    return judgement, figures


def measure(metrics: Sequence[Metric], state: State, landmarks: Landmarks | None) -> Figures:
    figures = {}
    for metric in metrics:
        with blaming(metric):
            found = metric.measure(state, landmarks)
        if checked := _finite(metric, found):
            figures[metric.name] = checked
    return figures


def _judge(pipeline: Pipeline, state: State) -> Judgement:
    if pipeline.judge is None:
        return Judgement(Verdict.DOUBTFUL, ("the pipeline has no judge, so nothing was checked",))
    with blaming(pipeline.judge):
        judgement = pipeline.judge.assess(state)
    if not isinstance(judgement, Judgement):
        raise PluginError(f"judge {pipeline.judge.name!r} returned {judgement!r}, not a Judgement")
    judgement = attrs.evolve(judgement, figures=_finite(pipeline.judge, judgement.figures))
    return judgement.doubted([doubt.reason for doubt in state.doubts])


def _finite(maker: Component, figures: Mapping[str, float]) -> dict[str, float]:
    with blaming(maker):
        plain = {str(name): float(value) for name, value in figures.items()}
    for name, value in plain.items():
        if not math.isfinite(value):
            raise PluginError(f"{maker.kind} {maker.name!r} returned {value} for {name!r}")
    return plain


def _check(stage: Stage, state: State) -> None:
    blamed = f"{stage.kind} {stage.name!r} returned"
    if not isinstance(state, State):
        raise PluginError(f"{blamed} {type(state).__name__}, not a State")
    _finite(stage, state.evidence)
    check_transform(stage, state.transform)
