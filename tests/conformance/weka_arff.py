"""Check that cmote and WEKA read each other's ARFF files identically.

Usage: python -m tests.conformance.weka_arff WEKA_JAR

This needs a JDK, and docs/c45.md explains how to get the jar. cmote writes random tables, and WEKA reads them. WEKA
then saves each in dense and in sparse form, and both programs read those files. The exit status is 1 on any mismatch.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl

from cmote._io.read import open_table_file
from cmote._io.write import write_table
from tests._io.samples import make_random_table

TABLE_COUNT = 200
EDGE_CASE_STRINGS = ["?", "", "<null>", " a", "a\xa0", "\x1e", "\x7f", "\x85", "\u2028", "{", "%", "\\n", "@data", "😀"]
# WEKA cannot read its own output for this string, so only every tenth table has it.
UNREADABLE_STRING = "\x01"


def read_with_weka(jar_path, input_directory, output_directory=None):
    """Map each file name to the header and rows that WEKA reads, or to its error message.

    If `output_directory` is given, WEKA also saves each table there.
    """
    program = Path(__file__).with_name("ArffDump.java")
    command = ["java", "-Duser.timezone=UTC", "-Dfile.encoding=UTF-8", "-cp", jar_path, program, input_directory]
    if output_directory is not None:
        command.append(output_directory)
    return dict(map(json.loads, subprocess.check_output(command, text=True).splitlines()))


def convert_to_weka_rows(table):
    """Return the header and rows of `table` as WEKA stores them: floats, strings and epoch milliseconds."""
    table = table.with_columns(pl.col(pl.Boolean, pl.Time).cast(pl.String), pl.col(pl.Date, pl.Datetime).dt.epoch("ms"))
    return [table.columns, *map(list, table.with_columns(pl.col(pl.Int64).cast(pl.Float64)).rows())]


def write_random_tables(output_directory):
    """Write TABLE_COUNT ARFF files, and map each file name to the rows that WEKA should read from it."""
    expected_rows = {}
    parquet_path = output_directory / "table.parquet"
    for seed in range(TABLE_COUNT):
        table = make_random_table(seed)
        strings = [UNREADABLE_STRING, *EDGE_CASE_STRINGS] if seed % 10 == 0 else EDGE_CASE_STRINGS
        table.insert_column(0, pl.Series("edge_case", random.Random(seed).choices(strings, k=table.height)))
        table.write_parquet(parquet_path)
        with open_table_file(parquet_path) as file:
            write_table(output_directory / f"{seed}.arff", [table], file)
        parquet_path.unlink()
        expected_rows[f"{seed}.arff"] = convert_to_weka_rows(table)
    return expected_rows


def check_cmote_output(jar_path, cmote_directory, weka_directory):
    """Return whether WEKA reads cmote's files correctly. WEKA saves its copies in `weka_directory`."""
    expected_rows = write_random_tables(cmote_directory)
    actual_rows = read_with_weka(jar_path, cmote_directory, weka_directory)
    mismatches = [name for name in expected_rows if actual_rows[name] != expected_rows[name]]
    print(f"WEKA read {TABLE_COUNT - len(mismatches)} of cmote's {TABLE_COUNT} files correctly.", *mismatches)
    return not mismatches


def check_weka_output(jar_path, weka_directory):
    """Return whether cmote and WEKA agree on each file that WEKA saved and can read back."""
    results = read_with_weka(jar_path, weka_directory)
    expected_rows = {name: rows for name, rows in results.items() if isinstance(rows, list)}
    mismatches = []
    for name, rows in expected_rows.items():
        with open_table_file(weka_directory / name, target=False) as file:
            if convert_to_weka_rows(file.read_all()) != rows:
                mismatches.append(name)
    match_count = len(expected_rows) - len(mismatches)
    print(f"cmote read {match_count} of WEKA's {len(expected_rows)} readable files correctly.", *mismatches)
    return not mismatches


def main():
    parser = argparse.ArgumentParser(description="Check that cmote and WEKA read each other's ARFF files identically.")
    parser.add_argument("jar_path", metavar="WEKA_JAR")
    jar_path = parser.parse_args().jar_path
    with tempfile.TemporaryDirectory() as cmote_directory, tempfile.TemporaryDirectory() as weka_directory:
        writer_conforms = check_cmote_output(jar_path, Path(cmote_directory), Path(weka_directory))
        reader_conforms = check_weka_output(jar_path, Path(weka_directory))
    return 0 if writer_conforms and reader_conforms else 1


if __name__ == "__main__":
    sys.exit(main())
