"""Measure run time and memory against the peers. Run it on an idle machine."""

import os
import sys

from benchmarks.runner import run_benchmarks
from benchmarks.speed import classifiers, commands, compare, first_run, memory, model, samplers, spark

# These override OpenBLAS's choice of kernels, which can slow down either side.
OPENBLAS_OVERRIDES = {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"}
DEFAULT_BENCHMARKS = {
    "cmote": samplers.benchmark_cmote,
    "oversamplers": samplers.benchmark_oversamplers,
    "cleaners": samplers.benchmark_cleaners,
    "forest": classifiers.benchmark_forest,
    "commands": commands.benchmark_commands,
    "mixed": samplers.benchmark_mixed,
    "first_run": first_run.benchmark_first_run,
    "features": model.benchmark_features,
    "model_scale": model.benchmark_model_scale,
}
OTHER_BENCHMARKS = {
    "classifiers": classifiers.benchmark_classifiers,
    "resample_command": commands.benchmark_resample_command,
    "streaming": commands.benchmark_streaming,
    "memory": memory.benchmark_memory,
    "default_compare": compare.benchmark_default_compare,
    "compare_grid": compare.benchmark_compare_grid,
    "spark": spark.benchmark_spark,
}

if __name__ == "__main__":
    if OPENBLAS_OVERRIDES & os.environ.keys():
        # OpenBLAS read them when numpy was imported, so the process must restart.
        environment = {name: value for name, value in os.environ.items() if name not in OPENBLAS_OVERRIDES}
        os.execve(sys.executable, sys.orig_argv, environment)
    samplers.warm_up_samplers()
    run_benchmarks(__doc__, DEFAULT_BENCHMARKS | OTHER_BENCHMARKS, list(DEFAULT_BENCHMARKS))
