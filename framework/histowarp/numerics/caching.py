"""Keeps compiled kernels on disk, where numba would, but safely.

numba's own index misses a change to a kernel that another file calls, and can point at the wrong
code after two processes compile at once or a disk fills. Here a file's name says all that it
depends on, so there is no index, and a file that cannot be used is compiled again.
"""

import functools
import pickle
import re
import sys
import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

import attrs
import numba

from histowarp.values.digests import digest, package_digest
from histowarp.values.progress import log


def keep_on_disk(compiled: Any, function: Callable[..., Any]) -> None:
    """Give a kernel a cache. Only this module touches numba's private names."""
    with _uncached_on_failure():
        compiled._cache = _Guarded(_numbas_cache_in_our_files(function), compiled._cache)


def _uncached_on_failure() -> AbstractContextManager[None]:
    """The one guard: numba may have changed, or there may be no folder that can be written."""
    return suppress(ImportError, AttributeError, TypeError, RuntimeError, OSError)


def _numbas_cache_in_our_files(function: Callable[..., Any]) -> Any:
    from numba.core.caching import FunctionCache

    cache = FunctionCache(function)
    # A package is hashed once in a process, so a reloaded file needs its own stamp too.
    # Ours counts for every kernel, since any may call our subkernels.
    packages = package_digest(function.__module__), package_digest(__name__)
    code = packages, cache._impl.locator.get_source_stamp()
    version = digest(numba.__version__, numba.config.BOUNDSCHECK, code)[:16]
    file = Path(function.__code__.co_filename).stem
    name = re.sub("[<>]", "", function.__qualname__)
    kernel = f"{file}.{name}-{sys.implementation.cache_tag}"
    del cache._cache_file  # Fails if numba has renamed it, and would go on using its own index.
    line = function.__code__.co_firstlineno
    cache._cache_file = _Files(Path(cache.cache_path), kernel, version, line)
    return cache


@attrs.frozen(slots=False)
class _Guarded:
    """Loads and saves through `_cache`, and leaves all else to numba's cache that keeps nothing."""

    _cache: Any
    _null: Any

    def load_overload(self, *arguments: object) -> Any:
        with _uncached_on_failure():
            if found := self._cache.load_overload(*arguments):
                return found
        _announce()
        return None

    def save_overload(self, *arguments: object) -> None:
        with _uncached_on_failure():
            self._cache.save_overload(*arguments)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._null, name)


@functools.cache
def _announce() -> None:
    log.info("Compiling kernels; later runs reuse them.")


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
        from numba.core import serialize

        draft = self._folder / f"{uuid.uuid4().hex}.tmp"
        try:
            draft.write_bytes(serialize.dumps(data))
            draft.replace(self._path(key))
        finally:
            draft.unlink(missing_ok=True)
        for file in self._folder.glob(f"{self._kernel}.*.nbc"):
            if self._version not in file.name:
                file.unlink(missing_ok=True)

    def _path(self, key: object) -> Path:
        return self._folder / f"{self._kernel}.{self._version}.{digest(self._line, key)[:16]}.nbc"
