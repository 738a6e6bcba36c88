"""One budget of threads, shared out among nested parallel calls."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

from histowarp.values.errors import InputError

T = TypeVar("T")
R = TypeVar("R")

_MOST_HELPERS = 256
_budget: ContextVar[Callable[[], int] | None] = ContextVar("threads", default=None)


def thread_count() -> int:
    """The limit in force: `thread_limit`, else `HISTOWARP_THREADS`, else the usable cores."""
    if budget := _budget.get():
        return budget()
    if setting := os.environ.get("HISTOWARP_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise InputError(f"HISTOWARP_THREADS must be a number from 1, not {setting!r}")
        return int(setting)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_limit(count: int) -> AbstractContextManager[None]:
    """Use at most `count` threads for what is called inside."""
    return _budgeted(lambda: max(count, 1))


@contextmanager
def _budgeted(budget: Callable[[], int]) -> Iterator[None]:
    token = _budget.set(budget)
    try:
        yield
    finally:
        _budget.reset(token)


def parallel_map(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Return the results in order. It pays only where `function` releases the GIL.

    The caller works too, so a helper that is slow to wake costs nothing.
    """
    waiting, budget = deque(enumerate(items)), thread_count()
    workers = min(budget, len(waiting))
    if workers <= 1:
        return [function(item) for _, item in waiting]
    results: dict[int, R] = {}
    finished: list[None] = []

    def share() -> int:
        """A worker that finds nothing left to do leaves its threads to the others."""
        return budget // (workers - len(finished))

    def work() -> None:
        try:
            with _budgeted(share):
                for index, item in _draining(waiting):
                    results[index] = function(item)
        finally:
            waiting.clear()  # After an error, the others stop too.
            finished.append(None)

    helpers = [_helpers(os.getpid()).submit(work) for _ in range(workers - 1)]
    try:
        work()
    finally:
        started = wait([helper for helper in helpers if not helper.cancel()]).done
    for helper in started:
        helper.result()
    return [results[index] for index in range(len(results))]


def _draining(queue: deque[T]) -> Iterator[T]:
    with suppress(IndexError):
        while True:
            yield queue.popleft()


@cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """Threads are kept, since starting one takes longer than most tasks. A fork gets its own."""
    return ThreadPoolExecutor(_MOST_HELPERS, "histowarp")


def parallel_ranges(function: Callable[[int, int], object], count: int, least: int = 1) -> None:
    """Call `function(start, stop)` on shares of `range(count)`, each at least `least` long."""
    if count < 2 * least or (shares := min(thread_count(), count // least)) == 1:
        function(0, count)
        return
    parallel_map(lambda i: function(i * count // shares, (i + 1) * count // shares), range(shares))
