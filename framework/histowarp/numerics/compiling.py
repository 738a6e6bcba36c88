"""How kernels are compiled: serial, without the GIL, and cached where a folder can be written."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable

from histowarp.numerics.caching import KernelCache

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},  # Sums may vectorise, but NaN keeps its meaning.
    "no_cfunc_wrapper": True,  # No C code calls a kernel, and a wrapper takes time to compile.
}


def kernel(function: F) -> F:
    """Compile with numba. Indexing is unchecked, so validate shapes before the call."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # No cache folder can be written.
        compiled._cache = KernelCache(function)
    return cast(F, compiled)


def subkernel(function: F) -> F:
    """Like `kernel`, but quicker to compile, for a function that only kernels call."""
    return cast(F, register_jitable(**_OPTIONS)(function))


class _Announcer(event.Listener):  # type: ignore[misc]
    announced = False

    def on_start(self, _: object) -> None:
        if not self.announced:
            self.announced = True
            logging.getLogger("histowarp").info("Compiling kernels; later runs reuse them.")

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _Announcer())
