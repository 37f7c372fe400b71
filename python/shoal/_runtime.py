"""Settings of the whole process."""

import os
import sys

from shoal import _core


def set_num_threads(n: int | None) -> None:
    """Set how many threads a call may use, unless its estimator has `n_jobs`.

    None restores the default: `SHOAL_NUM_THREADS` if that is set, and otherwise every core.
    Results never depend on the number.
    """
    if n is None and (chosen := os.environ.get("SHOAL_NUM_THREADS")):
        n = int(chosen) if chosen.strip().isdecimal() else 0
        if n < 1:
            raise ValueError(f"SHOAL_NUM_THREADS must be a positive integer; got {chosen!r}")
    elif n is not None and not (hasattr(n, "__index__") and n >= 1):
        raise ValueError(f"the number of threads must be None or a positive integer; got {n!r}")
    _core.set_num_threads(n and min(n, sys.maxsize))


def get_num_threads() -> int:
    """How many threads a call may use, unless its estimator has `n_jobs`."""
    return _core.get_num_threads()


def simd_level() -> str:
    """The instructions in use: "avx512", "avx2", "neon" or "baseline". `SHOAL_SIMD` caps them."""
    return _core.SIMD_LEVEL


set_num_threads(None)
