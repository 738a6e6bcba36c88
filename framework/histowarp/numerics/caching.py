"""Keeps compiled kernels on disk, where numba would, but safely.

numba's own index misses a change to a kernel that another file calls, and can point at the wrong
code after two processes compile at once or a disk fills. Here a file's name says all that it
depends on, so there is no index, and a file that cannot be used is compiled again.
"""

import pickle
import re
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs
import numba
from numba.core import caching, serialize

from histowarp.values.digests import digest, package_digest


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # The package is hashed once in a process, so a reloaded file needs its own stamp too.
        code = package_digest(function.__module__), self._impl.locator.get_source_stamp()
        version = digest(numba.__version__, numba.config.BOUNDSCHECK, code)[:16]
        file = Path(function.__code__.co_filename).stem
        name = re.sub("[<>]", "", function.__qualname__)
        kernel = f"{file}.{name}-{sys.implementation.cache_tag}"
        self._cache_file = _Files(
            Path(self.cache_path), kernel, version, function.__code__.co_firstlineno
        )

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


@attrs.frozen
class _Files:
    """One file for each signature and processor. Saving removes those of other versions."""

    _folder: Path
    _kernel: str
    _version: str
    _line: int

    def load(self, key: object) -> Any:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            return pickle.loads(self._path(key).read_bytes())
        return None

    def save(self, key: object, data: object) -> None:
        draft = self._folder / f"{uuid.uuid4().hex}.tmp"
        try:
            draft.write_bytes(serialize.dumps(data))
            draft.replace(self._path(key))
        finally:
            draft.unlink(missing_ok=True)
        self._remove(lambda name: self._version not in name)

    def flush(self) -> None:
        self._remove(lambda name: True)

    def _remove(self, unwanted: Callable[[str], bool]) -> None:
        for file in self._folder.glob(f"{self._kernel}.*.nbc"):
            if unwanted(file.name):
                file.unlink(missing_ok=True)

    def _path(self, key: object) -> Path:
        return self._folder / f"{self._kernel}.{self._version}.{digest(self._line, key)[:16]}.nbc"
