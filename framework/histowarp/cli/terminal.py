"""Results go to standard output; notes, progress and errors go to standard error."""

import logging
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from histowarp.values.figures import figure

FAILED = 3


def complain(kind: str, message: object) -> None:
    print(f"{kind}: {message}", file=sys.stderr)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, because a progress bar redirects the stream.
        print("warning: " * (record.levelno > logging.INFO) + record.getMessage(), file=sys.stderr)


@contextmanager
def showing_notes() -> Iterator[None]:
    log = logging.getLogger("histowarp")
    handler, level = _Notes(), log.level
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int], None]]:
    from rich import progress
    from rich.console import Console

    label = progress.TextColumn("{task.description}", markup=False)
    columns = (
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    bars = progress.Progress(label, *columns, console=Console(stderr=True))
    tasks: dict[str, progress.TaskID] = {}
    lock = threading.Lock()

    def update(task: str, done: int, total: int) -> None:
        with lock:
            if task not in tasks:
                bars.start()
                tasks[task] = bars.add_task(task)
            bars.update(tasks[task], completed=done, total=total)

    try:
        yield update
    finally:
        if tasks:
            bars.stop()


def print_table(records: Sequence[Mapping[str, object]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    if not records:
        return
    keys = list(records[0])
    columns = (Column(Text(key.replace("_", " ")), overflow="fold") for key in keys)
    table = Table(*columns, box=None)
    for record in records:
        table.add_row(*(Text(figure(record.get(key))) for key in keys))
    Console(width=None if sys.stdout.isatty() else 160).print(table)
