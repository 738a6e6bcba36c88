"""How kernels are compiled: serial, without the GIL, and cached where a folder can be written."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from histowarp.numerics.caching import keep_on_disk

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},  # Sums may vectorise, but NaN keeps its meaning.
    "no_cfunc_wrapper": True,  # No C code calls a kernel, and a wrapper takes time to compile.
}


def kernel(function: F) -> F:
    """Compile a function of arrays and numbers with numba, to run without Python's lock.

    Indexing is unchecked, so validate shapes before the call. The code is kept on disk.
    """
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    keep_on_disk(compiled, function)
    return cast(F, compiled)


def subkernel(function: F) -> F:
    """Like `kernel`, but quicker to compile, for a function that only kernels call."""
    return cast(F, register_jitable(**_OPTIONS)(function))


def inlined(function: F) -> F:
    """A `subkernel` that is always merged into its caller's loop."""
    return cast(F, register_jitable(forceinline=True, **_OPTIONS)(function))
