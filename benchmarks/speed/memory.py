"""The peak memory of samplers on generated arrays."""

from benchmarks.markdown import Table, format_megabytes, format_shape
from benchmarks.processes import run_python
from benchmarks.runner import Options

RESAMPLE_SCRIPT = """
import sys
import numpy as np, psutil, cmote
sampler_name, dtype = sys.argv[1:3]
row_count, column_count, minority_count = map(int, sys.argv[3:])
def resample(row_count, minority_count):
    X = np.random.default_rng(0).random((row_count, column_count), dtype)
    y = np.arange(row_count) < minority_count
    return X, y, *getattr(cmote, sampler_name)().fit_resample(X, y)
resample(1000, 200)
print(psutil.Process().memory_info().rss)
print(sum(array.nbytes for array in resample(row_count, minority_count)))
"""


def benchmark_memory(options: Options) -> list[Table]:
    """A sampler's peak memory, including its input, above that of a process that has made one small call."""
    rows = []
    for sampler_name, dtype, shape, minority_count in [
        ("CMOTE", "float64", (300_000, 30), 6_000),
        ("CMOTE", "float32", (3_000_000, 4), 60_000),
        ("CMOTE", "float32", (30_000, 500), 9_000),
        ("MWMOTE", "float64", (60_000, 10), 20_000),
    ]:
        result = run_python("-c", RESAMPLE_SCRIPT, sampler_name, dtype, *shape, minority_count)
        baseline_bytes, data_bytes = map(int, result.output.split())
        sizes = map(format_megabytes, [data_bytes, result.peak_bytes - baseline_bytes])
        rows.append([f"`{sampler_name}`", f"{format_shape(shape)} ({minority_count:,}), {dtype}", *sizes])
    return [Table(["Sampler", "Rows × columns (minority)", "Input and output", "Peak memory"], rows)]
