"""Runs a pipeline's stages, and holds every component to its contract."""

import math
import time
from collections.abc import Mapping, Sequence
from functools import partial

import attrs
import numpy as np

from histowarp.composition.pipeline import Pipeline
from histowarp.composition.steps import Step
from histowarp.interfaces.component import Component, blaming
from histowarp.interfaces.side import Side
from histowarp.interfaces.stages import Stage, check_transform
from histowarp.interfaces.state import State
from histowarp.values.errors import PluginError
from histowarp.values.grid import Grid
from histowarp.values.transform import Affine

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
        apply = partial(_applied, stage, may_split=stage.sees_all_pieces or not state.pieces)
        state = apply(state) if stage.sees_all_pieces else state.each_piece(apply)
    return state


def _applied(stage: Stage, state: State, *, may_split: bool) -> State:
    with blaming(stage):
        after = stage.apply(state)
    blamed = f"{stage.kind} {stage.name!r}"
    if not isinstance(after, State):
        raise PluginError(f"{blamed} returned {type(after).__name__}, not a State")
    if after.pieces and not may_split:
        raise PluginError(f"{blamed} split a piece again: a pipeline is split only once")
    for piece in after.pieces or [after]:
        finite(stage, piece.evidence)
        if piece.transform is not state.transform:
            check_transform(stage, piece.transform)
    return after.joined(after.pieces) if after.pieces else after


def run_stages(pipeline: Pipeline, state: State) -> tuple[list[State], list[Step]]:
    """Return the state at the start and after each stage, and a step for each of those."""
    state = attrs.evolve(state, matcher=pipeline.matcher)
    states, steps = [state], [Step("start", 0.0, state.transform)]
    for name, stage in pipeline.stages.items():
        began = time.perf_counter()
        state = advance([stage], state)
        moved = state.transform if state.transform is not states[-1].transform else None
        steps.append(Step(name, time.perf_counter() - began, moved))
        states.append(state)
    return states, steps


def finite(maker: Component, figures: Mapping[str, float]) -> dict[str, float]:
    with blaming(maker):
        plain = {str(name): float(value) for name, value in figures.items()}
    for name, value in plain.items():
        if not math.isfinite(value):
            raise PluginError(f"{maker.kind} {maker.name!r} returned {value} for {name!r}")
    return plain
