"""Keeps compiled kernels on disk, in place of numba's own cache.

numba's index misses a change to a function that a kernel calls from another file, and can point at
the wrong code after two processes compile at once or a disk fills. It also ignores a folder that
cannot be written, such as a container's. Here a file's name is a digest of all that the code
depends on, so there is no index, and a file that cannot be used is compiled again.

Only this module uses numba's private names. If they change, kernels still run, but are not kept.
"""

import functools
import pickle
import re
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import attrs
import numba

from histowarp.values.digests import digest, file_digest, package_digest
from histowarp.values.progress import log

on_compiling: list[Callable[[], object]] = []
"""Each is called before a kernel is compiled, provided that the result can be kept."""

_LONGEST_WAIT = 30
"""After so many seconds, a kernel is compiled here although another process is compiling it."""


def keep_on_disk(compiled: Any, function: Callable[..., Any]) -> None:
    """Give `compiled`, which is numba's dispatcher for `function`, a cache."""
    with _uncached_on_failure():
        cache = _Cache(_Files.of(function, compiled.targetctx), compiled._cache)
        compile_now = compiled.compile

        def compile_in_turn(signature: object) -> Any:
            with cache.turn_to_compile(signature):
                return compile_now(signature)

        compiled._cache, compiled.compile = cache, compile_in_turn


def can_keep_kernels() -> bool:
    return _first_writable(_folders_for(Path(__file__).parent)) is not None


def _uncached_on_failure() -> AbstractContextManager[None]:
    """numba may have changed, a function may have no file, or no folder may be writable."""
    return suppress(ImportError, AttributeError, TypeError, RuntimeError, OSError)


@attrs.frozen
class _Files:
    """One kernel's files: one for each signature and processor, in any of the `_folders`."""

    _folders: tuple[Path, ...]
    _kernel: str
    _version: str
    _variant: object
    _context: Any

    @classmethod
    def of(cls, function: Callable[..., Any], context: Any) -> "_Files":
        from numba.core.serialize import dumps

        code, source = function.__code__, Path(function.__code__.co_filename).absolute()
        # The core counts for every kernel, since any may call its subkernels. A package is hashed
        # once in a process, so the file's own text counts too, in case it is reloaded.
        sources = package_digest(function.__module__), package_digest(__name__), file_digest(source)
        version = digest(numba.__version__, numba.config.BOUNDSCHECK, sources)[:16]
        name = re.sub("[<>]", "", function.__qualname__)
        kernel = f"{source.stem}.{name}-{sys.implementation.cache_tag}"
        closure = [dumps(cell.cell_contents) for cell in function.__closure__ or ()]
        variant = code.co_firstlineno, code.co_code, closure
        return cls(_folders_for(source.parent), kernel, version, variant, context)

    def found(self, signature: object) -> list[Path]:
        name = self._name(signature)
        return [folder / name for folder in self._folders if _is_file(folder / name)]

    def to_write(self, signature: object) -> Path:
        """Return the file's path in the first folder that can be written."""
        if (folder := _first_writable(self._folders)) is None:
            raise OSError("no folder for compiled kernels can be written")
        return folder / self._name(signature)

    def save(self, signature: object, data: bytes) -> None:
        """Write the file whole or not at all, and remove those of the kernel's other versions."""
        path = self.to_write(signature)
        draft = path.with_suffix(f".{uuid.uuid4().hex[:8]}")
        try:
            draft.write_bytes(data)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        for file in path.parent.glob(f"{self._kernel}.*"):
            if self._version not in file.name:
                file.unlink(missing_ok=True)

    def _name(self, signature: object) -> str:
        key = digest(self._variant, signature, _processor(self._context))[:16]
        return f"{self._kernel}.{self._version}.{key}.nbc"


@functools.cache
def _processor(context: Any) -> object:
    return context.codegen().magic_tuple()


@functools.cache
def _folders_for(sources: Path) -> tuple[Path, ...]:
    """As in numba: NUMBA_CACHE_DIR or else beside the sources, and then the user's own cache."""
    from numba.misc.appdirs import user_cache_dir

    own = f"{sources.name}_{digest(str(sources))[:16]}"
    first = Path(numba.config.CACHE_DIR, own) if numba.config.CACHE_DIR else sources / "__pycache__"
    return first, Path(user_cache_dir("numba", False), own)


def _first_writable(folders: tuple[Path, ...]) -> Path | None:
    for folder in folders:
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=folder):
                return folder
    return None


def _is_file(path: Path) -> bool:
    with suppress(OSError):  # The folder may be another user's.
        return path.is_file()
    return False


@attrs.frozen(slots=False)
class _Cache:
    """What numba's dispatcher calls. Other calls go to `_null`, its cache that keeps nothing."""

    _files: _Files
    _null: Any

    def load_overload(self, signature: object, context: Any) -> Any:
        with _uncached_on_failure():
            for path in self._files.found(signature):
                with suppress(OSError, EOFError, pickle.UnpicklingError):
                    return _rebuilt(path.read_bytes(), context)
        _announce()
        return None

    def save_overload(self, signature: object, result: Any) -> None:
        with _uncached_on_failure():
            # Such code holds addresses that mean nothing in another process.
            if not (result.library.has_dynamic_globals or result.lifted):
                self._files.save(signature, _pickled(result))

    @contextmanager
    def turn_to_compile(self, signature: object) -> Iterator[None]:
        """Wait while another process compiles this signature, so that its result is loaded."""
        with ExitStack() as held:
            with _uncached_on_failure():
                if not self._files.found(signature):
                    from filelock import FileLock
                    from numba.core.compiler_lock import global_compiler_lock

                    lock = self._files.to_write(signature).with_suffix(".lock")
                    for listener in on_compiling:
                        listener()
                    # numba's lock comes first, or two threads could each wait for the other's.
                    held.enter_context(global_compiler_lock)
                    held.callback(_remove, lock)
                    held.enter_context(FileLock(lock, _LONGEST_WAIT))
            yield

    def __getattr__(self, name: str) -> Any:
        return getattr(self._null, name)


def _pickled(result: Any) -> bytes:
    """Leave out the empty environments of numba's own functions, which only cause imports."""
    from numba.core.serialize import dumps

    *parts, environments = result._reduce()
    needed = [e for e in environments if e.consts or not e.globals["__name__"].startswith("numba.")]
    return bytes(dumps((*parts, tuple(needed))))


def _rebuilt(data: bytes, context: Any) -> Any:
    """Load a kernel without the rest of numba's compiler, whose imports take a quarter second."""
    from numba.core.compiler import CompileResult
    from numba.core.runtime import rtsys

    rtsys.initialize(context)
    if b"_numba_hashsecret" in data:  # Only those imports define the symbols for hashing text.
        context.refresh()
    return CompileResult._rebuild(context, *pickle.loads(data))


def _remove(lock: Path) -> None:
    with suppress(OSError):  # Windows refuses while another process has it open.
        lock.unlink()


@functools.cache
def _announce() -> None:
    log.info("Compiling kernels; later runs reuse them.")
