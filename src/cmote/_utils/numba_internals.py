"""Every use of numba's private API. `pyproject.toml` caps numba at the minor version that this module is tested on."""

import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, cgutils, codegen, compiler, registry, serialize, types
from numba.core.runtime import rtsys
from numba.cpython.unsafe import numbers

from cmote._utils import jit_cache

__all__ = ["cgutils", "get_cpu_features", "make_inline_function", "make_kernel", "trailing_zeros"]

trailing_zeros: Any = numbers.trailing_zeros
_CONFIG = vars(numba.config)


def get_cpu_features() -> str:
    """Return the LLVM feature string that numba compiles for, which can be less than the processor supports."""
    features = _CONFIG["CPU_FEATURES"]
    return codegen.get_host_cpu_features() if features is None else features


def make_kernel(function: Callable[..., Any], *, allocates: bool, **options: Any) -> Any:
    """Return a numba dispatcher for `function` whose machine code is cached on disk."""
    dispatcher = _make_dispatcher(function, _nrt=allocates, **options)
    dispatcher._cache = _KernelCache(dispatcher)
    return dispatcher


def make_inline_function(function: Callable[..., Any], **options: Any) -> Any:
    """Return a numba dispatcher for `function` that only other kernels can call."""
    dispatcher = _make_dispatcher(function, _nrt=False, no_cpython_wrapper=True, forceinline=True, **options)
    get_call_template = dispatcher.get_call_template

    # Otherwise, a variable initialized to 0 or False compiles the function once more for that literal value.
    def remove_literal(numba_type: Any) -> Any:
        is_literal = isinstance(numba_type, types.IntegerLiteral | types.BooleanLiteral)
        return numba_type.literal_type if is_literal else numba_type

    dispatcher.get_call_template = lambda args, kwargs: get_call_template(tuple(map(remove_literal, args)), kwargs)
    return dispatcher


def _make_dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    # `numba.njit` would return the plain function under NUMBA_DISABLE_JIT, but intrinsics cannot be interpreted.
    # Precompiled kernels still load under that setting.
    options |= {"nopython": True, "no_cfunc_wrapper": True}
    return registry.CPUDispatcher(function, targetoptions=options)


class _KernelCache(caching.NullCache):
    """Adapter from numba's cache interface to `jit_cache`. A file that is unusable only costs a compilation."""

    def __init__(self, dispatcher: Any) -> None:
        self.dispatcher = dispatcher

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba's own cache calls context.refresh(), whose imports take a third of the run time on a small table.
        rtsys.initialize(context)
        file_name = self._make_file_name(signature, context)
        content = jit_cache.read_entry(jit_cache.PRECOMPILED_DIRECTORY / file_name)
        if content is None and (directory := self._find_writable_directory()):
            content = jit_cache.read_entry(directory / file_name)
        if content is None and _CONFIG["DISABLE_JIT"]:
            raise RuntimeError(
                "cmote has no compiled kernels for this machine, and NUMBA_DISABLE_JIT=1 prevents compiling them. "
                "Run `cmote warmup` once without that variable."
            )
        if content is None:
            jit_cache.announce_compilation()
            return None
        return compiler.CompileResult._rebuild(context, *pickle.loads(content))

    def save_overload(self, signature: Any, result: Any) -> None:
        # Dynamic globals are addresses that are only valid in this process.
        if not result.library.has_dynamic_globals and (directory := self._find_writable_directory()):
            path = directory / self._make_file_name(signature, result.target_context)
            jit_cache.write_entry(path, serialize.dumps(result._reduce()))

    def _make_file_name(self, signature: Any, context: Any) -> str:
        target = context.codegen().magic_tuple()
        toolchain = sys.implementation.cache_tag, numba.__version__, _CONFIG["BOUNDSCHECK"], target
        return jit_cache.make_file_name(self.dispatcher, tuple(signature), toolchain)

    def _find_writable_directory(self) -> Path | None:
        with suppress(RuntimeError):  # numba's error when no directory is writable
            return Path(_CONFIG["CACHE_DIR"] or caching.FunctionCache(self.dispatcher.py_func).cache_path)
        return None
