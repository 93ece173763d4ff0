"""Compilation of CPU kernels with Numba."""

from collections.abc import Callable
from typing import Any

import numba


def compile_kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Create a decorator that compiles a function on its first call, and releases the GIL.

    The machine code is cached in `$NUMBA_CACHE_DIR`, beside the source file or in the user's cache
    directory. If none of them is writable, each process compiles the function again.

    Args:
        **options: Further options of `numba.njit`.

    Returns:
        The decorator.
    """

    def decorate_function(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # Numba found no writable cache directory.
            return numba.njit(nogil=True, **options)(function)

    return decorate_function
