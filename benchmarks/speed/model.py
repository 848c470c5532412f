"""RareEventClassifier's limits of scale, and the cost of its optional features and of the samplers' rules."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import cmote
from benchmarks import datasets
from benchmarks.datasets import Dataset
from benchmarks.markdown import Table, format_duration, format_megabytes
from benchmarks.processes import run_cmote, run_python
from benchmarks.runner import Options
from benchmarks.speed.timing import time_calls

ROW_COUNTS = [2_000, 15_000, 150_000]
FIT_SCRIPT = """
import time
from benchmarks.datasets import generate_dataset
from cmote import RareEventClassifier
dataset = generate_dataset(1_000_000)
model = RareEventClassifier(random_state=0)
start_time = time.perf_counter()
model.fit(dataset.X, dataset.y)
print(time.perf_counter() - start_time)
"""


def benchmark_features(options: Options) -> list[Table]:
    """The cost of text, drift checks, reasons and rules with dependencies: small, large and ten times as large."""
    flights = load_held_out_table("flight_delays", max(ROW_COUNTS))
    bird_strikes = load_held_out_table("bird_strikes", max(ROW_COUNTS))
    bird_strikes = Dataset(bird_strikes.X[["remarks", "phase_of_flt", "height", "speed"]], bird_strikes.y)
    training_set = sample_rows(flights, ROW_COUNTS[1])
    model = cmote.RareEventClassifier(goal="top=5%", random_state=0).fit(training_set.X, training_set.y)
    # A call that takes long is timed only once, so the first calls' imports must happen now.
    fit_model(sample_rows(bird_strikes, 500))
    resample(training_set)
    columns = []
    for row_count in ROW_COUNTS:
        batch = sample_rows(flights, row_count)
        texts = sample_rows(bird_strikes, row_count)
        flagged = batch.X[model.predict(batch.X) == 1]
        calls = {
            "`fit` with a text column": partial(fit_model, texts),
            "`fit` with `text_features=None`": partial(fit_model, texts, text_features=None),
            "`predict_proba`, with its drift check": partial(model.predict_proba, batch.X),
            "`check_drift`, the full report": partial(model.check_drift, batch.X),
            "`explain` and three reasons for the flagged 5%": partial(format_reasons, model, flagged),
            "`CoverSMOTE` with rules and dependencies": partial(resample, batch),
            "`CoverSMOTE` with `rules=None`": partial(resample, batch, rules=None),
        }
        columns.append(time_calls(calls))
    rows = [[title, *(format_duration(column[title]) for column in columns)] for title in columns[0]]
    return [Table(["Call", *(f"{row_count:,} rows" for row_count in ROW_COUNTS)], rows)]


def benchmark_model_scale(options: Options) -> list[Table]:
    """Fitting a million rows, scoring one row, and `cmote predict` on a file of 10 million rows."""
    fit_result = run_python("-c", FIT_SCRIPT)
    fit_cells = format_duration(float(fit_result.output)), format_megabytes(fit_result.peak_bytes)
    rows = [["`fit` on 1,000,000 × 30, generated", *fit_cells]]
    for name in "late_loans", "bird_strikes":
        dataset = load_held_out_table(name, 5_000)
        call = partial(fit_model(dataset).predict_proba, dataset.X[:1])
        seconds = time_calls({name: call}, min_seconds=0.5)[name]
        rows.append([f"`predict_proba` on one row of {name}, as a pandas frame", format_duration(seconds), ""])
    with TemporaryDirectory() as directory:
        training_path, input_path, output_path = (Path(directory, f"{name}.parquet") for name in ("a", "b", "c"))
        model_path = Path(directory, "model.cmote")
        datasets.write_generated_parquet(training_path, 20_000, 400)
        datasets.write_generated_parquet(input_path, 10_000_000, 200_000)
        run_cmote("fit", training_path, "--target", "rare", "-o", model_path)
        result = run_cmote("predict", model_path, input_path, "-o", output_path)
    predict_cells = format_duration(result.seconds), format_megabytes(result.peak_bytes)
    rows.append(["`cmote predict` on a Parquet file of 10,000,000 × 30, generated", *predict_cells])
    return [Table(["Task", "Time", "Peak memory"], rows)]


def load_held_out_table(name: str, max_rows: int) -> Dataset:
    (source,) = datasets.find_tables(None, [name])
    return source.load(max_rows=max_rows)


def sample_rows(dataset: Dataset, row_count: int) -> Dataset:
    """Draw `row_count` rows, with replacement only if the table has fewer."""
    indices = np.random.default_rng(0).choice(len(dataset.y), row_count, replace=row_count > len(dataset.y))
    return Dataset(dataset.X.iloc[indices].reset_index(drop=True), dataset.y[indices])


def fit_model(dataset: Dataset, **params: object) -> cmote.RareEventClassifier:
    return cmote.RareEventClassifier(random_state=0, **params).fit(dataset.X, dataset.y)


def format_reasons(model: cmote.RareEventClassifier, X: pd.DataFrame) -> None:
    model.explain(X).format_reasons(3)


def resample(dataset: Dataset, **params: object) -> None:
    cmote.CoverSMOTE(random_state=0, **params).fit_resample(dataset.X, dataset.y)
