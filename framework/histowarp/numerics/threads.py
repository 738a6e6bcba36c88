"""One budget of threads, shared out among nested parallel calls."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from histowarp.values.errors import InputError

T = TypeVar("T")
R = TypeVar("R")

_budget: ContextVar[int | None] = ContextVar("threads", default=None)


def thread_count() -> int:
    """The limit in force: `thread_limit`, else `HISTOWARP_THREADS`, else the usable cores."""
    if budget := _budget.get():
        return budget
    if setting := os.environ.get("HISTOWARP_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise InputError(f"HISTOWARP_THREADS must be a number from 1, not {setting!r}")
        return int(setting)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def thread_limit(count: int) -> Iterator[None]:
    """Use at most `count` threads for what is called inside."""
    token = _budget.set(max(count, 1))
    try:
        yield
    finally:
        _budget.reset(token)


def parallel_map(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Return the results in order. It pays only where `function` releases the GIL."""
    work, budget = list(items), thread_count()
    workers = min(budget, len(work))
    if workers <= 1:
        return [function(item) for item in work]
    pool = ThreadPoolExecutor(workers, initializer=_budget.set, initargs=(budget // workers,))
    try:
        return list(pool.map(function, work))
    finally:
        pool.shutdown(cancel_futures=True)


def parallel_ranges(function: Callable[[int, int], object], count: int, least: int = 1) -> None:
    """Call `function(start, stop)` on shares of `range(count)`, each at least `least` long."""
    shares = max(min(thread_count(), count // least), 1)
    parallel_map(lambda i: function(i * count // shares, (i + 1) * count // shares), range(shares))
