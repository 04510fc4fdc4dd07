"""Array type aliases, and the Numba decorator for hot loops."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numpy.typing import NDArray

from rolecall.utils.numba_cache import create_module_cache

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first call, cache the machine code on disk if possible, and release the GIL while running."""
    directory = create_module_cache(function.__module__)
    default_directory, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(directory)  # type: ignore[attr-defined]
    try:
        return cast(Function, numba.njit(cache=directory is not None, nogil=True)(function))
    finally:
        numba.config.CACHE_DIR = default_directory  # type: ignore[attr-defined]


@compiled
def warm_up_numba() -> None:
    """Trigger Numba's initialisation, about 0.25 s, so that it can overlap with other waiting."""
