"""Write random tables in each format, and read them back."""

import polars as pl
import pytest

from cmote._io.read import open_table_file
from cmote._io.write import write_table
from tests._io.samples import make_random_table


@pytest.mark.parametrize("extension", ["csv", "tsv.gz", "parquet", "xlsx", "arff", "dat"])
@pytest.mark.parametrize("seed", range(12))
def test_random_table_round_trips(tmp_path, extension, seed):
    table = make_random_table(seed)
    table.write_parquet(tmp_path / "in.parquet")
    with open_table_file(tmp_path / "in.parquet") as file:
        write_table(tmp_path / f"out.{extension}", table.iter_slices(17), file)
    with open_table_file(tmp_path / f"out.{extension}") as file:
        actual = file.read_all()
    if extension in ("arff", "dat"):  # ARFF has no boolean or time type
        table = table.with_columns(pl.col(pl.Boolean, pl.Time).cast(pl.String))
    assert actual.to_dicts() == table.to_dicts()
