"""Thread and allocator settings, the same for every worker wherever it was started."""

import ctypes
import os
import platform
import sys

ONE_THREAD = dict.fromkeys(
    (
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
        "NUMBA_NUM_THREADS",
        "OPENCV_FOR_THREADS_NUM",
    ),
    "1",
)

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def limit_threads() -> None:
    """One thread a library, since Dask already runs a task a core. Covers libraries that are loaded later."""
    import cv2
    from threadpoolctl import threadpool_limits

    # Once imported, numba refuses a change to its variable. None of faceflow's own kernels uses its thread pool.
    os.environ.update({k: v for k, v in ONE_THREAD.items() if k != "NUMBA_NUM_THREADS" or "numba" not in sys.modules})
    threadpool_limits(1)
    cv2.setNumThreads(1)


def keep_freed_memory() -> None:
    """Let glibc reuse freed arrays. Dask's nanny has it return them at once, which slows NumPy loops many times."""
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # the most that glibc accepts
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)
