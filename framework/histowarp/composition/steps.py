"""What is remembered of each stage that ran."""

from collections.abc import Sequence

import attrs

from histowarp.values.transform import Transform

Figures = dict[str, dict[str, float]]
"""Figures by metric, then by name."""


@attrs.frozen(eq=False)
class Step:
    """A stage's record. `transform` is the whole one so far, or None if it did not change."""

    name: str
    seconds: float
    transform: Transform | None = None
    metrics: Figures = attrs.Factory(dict)


def with_last_transform(steps: Sequence[Step], transform: Transform) -> list[Step]:
    last = max(number for number, step in enumerate(steps) if step.transform)
    return [*steps[:last], attrs.evolve(steps[last], transform=transform), *steps[last + 1 :]]
