"""Compare the fit time of C45Classifier with that of WEKA's J48.

Usage: python -m benchmarks.speed.weka --jar PATH

Each time is the fastest fit in half a second of repeats. Only cmote's times include converting the table.
A JDK must be on the path. docs/c45.md says how to get weka.jar.
"""

import argparse
import subprocess
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import polars as pl

import cmote
from benchmarks.datasets import find_keel_file
from benchmarks.markdown import Table, format_duration, format_ratio, format_shape, format_tables
from benchmarks.speed.timing import time_calls

# The driver's class comment describes the request and the response.
DRIVER_PATH = Path(__file__).parents[2] / "tests" / "conformance" / "WekaDriver.java"
WIRE_DTYPE = np.dtype(">f8")
RESPONSE_LENGTH = 3
TIMEOUT_SECONDS = 60
WARMUP_SECONDS = 0.4
MEASUREMENT_SECONDS = 0.5
DATASETS = [
    *["haberman", "ecoli1", "glass1", "wisconsin", "pima", "crx", "vehicle1", "ionosphere", "yeast3", "car"],
    *["movement_libras", "segment0", "splice", "abalone19", "page-blocks0", "nursery", "kr-vs-k"],
]
OVERSAMPLED_DATASETS = ["glass1", "yeast3", "page-blocks0"]
WEIGHTED_DATASETS = ["pima", "segment0"]


class TrainingSet(NamedTuple):
    """One row of the benchmark. Categorical columns have the dtype `pl.Enum`."""

    title: str
    X: pl.DataFrame
    y: pl.Series
    weights: np.ndarray | None = None


def load_training_sets():
    """Return the KEEL datasets, then a few of them after SMOTE, then a few with missing values and weights."""
    tables = {name: cmote.read_table(find_keel_file(name)) for name in DATASETS}
    training_sets = [TrainingSet(name, X, y) for name, (X, y) in tables.items()]
    for name in OVERSAMPLED_DATASETS:
        X, y = cmote.SMOTE(random_state=0).fit_resample(*tables[name])
        training_sets.append(TrainingSet(f"{name} after SMOTE", X, y))
    for name in WEIGHTED_DATASETS:
        X, y = tables[name]
        rng = np.random.RandomState(0)
        X = pl.DataFrame([column.clone().scatter(np.flatnonzero(rng.rand(len(y)) < 0.1), None) for column in X])
        weights = rng.uniform(0.1, 3, len(y)) * (rng.rand(len(y)) > 0.03)
        training_sets.append(TrainingSet(f"{name} + missing + weights", X, y, weights))
    return training_sets


def encode_as_floats(X):
    """Return the frame `X` as a float matrix, with categories as their codes and nulls as NaN."""
    return X.select(pl.all().to_physical().cast(pl.Float64)).to_numpy()


def time_weka_fit(process, training_set, min_duration):
    """Return the fastest time, in seconds, of J48 fits that the driver `process` repeats for `min_duration` seconds."""
    title, X, y, weights = training_set
    if y.dtype != pl.Enum:
        y = y.cast(pl.String).cast(pl.Enum(sorted(set(map(str, y)))))
    category_counts = [len(dtype.categories) if dtype == pl.Enum else -1 for dtype in [*X.dtypes, y.dtype]]
    defaults = cmote.C45Classifier()
    request = [
        [defaults.confidence, defaults.min_leaf, min_duration, TIMEOUT_SECONDS, len(category_counts), *category_counts],
        [len(y)],
        np.column_stack([np.ones(len(y)) if weights is None else weights, encode_as_floats(X), y.to_physical()]),
        [0],  # no test rows
    ]
    process.stdin.write(b"".join(np.asarray(section, WIRE_DTYPE).tobytes() for section in request))
    process.stdin.flush()
    response = np.frombuffer(process.stdout.read(WIRE_DTYPE.itemsize * RESPONSE_LENGTH), WIRE_DTYPE)
    if len(response) == 0:
        raise RuntimeError(f"WEKA exited with code {process.wait()} on {title}.")
    return response[0]


def time_cmote_fits(training_set):
    """Return the fastest fit times, in seconds, from a float array and from a polars frame."""
    _, X, y, weights = training_set
    categorical_indices = [index for index, dtype in enumerate(X.dtypes) if dtype == pl.Enum]
    _, class_codes = np.unique(y.to_numpy(), return_inverse=True)
    array_classifier = cmote.C45Classifier(categorical_features=categorical_indices)
    fit_array = partial(array_classifier.fit, encode_as_floats(X), class_codes, weights)
    fit_frame = partial(cmote.C45Classifier().fit, X, y, weights)
    return time_calls({"array": fit_array, "frame": fit_frame}, min_seconds=MEASUREMENT_SECONDS).values()


def print_comparison(process):
    """Time both implementations on every training set, and print a Markdown table."""
    training_sets = load_training_sets()
    for training_set in training_sets * 2:  # warms up both JIT compilers
        time_weka_fit(process, training_set, WARMUP_SECONDS)
        cmote.C45Classifier().fit(training_set.X, training_set.y, training_set.weights)

    rows = []
    speedups = []
    for training_set in training_sets:
        weka_seconds = time_weka_fit(process, training_set, MEASUREMENT_SECONDS)
        array_seconds, frame_seconds = time_cmote_fits(training_set)
        speedups.append([weka_seconds / array_seconds, weka_seconds / frame_seconds])
        cells = [format_shape(training_set.X.shape), format_duration(weka_seconds), *map(format_ratio, speedups[-1])]
        rows.append([training_set.title, *cells])
    rows.append(
        ["Geometric mean", "", "", *(format_ratio(geometric_mean(column)) for column in np.transpose(speedups))]
    )
    print(format_tables([Table(["Table", "Rows × columns", "WEKA", "Speedup, array", "Speedup, frame"], rows)]))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jar", type=Path, required=True, help="the path of weka.jar from WEKA 3.9")
    jar_path = parser.parse_args().jar
    if not jar_path.is_file():
        parser.error(f"--jar must be a file; got {jar_path}")
    command = ["java", "--add-opens", "java.base/java.lang=ALL-UNNAMED", "-Xss256m", "-cp", jar_path, DRIVER_PATH]
    # Leaving the block closes the driver's standard input, which ends it.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        print_comparison(process)


if __name__ == "__main__":
    main()
