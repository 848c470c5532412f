"""Files of compiled kernels, named by a fingerprint of everything that determines their machine code.

numba's own cache only watches the kernel's source file, so it would run stale code after a change to an inlined
function in another file. It also depends on modification times, which an installer does not preserve.
"""

import hashlib
import sys
import uuid
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, LazyImportType, ModuleType
from typing import Any, cast

import numba
import numpy as np
from numba.extending import is_jitted

PRECOMPILED_DIRECTORY = Path(__file__).parents[1] / "_precompiled"  # filled by hatch_build.py
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def read_entry(path: Path) -> bytes | None:
    """Return the content that `write_entry` stored, or None if the file is missing, unreadable or corrupt."""
    with suppress(OSError):
        stored = path.read_bytes()
        content = stored[_CHECKSUM_BYTES:]
        if stored[:_CHECKSUM_BYTES] == hashlib.sha256(content).digest():
            return content
    return None


def write_entry(path: Path, content: bytes) -> None:
    """Store `content` atomically with a checksum. Do nothing if `path` is not writable."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = path.with_suffix(f".{uuid.uuid4().hex[:8]}")
        try:
            temporary_path.write_bytes(hashlib.sha256(content).digest() + content)
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)


@cache
def announce_compilation() -> None:
    """Explain the delay on a terminal, once per process."""
    if sys.stderr is not None and sys.stderr.isatty():
        message = "cmote: compiling kernels for this processor and numba version. `cmote warmup` compiles all at once."
        print(message, file=sys.stderr)


def make_file_name(kernel: Any, signature: tuple[Any, ...], toolchain: tuple[Any, ...]) -> str:
    """Return the file name for `kernel`, compiled by `toolchain` for the argument types in `signature`."""
    function = kernel.py_func
    tokens = _DependencyFingerprinter(function.__module__).iter_tokens((toolchain, kernel, signature))
    digest = hashlib.sha256("\n".join(tokens).encode()).hexdigest()[:32]
    return f"{function.__name__}-{digest}.nbc"


class _DependencyFingerprinter:
    """Serializes a value and its dependencies from the loaded code, because the source files may have changed since."""

    def __init__(self, module_name: str) -> None:
        self.packages = {"cmote", module_name.partition(".")[0]}
        self.visited: set[Any] = set()

    def iter_tokens(self, value: Any) -> Iterator[str]:
        """Yield strings that identify `value`. Functions, classes and modules of other packages yield only a name."""
        if isinstance(value, LazyImportType):  # the result must not depend on whether it has been resolved yet
            value = value.resolve()
        if isinstance(value, tuple | list):
            yield f"{len(value)} of {getattr(value, '_fields', '')}"
            for item in value:
                yield from self.iter_tokens(item)
        elif isinstance(value, FunctionType | type | ModuleType):
            name = f"{getattr(value, '__module__', value.__name__)}.{value.__name__}"
            yield name
            if name.partition(".")[0] in self.packages and value not in self.visited:
                self.visited.add(value)
                yield from self.iter_tokens(_get_components(value))
        elif (components := _get_components(value)) is not None:
            yield from self.iter_tokens(components)
        else:
            yield repr(value)


def _get_components(value: Any) -> Any:
    """Return the values that define `value`, or None if its repr identifies it."""
    if isinstance(value, FunctionType):
        global_values = [value.__globals__.get(name) for name in _iter_names(value.__code__)]
        closure_values = [cell.cell_contents for cell in value.__closure__ or ()]
        return value.__code__, value.__defaults__, closure_values, global_values
    if isinstance(value, CodeType):
        return value.co_code, value.co_consts, value.co_names, value.co_varnames
    if isinstance(value, type) and issubclass(value, tuple):
        return getattr(value, "_fields", ()), getattr(value, "_field_defaults", {})
    if isinstance(value, type) and issubclass(value, Enum):
        return [(member.name, member.value) for member in value]
    if isinstance(value, type | ModuleType):
        return [item for item in vars(value).items() if item[0] == "__init__" or not item[0].startswith("__")]
    if is_jitted(value):
        return value.py_func, sorted(value.targetoptions.items())
    if hasattr(value, "__wrapped__"):  # an intrinsic
        return [value.__wrapped__]
    if isinstance(value, numba.types.BaseTuple):
        return getattr(value, "instance_class", None), list(cast(Any, value))
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    return sorted(value, key=repr) if isinstance(value, set | frozenset) else None


def _iter_names(code: CodeType) -> Iterator[str]:
    """Yield the global and attribute names that `code` and its nested functions use."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_names(constant)
