"""Borderline-SMOTE from Parquet to Parquet: `cmote resample`, and Spark with one executor and with two.

Spark is timed without the start of its session, and the command is timed whole. Their outputs must be equal.
"""

import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
lazy from pyspark.sql import SparkSession

import cmote
from benchmarks.datasets import write_generated_parquet
from benchmarks.markdown import Table, format_duration, format_ratio
from benchmarks.runner import Options
from benchmarks.speed.commands import run_resample_command

ROW_COUNT = 1_000_000
MINORITY_COUNT = 2_000
PROJECTED_ROW_COUNT = 10**9
PROJECTED_CORE_COUNTS = (64, 512)
SPARK_CONFIG = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.executor.memory": "3g",
    "spark.sql.files.maxPartitionBytes": "64m",
}


def benchmark_spark(options: Options) -> list[Table]:
    """Spark against the command on a million generated rows, and the constants of the cost model in docs/spark.md."""
    command_seconds = {}
    spark_seconds = {}
    fixed_seconds = {}
    with TemporaryDirectory() as directory:
        names = "tiny", "large", "large_minority", "output", "spark_output"
        tiny, large, large_minority, output, spark_output = (Path(directory, f"{name}.parquet") for name in names)
        write_generated_parquet(tiny, 2_000, 40)
        write_generated_parquet(large, ROW_COUNT, MINORITY_COUNT)
        write_generated_parquet(large_minority, ROW_COUNT, 5 * MINORITY_COUNT)
        large_minority_seconds = time_command(large_minority, 1)
        for core_count in 1, 2:
            command_seconds[core_count] = time_command(large, core_count)
            with ProcessPoolExecutor(1, get_context("spawn")) as executor:  # Each run starts its own JVM.
                future = executor.submit(time_spark, [tiny, tiny, large], spark_output, core_count)
                _, fixed_seconds[core_count], spark_seconds[core_count] = future.result()
            if not pl.read_parquet(sorted(spark_output.glob("part-*"))).equals(pl.read_parquet(output)):
                raise RuntimeError(f"Spark with {core_count} executors and the command wrote different rows.")
    rows = [
        [count, *map(format_duration, [seconds, spark_seconds[count], fixed_seconds[count]])]
        for count, seconds in command_seconds.items()
    ]
    pair_seconds = (large_minority_seconds - command_seconds[1]) / (ROW_COUNT * 4 * MINORITY_COUNT)
    variable_seconds = {count: spark_seconds[count] - fixed_seconds[count] for count in spark_seconds}
    row_seconds = variable_seconds[1] / ROW_COUNT - MINORITY_COUNT * pair_seconds
    efficiency = min(variable_seconds[1] / variable_seconds[2] / 2, 1)
    note = (
        f"Two executors are {format_ratio(spark_seconds[1] / spark_seconds[2])} as fast as one. The constants are "
        f"F = {fixed_seconds[2]:.1f} s, r = {row_seconds * 1e6:.1f} µs, p = {pair_seconds * 1e9:.2f} ns and "
        f"e = {efficiency:.2f}."
    )
    projections = []
    for minority_count in 10_000, 200_000, 2_000_000:
        core_seconds = PROJECTED_ROW_COUNT * (row_seconds + minority_count * pair_seconds) / efficiency
        minutes = [(fixed_seconds[2] + core_seconds / count) / 60 for count in PROJECTED_CORE_COUNTS]
        projections.append([f"{minority_count:,} minority rows", *(f"{value:,.1f} min" for value in minutes)])
    core_titles = [f"{count} cores" for count in PROJECTED_CORE_COUNTS]
    return [
        Table(["Cores, or executors of one core", "`cmote resample`", "Spark", "Spark's fixed cost"], rows, note),
        Table(["Projection for a billion rows, not measured", *core_titles], projections),
    ]


def time_command(input_path: Path, core_count: int) -> float:
    return run_resample_command(input_path, "--method", "borderline", "--jobs", core_count).seconds


def time_spark(input_paths: list[Path], output_path: Path, executor_count: int) -> list[float]:
    """Return the time to resample each input, in one session."""
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    os.chdir(output_path.parent)
    builder = SparkSession.builder.master(f"local-cluster[{executor_count},1,3072]").config(map=SPARK_CONFIG)
    durations = []
    with builder.getOrCreate() as spark:
        spark.sparkContext.setLogLevel("ERROR")
        for path in input_paths:
            start_time = time.perf_counter()
            result = cmote.spark.resample(spark.read.parquet(str(path)), "rare", cmote.BorderlineSMOTE(random_state=0))
            result.write.parquet(str(output_path), mode="overwrite")
            durations.append(time.perf_counter() - start_time)
    return durations
