"""Runs Python programs in a new process, and measures their time and peak memory."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

PROJECT_DIRECTORY = Path(__file__).parents[1]
# CatBoost has no build for Python 3.15.
CATBOOST_PYTHON = [
    *["uv", "run", "--quiet", "--no-project", "--compile-bytecode", "--python", "3.14"],
    *["--with", "catboost", "--with", "pyarrow", "--with", "scikit-learn", "python"],
]
# This small intermediate process excludes the startup time of `uv run`. It also isolates the peak memory, which
# Linux initializes to the size of the parent.
_MONITOR_PROGRAM = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
subprocess.run([sys.executable, *sys.argv[1:]], check=True)
print(time.perf_counter() - start_time, 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class ProcessResult(NamedTuple):
    seconds: float
    peak_bytes: int
    output: str


def run_python(*arguments: object, interpreter: Sequence[str | Path] = (sys.executable,)) -> ProcessResult:
    """Run `interpreter` with `arguments` in the project directory."""
    command = [*interpreter, "-c", _MONITOR_PROGRAM, *map(str, arguments)]
    process = subprocess.run(command, cwd=PROJECT_DIRECTORY, capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(f"python {arguments} exited with code {process.returncode}:\n{process.stderr}")
    output, _, measurements = process.stdout.rstrip().rpartition("\n")
    seconds, peak_bytes = measurements.split()
    return ProcessResult(float(seconds), int(peak_bytes), output)


def run_cmote(*arguments: object) -> ProcessResult:
    return run_python("-m", "cmote", *arguments)


def run_catboost(*arguments: object) -> ProcessResult:
    """Run a command of catboost_script.py."""
    return run_python("-m", "benchmarks.catboost_script", *arguments, interpreter=CATBOOST_PYTHON)
