"""The callback through which a long job reports its progress, and the logger."""

import logging
from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[str, int, int], None]
"""Called with a task's name, the steps done and all its steps, from any thread."""

log = logging.getLogger("histowarp")


def silent(task: str, done: int, total: int) -> None:
    pass
