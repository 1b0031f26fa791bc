"""numba's options, in one place.

A first run waits for the compiler, so kernels are plain loops: array expressions take several times as long to compile.
"""

from collections.abc import Callable
from typing import ParamSpec, TypeVar, cast

import numba

P = ParamSpec("P")
R = TypeVar("R")

_OPTIONS = {"cache": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile on first use and cache on disk. Arithmetic is strict, so every CPU gives the same values."""
    return cast("Callable[P, R]", numba.njit(function, **_OPTIONS))


def fast_kernel(function: Callable[P, R]) -> Callable[P, R]:
    """As `kernel`, but sums may be reordered so that they vectorise. NaN and infinity keep their meaning."""
    options = {"reassoc", "contract", "nsz", "arcp"}
    return cast("Callable[P, R]", numba.njit(function, **_OPTIONS, fastmath=options))
