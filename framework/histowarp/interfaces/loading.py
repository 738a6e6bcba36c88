"""Caches what is slow to load, such as a network, since components keep no state."""

import inspect
import threading
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

_loaded: dict[Hashable, tuple[object, Any]] = {}
_lock = threading.RLock()


def load_once(load: Callable[..., T], *arguments: Hashable) -> T:
    """Return `load(*arguments)`, which is called once in each process, however many threads ask.

    It is called again if an argument is a `Path` whose file has changed. All threads share the
    result. Give a function of your module, as in `load_once(read_network, self.weights)`.
    """
    # A notebook's function reaches a worker anew with each task, but its code stays equal.
    same = load.__code__ if inspect.isfunction(load) and not load.__closure__ else load
    key = getattr(load, "__module__", ""), same, arguments
    stamps = [_stamp(argument) for argument in arguments if isinstance(argument, Path)]
    with _lock:
        if key not in _loaded or _loaded[key][0] != stamps:
            _loaded[key] = stamps, load(*arguments)
        result: T = _loaded[key][1]
    return result


def _stamp(path: Path) -> list[tuple[int, int]]:
    stats = (file.stat() for file in (path, *sorted(path.rglob("*"))) if file.is_file())
    return [(stat.st_mtime_ns, stat.st_size) for stat in stats]
