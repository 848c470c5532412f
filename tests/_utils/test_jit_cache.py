import importlib
import os
import subprocess
import sys

import numba
import pytest

DEPENDENCIES = """
from typing import NamedTuple
from numba.extending import intrinsic
from cmote._utils.jit import jit_inline

FACTOR = 10

class Pair(NamedTuple):
    first: int
    second: int

@jit_inline
def _add_offset(x):
    return x + 100

@jit_inline
def call_inner(x):
    return _add_offset(x)

@intrinsic
def double_value(_, x):
    return x(x), lambda context, builder, signature, values: builder.add(values[0], values[0])

def unused():
    return 5
"""
KERNEL = """
from cmote._utils.jit import jit_no_alloc
from toy.dependencies import FACTOR, double_value, call_inner

@jit_no_alloc
def sum_pair(pair):
    return call_inner(pair.first) + FACTOR * double_value(pair.second)
"""


@pytest.fixture
def run_kernel(tmp_path, monkeypatch):
    """Return a function that reimports a small package, and returns its kernel's result and whether it compiled."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy/kernel.py").write_text(KERNEL)

    def run_kernel(dependencies=DEPENDENCIES):
        (tmp_path / "toy/dependencies.py").write_text(dependencies)
        importlib.invalidate_caches()
        sum_pair = importlib.import_module("toy.kernel").sum_pair
        result = sum_pair(sys.modules["toy.dependencies"].Pair(1, 3))
        for name in ("toy", "toy.kernel", "toy.dependencies"):
            del sys.modules[name]
        return result, bool(sum_pair.stats.cache_misses)

    assert run_kernel() == (161, True)
    return run_kernel


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("x + 100", "x + 200", 261),
        ("FACTOR = 10", "FACTOR = 20", 221),
        ("builder.add", "builder.mul", 191),
        ("first: int\n    second: int", "second: int\n    first: int", 123),
    ],
)
def test_changed_dependency_recompiles_kernel(run_kernel, old, new, expected):
    assert run_kernel(DEPENDENCIES.replace(old, new)) == (expected, True)


def test_unrelated_change_compiles_nothing(run_kernel):
    assert run_kernel("# moved down a line\n" + DEPENDENCIES.replace("return 5", "return 6")) == (161, False)


@pytest.mark.parametrize("corrupt", [lambda b: b"", lambda b: b[:-100], lambda b: b[:900] + bytes(50) + b[950:]])
def test_corrupt_entry_is_replaced(run_kernel, tmp_path, corrupt):
    (file,) = (tmp_path / "cache").iterdir()
    file.write_bytes(corrupt(file.read_bytes()))
    assert [run_kernel(), run_kernel()] == [(161, True), (161, False)]


def test_unusable_entry_is_ignored(run_kernel, tmp_path):
    (file,) = (tmp_path / "cache").iterdir()
    file.unlink()
    file.mkdir()
    assert run_kernel() == (161, True)
    assert list((tmp_path / "cache").iterdir()) == [file]


def test_unwritable_cache_directory_is_ignored(run_kernel, tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "toy/kernel.py/cache"))
    assert run_kernel() == (161, True)


ALLOCATING_SCRIPT = """
import sys
import numpy as np
from cmote._utils.jit import jit

@jit
def compute_roots(size):
    return np.sqrt(np.arange(size))

print(compute_roots(10)[9], len(compute_roots.stats.cache_hits), "numba.np.linalg" in sys.modules)
"""


def test_cached_kernel_loads_without_importing_compiler(tmp_path):
    (script := tmp_path / "script.py").write_text(ALLOCATING_SCRIPT)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    outputs = [subprocess.check_output([sys.executable, script], env=environment, text=True) for _ in range(2)]
    assert [output.split() for output in outputs] == [["3.0", "0", "True"], ["3.0", "1", "False"]]
