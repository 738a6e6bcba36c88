"""Runs tasks in local worker processes or on Dask, and survives their deaths."""

import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any, Protocol, TypeVar

import attrs

from histowarp import numerics
from histowarp.values.errors import HistowarpError, InputError, missing_extra
from histowarp.values.process import claim_process
from histowarp.values.progress import Progress, log

T = TypeVar("T")
R = TypeVar("R")

_THREAD_SETTINGS = "HISTOWARP_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"
_HEAP_SETTINGS = {"MALLOC_TRIM_THRESHOLD_": str(2**28), "MALLOC_MMAP_THRESHOLD_": str(2**26)}
"""glibc keeps one pair's memory for the next, which spares a tenth of the time in page faults."""
_CONNECT_SECONDS = 30


@attrs.frozen
class Failure:
    cause: str


class _Pool(Protocol):
    def __call__(
        self, function: Callable[[T], R], items: Sequence[T]
    ) -> Iterator[tuple[int, R | Failure]]: ...


@attrs.frozen
class Workers:
    pool: _Pool
    progress: Progress

    def map(self, task: str, function: Callable[[T], R], items: Sequence[T]) -> list[R | Failure]:
        """Return each item's result, or why it has none. An empty `task` shows no progress."""
        results: dict[int, R | Failure] = {}
        if task and items:
            self.progress(task, 0, len(items))
        for index, result in self.pool(partial(_attempt, function), items):
            results[index] = result
            if task:
                self.progress(task, len(results), len(items))
        return [results[index] for index in range(len(items))]


@contextmanager
def start_workers(
    jobs: int | None, scheduler: str | None, tasks: int, progress: Progress
) -> Iterator[Workers]:
    """The cores are shared out among `jobs` processes: by default, one for each core or task."""
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs must be 1 or more, not {jobs}")
    if scheduler is not None:
        if jobs is not None:
            raise InputError("--jobs is for local workers; with --scheduler, Dask's are used")
        with _connect(scheduler) as client:
            if not client.nthreads():
                log.info(f"Waiting for a worker to join {scheduler}")
            yield Workers(partial(_on_dask, client), progress)
        return
    cores = numerics.thread_count()
    count = max(min(jobs or cores, tasks), 1)
    processes = _Processes(count, max(cores // count, 1))
    try:
        with warnings.catch_warnings():  # loky takes a large pair's memory for a leak.
            warnings.filterwarnings("ignore", "A worker was restarted")
            yield Workers(processes, progress)
    finally:
        processes.stop()


def _attempt(function: Callable[[T], R], item: T) -> R | Failure:
    try:
        return function(item)
    except HistowarpError as error:
        return Failure(str(error))
    except (Exception, SystemExit) as error:  # noqa: BLE001 - one row must not stop the others
        return Failure(f"{type(error).__name__}: {error}")


class _Processes:
    """Each process has an executor to itself, so that a death is traced to the task that it ran."""

    def __init__(self, count: int, threads: int) -> None:
        shares = dict.fromkeys(_THREAD_SETTINGS, "1") | {"HISTOWARP_THREADS": str(threads)}
        self._settings = shares | {k: os.environ.get(k, v) for k, v in _HEAP_SETTINGS.items()}
        self._executors = [self._start() for _ in range(count)]

    def __call__(
        self, function: Callable[[T], R], items: Sequence[T]
    ) -> Iterator[tuple[int, R | Failure]]:
        from loky.process_executor import TerminatedWorkerError

        waiting, running = enumerate(items), {}

        def feed(slot: int) -> None:
            for index, item in islice(waiting, 1):
                try:
                    future = self._executors[slot].submit(function, item)
                except TerminatedWorkerError:  # It died while it was idle.
                    self._executors[slot] = self._start()
                    future = self._executors[slot].submit(function, item)
                running[future] = index, slot

        for slot in range(len(self._executors)):
            feed(slot)
        while running:
            for future in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
                index, slot = running.pop(future)
                try:
                    result = future.result()
                except TerminatedWorkerError as error:
                    codes = str(error).partition("{")[2].partition("}")[0] or "an unknown status"
                    result = Failure(f"its worker died with {codes}: a crash, or no memory left")
                    self._executors[slot] = self._start()
                feed(slot)
                yield index, result

    def stop(self) -> None:
        for executor in self._executors:
            executor.shutdown(kill_workers=True)

    def _start(self) -> Any:
        from loky import ProcessPoolExecutor

        return ProcessPoolExecutor(
            1, env=self._settings, initializer=_end_with, initargs=(os.getpid(),)
        )


def _end_with(parent: int) -> None:
    """End with the parent, even if it is killed, and leave Ctrl-C to it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    claim_process()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":  # Elsewhere a launcher may stand between the two.
        threading.Thread(target=watch, daemon=True).start()


def _connect(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise missing_extra("--scheduler", "cluster") from error
    try:
        return Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach the Dask scheduler {scheduler}: {error}") from error


def _on_dask(
    client: Any, function: Callable[[T], R], items: Sequence[T]
) -> Iterator[tuple[int, R | Failure]]:
    """Dask gives a dead worker's tasks to another, until they have seen several die.

    It counts a death against the waiting tasks too, so each one that it gives up is tried alone.
    """
    from distributed import KilledWorker, as_completed

    def on_one_thread(item: T) -> R:
        with numerics.thread_limit(1):  # Dask runs one task for each of a worker's threads.
            return function(item)

    submitted = client.map(on_one_thread, items, pure=False)
    indices = {future.key: index for index, future in enumerate(submitted)}
    suspects = []
    try:
        for future in as_completed(submitted, loop=client.loop):
            try:
                yield indices[future.key], future.result()
            except KilledWorker:
                suspects.append(indices[future.key])
        for index in suspects:
            try:
                yield index, client.submit(on_one_thread, items[index], pure=False).result()
            except KilledWorker:
                yield index, Failure("every worker that took it died")
    except futures.CancelledError as error:
        raise HistowarpError(
            "the Dask scheduler was lost: run the command again to resume"
        ) from error
