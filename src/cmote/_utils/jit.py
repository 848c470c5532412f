"""The decorators that compile numba kernels. `cmote warmup` must reach every kernel: see `cmote/cli/jobs/warmup.py`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cmote._utils.numba_internals import make_inline_function, make_kernel

_ZERO = np.float32(0)  # float32, so that adding it promotes no operand


def jit(function: Callable[..., Any]) -> Any:
    """Compile a kernel that releases the GIL and may allocate arrays. Its machine code is cached on disk."""
    return make_kernel(function, allocates=True, nogil=True, error_model="numpy")


def jit_no_alloc(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile a kernel that allocates nothing. Without reference counts, it compiles faster and passes arrays free."""
    if function is None:
        return partial(jit_no_alloc, **options)
    return make_kernel(function, allocates=False, nogil=True, error_model="numpy", **options)


def jit_inline(function: Callable[..., Any]) -> Any:
    """Compile a function that is inlined into kernels and never called from Python. It never inherits `fastmath`."""
    return make_inline_function(function, error_model="numpy", fastmath=False)


@jit_inline
def branchless_max(current: Any, candidate: Any) -> Any:
    """Return the larger value. Adding 0 stops LLVM from emitting a masked store, which is slow on some processors."""
    return (candidate if candidate > current else current) + _ZERO
