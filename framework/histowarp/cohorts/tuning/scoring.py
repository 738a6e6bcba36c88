"""Scores candidates on every pair, running the stages before the tuned ones only once."""

import math
import pickle
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from histowarp.cohorts.manifest import Row
from histowarp.cohorts.row_files import filled, filled_pipeline
from histowarp.cohorts.tuning.space import Candidate
from histowarp.cohorts.workers import Failure, Workers
from histowarp.composition.execution import advance
from histowarp.composition.pipeline import Pipeline, compose
from histowarp.inputs.pair import open_pair
from histowarp.interfaces.assessment import Objective, Trial
from histowarp.interfaces.component import blaming
from histowarp.interfaces.stages import Stage
from histowarp.reports.layers import deformed_lines
from histowarp.values.arrays import Array
from histowarp.values.errors import HistowarpError, InputError
from histowarp.values.progress import log

_PENALTY = 2.0
"""A failure scores this many times the pair's worst, or for a pair that never ran, anyone's."""


@attrs.define
class Scorer:
    """Each pair's state before stage number `first` waits in `scratch`, so memory stays flat."""

    pipeline: Pipeline
    objective: Objective
    first: int
    rows: Sequence[Row]
    scratch: Path
    workers: Workers
    _ready: list[int] = attrs.Factory(list)
    _penalties: Array | None = None

    def prepare(self) -> None:
        work = [(row, self._file(index)) for index, row in enumerate(self.rows)]
        results = self.workers.map("Preparing", partial(_prepare, self.pipeline, self.first), work)
        self._ready = [index for index, result in enumerate(results) if result is None]
        for row, result in zip(self.rows, results, strict=True):
            if isinstance(result, Failure):
                if not self._ready:
                    raise InputError(f"no pair could run; for {row.name}, {result.cause}")
                log.warning(f"{row.name} is penalised: {result.cause}")

    def table(self, task: str, candidates: Sequence[Candidate], held: Candidate) -> Array:
        """Return the scores as [pair, candidate], with NaN for a failure.

        The first table sets the penalties.
        """
        score = partial(
            _score, self.objective, [*map(self._stages, candidates)], self._stages(held)
        )
        results = self.workers.map(task, score, [self._file(index) for index in self._ready])
        table = np.full((len(self.rows), len(candidates)), np.nan)
        cause = ""
        for index, result in zip(self._ready, results, strict=True):
            for column, value in enumerate([result] if isinstance(result, Failure) else result):
                if isinstance(value, Failure):
                    cause = value.cause
                else:
                    table[index, column] = value
        if self._penalties is None:
            if np.isnan(table).all():
                raise InputError(f"no candidate could be scored on any pair: {cause}")
            worst = np.fmax.reduce(table, axis=1)
            self._penalties = _PENALTY * np.nan_to_num(worst, nan=np.nanmax(worst))
        return table

    def penalised(self, table: Array) -> Array:
        """Fill in a table's failures. That steers the search, and is never shown as a score."""
        assert self._penalties is not None
        return np.where(np.isnan(table), self._penalties[:, None], table)

    def grids(self, candidates: Sequence[Candidate]) -> list[list[Array]]:
        """Return the first pair's deformed grid under each candidate."""
        draw = partial(_grid, self._file(self._ready[0]))
        results = self.workers.map("", draw, [*map(self._stages, candidates)])
        return [[] if isinstance(lines, Failure) else lines for lines in results]

    def _stages(self, candidate: Candidate) -> list[Stage]:
        return list(compose(self.pipeline, candidate).stages.values())[self.first :]

    def _file(self, index: int) -> Path:
        return self.scratch / str(index)


def _prepare(pipeline: Pipeline, first: int, work: tuple[Row, Path]) -> None:
    import cloudpickle

    pipeline = filled_pipeline(pipeline, work[0].column_files)
    opened = open_pair(work[0].pair, pipeline.registry)
    state = attrs.evolve(opened.state, matcher=pipeline.matcher)
    state = advance(list(pipeline.stages.values())[:first], state)
    work[1].write_bytes(cloudpickle.dumps((state, opened.landmarks, work[0].column_files)))


def _restored(file: Path) -> Any:
    return pickle.loads(file.read_bytes())


def _score(
    objective: Objective, candidates: list[list[Stage]], held: list[Stage], file: Path
) -> list[float | Failure]:
    state, landmarks, files = _restored(file)
    objective, held = filled(objective, files), [filled(stage, files) for stage in held]

    def attempt(stages: list[Stage]) -> float | Failure:
        try:
            with blaming(objective):
                score = float(objective.score(Trial(state, stages, held, landmarks, advance)))
        except HistowarpError as error:
            return Failure(str(error))
        return score if math.isfinite(score) else Failure(f"{objective.name!r} returned {score}")

    return [attempt([filled(stage, files) for stage in stages]) for stages in candidates]


def _grid(file: Path, stages: list[Stage]) -> list[Array]:
    start, _, files = _restored(file)
    state = advance([filled(stage, files) for stage in stages], start)
    return deformed_lines(state.transform, state.grid)
