"""Run coverage-guided fuzzing on cmote's file readers. This needs atheris.

Usage: python -m tests.conformance.fuzz_readers {csv,arff,xlsx,ods} SECONDS

Within 10 seconds and 2 GB, every input must either give a table that can be written again, or raise a ValueError
(not a subclass) with a one-line message.
"""

import argparse
import sys
import tempfile
import zipfile
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import pandas as pd

# atheris is optional, and cmote must not be imported before atheris can instrument it.
lazy import atheris

from tests._io import samples
lazy from cmote._io.read import open_table_file
lazy from cmote._io.table_file import INPUT_ROW_INDEX
lazy from cmote._io.write import write_table

FORMAT_MODULES = ["arff_reader", "arff_writer", "delimited_reader", "delimited_writer", "excel_reader"]
DATES_AND_PRICES_TSV = 'a\tb\tc\ty\n1/13/24 3:04 PM\t"x \\"y\\""\t($3.00)\tA\n5-Jan-68\t5" nail\t$1,200\tB\n'
TEXT_SEEDS = {
    "csv": [*samples.CSV_VARIANTS.values(), *samples.NONCANONICAL_CSVS, samples.MIXED_TYPES_CSV, DATES_AND_PRICES_TSV],
    "arff": [samples.ARFF_SAMPLE, samples.KEEL_SAMPLE, samples.NONCANONICAL_ARFF],
}
SHEET_MEMBERS = {"xlsx": "xl/worksheets/sheet1.xml", "ods": "content.xml"}


class WorkbookTemplate(NamedTuple):
    """The members of a valid workbook's archive, and the name of the one that the fuzzer replaces."""

    members: dict[str, bytes]
    sheet_member: str


def create_workbook_template(path, extension):
    """Write a small workbook with a formula or a merged cell to `path`, and return its content."""
    if extension == "xlsx":
        pd.DataFrame({"a": [1067, 2], "b": ["=A2", pd.Timestamp(0)], "y": ["x", "z"]}).to_excel(path)
    else:
        text_cell = ('office:value-type="string"', "x")
        code_cell = ('office:value-type="float" office:value="7"', "007")
        merged_cell = ('office:value-type="string" table:number-rows-spanned="2"', "z")
        samples.write_ods(path, [text_cell, text_cell], [code_cell, merged_cell], [code_cell])
    with zipfile.ZipFile(path) as archive:
        return WorkbookTemplate({name: archive.read(name) for name in archive.namelist()}, SHEET_MEMBERS[extension])


def check_input(input_path, template, data):
    """Read `data` as a file, or as the sheet of `template` if there is one, and write the result."""
    if template is None:
        input_path.write_bytes(data)
    else:
        with zipfile.ZipFile(input_path, "w") as archive:
            for name, content in (template.members | {template.sheet_member: data}).items():
                archive.writestr(name, content)
    target = None if len(data) % 3 else False  # a third of the inputs are read without a target
    try:
        file = open_table_file(input_path, target)
    except ValueError as error:
        if type(error) is not ValueError or "\n" in str(error):
            raise
        return
    with file:
        frame = file.read_all()
        assert frame.schema == file.schema
        output_path = input_path.with_name("out.arff" if input_path.suffix == ".arff" else "out.csv")
        write_table(output_path, [frame.with_row_index(INPUT_ROW_INDEX)], file, force=True)


def run_fuzzer(extension, seconds, working_directory):
    """Write the seed corpus and fuzz the reader for `extension`. Failing inputs go to the temporary directory."""
    with atheris.instrument_imports(include=["cmote"]):
        for module in "read", "write", *(f"formats.{name}" for name in FORMAT_MODULES):
            import_module(f"cmote._io.{module}")
    input_path = working_directory / f"in.{extension}"
    template = create_workbook_template(input_path, extension) if extension in SHEET_MEMBERS else None
    seeds = TEXT_SEEDS[extension] if template is None else [template.members[template.sheet_member]]
    corpus_directory = working_directory / "corpus"
    corpus_directory.mkdir()
    for index, seed in enumerate(seeds):
        (corpus_directory / str(index)).write_bytes(seed.encode() if isinstance(seed, str) else seed)
    limits = [f"-max_total_time={seconds}", "-timeout=10", "-rss_limit_mb=2048", "-max_len=2048"]
    libfuzzer_arguments = [sys.argv[0], str(corpus_directory), *limits, f"-artifact_prefix={tempfile.gettempdir()}/"]
    atheris.Setup(libfuzzer_arguments, partial(check_input, input_path, template))
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(description="Run coverage-guided fuzzing on cmote's file readers.")
    parser.add_argument("extension", choices=[*TEXT_SEEDS, *SHEET_MEMBERS])
    parser.add_argument("seconds", type=int)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as working_directory:
        run_fuzzer(arguments.extension, arguments.seconds, Path(working_directory))


if __name__ == "__main__":
    main()
