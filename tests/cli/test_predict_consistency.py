"""One table, saved in many ways, gets the same probabilities whole and row by row, from the command and in Python.

tests/spark/test_predict.py scores the same table on Spark.
"""

from dataclasses import dataclass
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pytest

from cmote import load_model
from tests.orders import make_orders

SCORED_ROW_COUNT = 12  # more than the encoder reads cell by cell


@dataclass(frozen=True)
class TextDialect:
    """The conventions with which a program exports the table as text."""

    delimiter: str = ","
    has_decimal_comma: bool = False
    date_format: str = "%Y-%m-%d"
    rate_suffix: str = ""
    missing_token: str = ""
    has_header: bool = True

    def write_table(self, frame, path):
        frame.with_columns(pl.col("rate").cast(str) + self.rate_suffix).write_csv(
            path,
            separator=self.delimiter,
            decimal_comma=self.has_decimal_comma,
            date_format=self.date_format,
            datetime_format=f"{self.date_format} %H:%M:%S",
            null_value=self.missing_token,
            include_header=self.has_header,
        )


DIALECTS = [
    TextDialect(),
    TextDialect(";", has_decimal_comma=True, date_format="%d.%m.%Y", rate_suffix="%"),
    TextDialect(";", date_format="%m.%d.%y", missing_token="null"),
    TextDialect("\t", has_decimal_comma=True, date_format="%d/%m/%Y", has_header=False),
    TextDialect(date_format="%m/%d/%Y", rate_suffix="%", missing_token="n/a"),
]

# Each expression changes how a column is stored, but not what it means.
REPRESENTATIONS = [
    pl.col("zip").cast(int),
    pl.col("zip").cast(float),
    pl.col("code").replace("101", "101.0"),
    pl.col("code").cast(pl.Categorical),
    pl.col("shop").str.to_uppercase(),
    pl.col("is_gift").cast(int),
    pl.col("is_gift").replace_strict([True, False], ["yes", "no"]),
    pl.col("opened_on").cast(str),
    pl.col("opened_on").cast(pl.Datetime("ms")),
    pl.col("created_at").cast(pl.Datetime("ns")),
]
CONTAINER_FACTORIES = [
    pl.DataFrame.clone,
    pl.DataFrame.to_arrow,
    pl.DataFrame.to_pandas,
    pl.DataFrame.rows,
    lambda frame: frame.cast(pl.String),
    lambda frame: np.array(frame.rows(), object),
    lambda frame: pd.DataFrame(
        [[*row[:4], UUID(row[4]), *row[5:]] for row in frame.rows()], columns=frame.columns, dtype=object
    ),
]


@pytest.mark.parametrize("seed", range(len(DIALECTS)))
def test_probabilities_are_independent_of_format_and_batch(run_command, seed):
    rng = np.random.default_rng(seed)
    dialect = DIALECTS[seed]
    table = make_orders(400, seed)
    dialect.write_table(table.select("label", pl.exclude("label")), "train.csv")
    target = "label" if dialect.has_header else "column_1"
    assert run_command("fit", "train.csv", "-t", target, "-o", "m.cmote")[0] == 0
    model = load_model("m.cmote")
    X = table.drop("label").head(SCORED_ROW_COUNT)
    fitted_names = dict(zip(X.columns, model.feature_names_in_.tolist(), strict=True))
    expected = model.predict_proba(X.rename(fitted_names))[:, 0]
    assert expected.max() > 10 * expected.min()

    def score_file(path):
        exit_code, _, stderr = run_command("predict", "m.cmote", path, "-o", "out.parquet", "--force")
        if exit_code:
            raise ValueError(stderr)
        return pl.read_parquet("out.parquet")["cmote_probability_fraud"].to_numpy()

    def score_everywhere(frame, rows):
        named_frame = frame[rows].rename(fitted_names)
        for make_container in CONTAINER_FACTORIES:
            yield model.predict_proba(make_container(named_frame))[:, 0]
        dialect.write_table(frame[rows], "new.csv")
        yield score_file("new.csv")
        named_frame.write_parquet("new.parquet")
        yield score_file("new.parquet")
        named_frame.write_csv("standard.csv")
        named_frame.write_excel("new.xlsx")
        for path in "standard.csv", "new.xlsx":
            try:
                yield score_file(path)
            except ValueError as error:
                # A file with other conventions may be refused, but only for a column to which they apply.
                is_ambiguous = {"amount": dialect.has_decimal_comma, "rate": dialect.rate_suffix}
                if not any(
                    f"column {fitted_names[name]!r}" in str(error) for name in is_ambiguous if is_ambiguous[name]
                ):
                    raise

    for rows in [slice(None), *(slice(row, row + 1) for row in range(0, SCORED_ROW_COUNT, 2))]:
        variant = X
        for index in rng.choice(len(REPRESENTATIONS), 3, replace=False):
            variant = variant.with_columns(X.select(REPRESENTATIONS[index]))
        for interface_index, actual in enumerate(score_everywhere(variant, rows)):
            np.testing.assert_allclose(
                actual, expected[rows], rtol=1e-3, err_msg=f"{interface_index}: {variant[rows].rows()}"
            )
