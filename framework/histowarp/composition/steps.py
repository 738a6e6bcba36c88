"""What is remembered of each stage that ran."""

import attrs

from histowarp.values.transform import Transform

Figures = dict[str, dict[str, float]]
"""Figures by metric, then by name."""


@attrs.frozen(eq=False)
class Step:
    """A stage's record. `transform` is the whole of it so far, or None if the stage left it."""

    name: str
    seconds: float
    transform: Transform | None = None
    metrics: Figures = attrs.Factory(dict)
