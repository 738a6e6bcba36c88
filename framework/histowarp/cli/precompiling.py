"""Puts the other cores to compiling kernels while a first registration runs.

numba compiles on one thread, so the help comes from other processes, which run `rehearsals`.
"""

import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from histowarp import numerics
from histowarp.numerics.caching import on_compiling

_MOST_PROCESSES = 3
"""More gain nothing, since the kernels of the flow are compiled one after another."""


@contextmanager
def compiling_on_all_cores() -> Iterator[None]:
    """Processes start only once a kernel must be compiled, and end with the block."""
    count = min(numerics.thread_count() - 1, _MOST_PROCESSES)
    processes: list[subprocess.Popen[bytes]] = []
    started = threading.Lock()

    def start() -> None:
        if started.acquire(blocking=False):
            with suppress(OSError):  # Without them, each kernel is compiled when it is called.
                processes.extend(_process(number, count) for number in range(count))

    on_compiling.append(start)
    try:
        yield
    finally:
        on_compiling.remove(start)
        for process in processes:
            process.kill()
            process.communicate()


def _process(number: int, count: int) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, str(number), str(count)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


def _end_with_parent() -> None:
    """The pipe closes when the parent ends, even if it is killed."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _rehearse(number: int, count: int) -> None:
    from histowarp.cli.rehearsals import for_a_pair
    from histowarp.values.process import claim_process

    claim_process()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with numerics.thread_limit(1):
        for rehearsal in for_a_pair()[number::count]:
            rehearsal()


if __name__ == "__main__":
    _rehearse(*map(int, sys.argv[1:]))
