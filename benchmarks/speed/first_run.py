"""The first run of a script after cmote is built and installed into a new environment."""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmarks import datasets
from benchmarks.markdown import Table, format_duration, format_ratio, format_shape
from benchmarks.processes import PROJECT_DIRECTORY, run_python
from benchmarks.runner import Options

TABLE_NAME = "pc1"
CROSS_VALIDATION_SCRIPT = """
import importlib, sys
import pandas as pd
from sklearn.model_selection import cross_val_score
from sklearn.tree import DecisionTreeClassifier
library, input_path = sys.argv[1:]
samplers = importlib.import_module(f"{library}.over_sampling")
make_pipeline = importlib.import_module(f"{library}.pipeline").make_pipeline
X = pd.read_csv(input_path)
y = X.pop("rare")
for name in "SMOTE", "BorderlineSMOTE", "ADASYN":
    pipeline = make_pipeline(getattr(samplers, name)(random_state=0), DecisionTreeClassifier(random_state=0))
    cross_val_score(pipeline, X, y, cv=5, scoring="f1", error_score="raise")
"""


def benchmark_first_run(options: Options) -> list[Table]:
    """A five-fold cross-validation of three samplers right after an install, against imbalanced-learn's."""
    (source,) = (source for source in datasets.list_small_encoded_tables() if source.name == TABLE_NAME)
    dataset = source.load()
    with TemporaryDirectory() as directory:
        input_path = Path(directory, "table.csv")
        dataset.to_frame().to_csv(input_path, index=False)
        python = Path(directory, "venv", "bin", "python")
        # The new environment must not see this checkout or kernels that were compiled earlier.
        with patch.dict(os.environ, PYTHONPATH="", NUMBA_CACHE_DIR=str(Path(directory, "kernels"))):
            install_seconds = install_project(python)
            runs = [
                [
                    run_python("-c", CROSS_VALIDATION_SCRIPT, library, input_path, interpreter=[python]).seconds
                    for library in ("cmote", "imblearn")
                ]
                for _ in range(2)
            ]
    rows = [
        [title, format_duration(seconds), format_duration(peer_seconds), format_ratio(peer_seconds / seconds)]
        for title, (seconds, peer_seconds) in zip(["First run", "Second run"], runs, strict=True)
    ]
    title = f"{source.name}, {source.group}, {format_shape(dataset.X.shape)}"
    note = f"Building cmote's wheel, which compiles the kernels, took {format_duration(install_seconds)}."
    return [Table([title, "cmote", "imbalanced-learn", "Speedup"], rows, note)]


def install_project(python: Path) -> float:
    """Create the environment of `python` with the project and imbalanced-learn, and return the build time."""
    environment_directory = python.parents[1]
    subprocess.run(["uv", "venv", "--quiet", "--python", sys.executable, environment_directory], check=True)
    start_time = time.perf_counter()
    subprocess.run(["uv", "build", "--quiet", "--wheel", "-o", environment_directory, PROJECT_DIRECTORY], check=True)
    build_seconds = time.perf_counter() - start_time
    requirements = [*environment_directory.glob("*.whl"), "imbalanced-learn", "pandas"]
    subprocess.run(["uv", "pip", "install", "--quiet", "--compile-bytecode", "-p", python, *requirements], check=True)
    return build_seconds
