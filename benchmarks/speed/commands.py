"""The command, from process start and from file to file, against scripts that do the same work."""

import sys
from collections import defaultdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import datasets
from benchmarks.markdown import Table, format_duration, format_megabytes, format_ratio, format_shape
from benchmarks.processes import run_catboost, run_cmote, run_python
from benchmarks.runner import Options
from benchmarks.speed.timing import Speedup, report_speedups, time_processes

# The number of training rows of each table. Large tables are scored whole, and small ones on their other rows.
TRAINING_ROW_COUNTS = {"campaign_response": 1_500, "spam": 2_500, "bank": 15_000, "crash_deaths": 15_000}
MIN_LARGE_ROWS = 15_000
RESAMPLE_SCRIPT = """
import sys
import pandas as pd
from imblearn.over_sampling import BorderlineSMOTE
input_path, output_path, file_format = sys.argv[1:]
X = getattr(pd, f"read_{file_format}")(input_path)
y = X.pop("rare")
X, y = BorderlineSMOTE(random_state=0).fit_resample(X, y)
getattr(X.assign(rare=y), f"to_{file_format}")(output_path, index=False)
"""
PANDAS_FORMATS = {".csv": "csv", ".parquet": "parquet", ".xlsx": "excel"}


def benchmark_commands(options: Options) -> list[Table]:
    """`cmote fit`, `predict` and `evaluate` on CSV files, against a script of pandas and CatBoost."""
    speedups = defaultdict(list)
    rows = []
    for source in options.select_tables(datasets.find_tables(options.data_directory, list(TRAINING_ROW_COUNTS))):
        table = source.load(max_rows=sys.maxsize).to_frame()
        table = table.iloc[np.random.default_rng(0).permutation(len(table))]
        training_table = table[: TRAINING_ROW_COUNTS[source.name]]
        scored_table = table if len(training_table) >= MIN_LARGE_ROWS else table[len(training_table) :]
        times = time_commands(training_table, scored_table)
        for command, (seconds, script_seconds) in times.items():
            speedups[f"`cmote {command}`"].append(Speedup(source, script_seconds / seconds))
        cells = [" / ".join(map(format_duration, pair)) for pair in times.values()]
        rows.append([source.name, source.group, format_shape(training_table.shape), f"{len(scored_table):,}", *cells])
    header = ["Table", "Group", "Training rows × columns", "Scored rows", *(f"{name} / script" for name in speedups)]
    return [*report_speedups("Command", speedups, verbose=False), Table(header, rows)]


def time_commands(training_table, scored_table) -> dict[str, list[float]]:
    """Return the time of each command and of the equivalent script."""
    date_columns = training_table.select_dtypes("datetime").columns
    with TemporaryDirectory() as directory:
        names = "training.csv", "labeled.csv", "unlabeled.csv", "output.csv", "model.cmote", "model.cbm"
        training, labeled, unlabeled, output, model, peer_model = (Path(directory, name) for name in names)
        training_table.to_csv(training, index=False)
        scored_table.to_csv(labeled, index=False)
        scored_table.drop(columns="rare").to_csv(unlabeled, index=False)
        arguments = {
            "fit": ([training, "--target", "rare", "-o", model, "--force"], [training]),
            "predict": ([model, unlabeled, "-o", output, "--force"], [unlabeled, output]),
            "evaluate": ([model, labeled], [labeled]),
        }
        return {
            command: time_processes(
                partial(run_cmote, command, *cmote_arguments),
                partial(run_catboost, command, peer_model, *script_arguments, *date_columns),
            )
            for command, (cmote_arguments, script_arguments) in arguments.items()
        }


def benchmark_resample_command(options: Options) -> list[Table]:
    """`cmote resample` in each file format, against a script of pandas and BorderlineSMOTE."""
    speedups = defaultdict(list)
    for size, sources in datasets.list_speed_tables(options.data_directory).items():
        for source in options.select_tables(sources):
            if source.name not in ("oil", "pc1", "aloi", "diamonds"):
                continue
            table = source.load().to_frame()
            # A large workbook takes the script minutes.
            for suffix in PANDAS_FORMATS if size == "small" else [".csv", ".parquet"]:
                with TemporaryDirectory() as directory:
                    input_path = Path(directory, f"input{suffix}")
                    getattr(table, f"to_{PANDAS_FORMATS[suffix]}")(input_path, index=False)
                    seconds, script_seconds = time_processes(
                        partial(run_resample_command, input_path), partial(run_resample_script, input_path)
                    )
                speedups[f"{suffix}, {size}"].append(Speedup(source, script_seconds / seconds))
    return report_speedups("`cmote resample`", speedups, options.verbose)


def benchmark_streaming(options: Options) -> list[Table]:
    """`cmote resample` on generated Parquet files of 1 and 10 million rows. The script would need 18 GB for 10."""
    rows = []
    for row_count, minority_count, methods in [
        (1_000_000, 2_000, ["cmote"]),
        (10_000_000, 2_000, ["cmote"]),
        (10_000_000, 20_000, ["cmote", "importance:5%", "random-under:5%"]),
    ]:
        with TemporaryDirectory() as directory:
            input_path = Path(directory, "input.parquet")
            datasets.write_generated_parquet(input_path, row_count, minority_count)
            for method in methods:
                result = run_resample_command(input_path, "--method", method)
                script_cells = ["", "", ""]
                if row_count == 1_000_000:
                    script = run_resample_script(input_path)
                    speedup = format_ratio(script.seconds / result.seconds)
                    script_cells = [format_duration(script.seconds), format_megabytes(script.peak_bytes), speedup]
                cells = [format_duration(result.seconds), format_megabytes(result.peak_bytes)]
                rows.append([f"`{method}`", f"{row_count:,}", f"{minority_count:,}", *cells, *script_cells])
    return [Table(["Method", "Rows", "Minority", "Time", "Peak memory", "Script", "Its peak memory", "Speedup"], rows)]


def run_resample_command(input_path: Path, *arguments: object):
    output_path = input_path.with_stem("output")
    return run_cmote("resample", input_path, "--target", "rare", "-o", output_path, "--force", *arguments)


def run_resample_script(input_path: Path):
    output_path = input_path.with_stem("output")
    return run_python("-c", RESAMPLE_SCRIPT, input_path, output_path, PANDAS_FORMATS[input_path.suffix])
