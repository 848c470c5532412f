import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from cmote import RareEventClassifier, load_model, read_table
from tests.payments import make_payments

TABLE = make_payments()
OUTPUT_COLUMNS = ["cmote_prediction", "cmote_probability_fraud", "cmote_probability_ok"]
HEADER = "amount,zip,day,abroad"


@pytest.fixture(scope="module")
def fitted_model():
    frame = TABLE.to_pandas()
    return RareEventClassifier(random_state=0).fit(frame.drop(columns="label"), frame["label"])


@pytest.fixture
def model(run_command, fitted_model):
    fitted_model.save("m.cmote")
    return fitted_model


def read_probabilities(path="out.csv"):
    frame = read_table(path, False, lenient=True)[0]
    return frame.select(pl.col("^cmote_probability_.*$")).to_numpy()


@pytest.mark.parametrize("extension", ["csv", "parquet", "xlsx"])
def test_predict_matches_library(run_command, model, extension):
    table = TABLE.select(reversed(TABLE.columns))
    getattr(table, f"write_{extension.replace('xlsx', 'excel')}")(f"in.{extension}")
    exit_code, stdout, _ = run_command("predict", "m.cmote", f"in.{extension}", "-o", f"out.{extension}")
    outputs = model.predict(TABLE), *model.predict_proba(TABLE).T
    expected = table.hstack(
        [pl.Series(name, values.tolist()) for name, values in zip(OUTPUT_COLUMNS, outputs, strict=True)]
    )
    assert exit_code == 0
    assert_frame_equal(read_table(f"out.{extension}", False)[0], expected, check_exact=True)
    assert f"fraud for {(outputs[0] == 'fraud').sum()} rows" in stdout


def test_input_cells_are_written_verbatim(run_command, model):
    lines = [
        "due;amount;zip;day;abroad;size",
        "01/02/2024;1.200,50;80331;25.03.2024;TRUE;1",
        "03/04/2024;7;1067;;FALSE;2",
    ]
    lines.append("05/06/2024;NA;99999;01.04.2024;FALSE;big")
    Path("in.csv").write_text("\n".join(lines))
    exit_code, stdout, stderr = run_command("predict", "m.cmote", "in.csv", "-o", "-")
    assert (exit_code, [line.rsplit(";", 3)[0] for line in stdout.splitlines()]) == (0, lines)
    assert "Wrote 3 rows to standard output" in stderr
    Path("out.csv").write_text(stdout)
    parsed = {"amount": [1200.5, 7, None], "zip": ["80331", "1067", "99999"], "day": ["2024-03-25", None, "2024-04-01"]}
    assert np.array_equal(read_probabilities(), model.predict_proba(pl.DataFrame(parsed | {"abroad": [1, 0, 0]})))


def test_parquet_dtypes_are_preserved(run_command, model):
    table = TABLE.filter(pl.col("zip") == "80331")
    retyped = table.with_columns(pl.col("zip").cast(int), pl.col("amount").cast(str))
    retyped.write_parquet("in.parquet")
    retyped.clear().write_parquet("none.parquet")
    assert run_command("predict", "m.cmote", "in.parquet", "-o", "out.parquet")[0] == 0
    assert_frame_equal(pl.read_parquet("out.parquet").drop(OUTPUT_COLUMNS), retyped)
    assert np.array_equal(read_probabilities("out.parquet"), model.predict_proba(table))
    assert run_command("predict", "m.cmote", "none.parquet", "-o", "none.csv")[0] == 0
    assert Path("none.csv").read_text().strip().split(",") == [*table.columns, *OUTPUT_COLUMNS]


def test_batched_prediction_matches_single_call(run_command, model):
    table = pl.concat([TABLE] * 6)  # more than the first block of a text file
    table.write_csv("in.csv")
    assert run_command("predict", "m.cmote", "in.csv", "-o", "out.csv")[0] == 0
    assert [
        line.rsplit(",", 3)[0] for line in Path("out.csv").read_text().splitlines()
    ] == table.write_csv().splitlines()
    assert read_probabilities() == pytest.approx(model.predict_proba(table), abs=1e-6)


def test_labels_and_categories_keep_training_file_format(run_command):
    is_fraud = pl.col("label") == "fraud"
    kind = pl.when(is_fraud).then(pl.lit("?")).when("abroad").then(pl.lit("card"))
    table = TABLE.select(
        kind=kind, shop=pl.col("serial") % 3, label=is_fraud.replace_strict([True, False], ["+1", "-1"])
    )
    table.write_csv("in.csv")
    Path("new.csv").write_text("kind,shop\n?,A7\ncard,1\n")
    assert run_command("fit", "in.csv", "-o", "m.cmote", "--categorical", "shop")[0] == 0
    assert run_command("predict", "m.cmote", "new.csv", "-o", "out.csv")[0] == 0
    output = pl.read_csv("out.csv", infer_schema=False)
    assert output.columns[3:] == ["cmote_probability_-1", "cmote_probability_+1"]
    assert output[:, :3].rows() == [("?", "A7", "+1"), ("card", "1", "-1")]


def test_prediction_is_independent_of_unicode_form_and_header_case(run_command):
    shop = pl.when(pl.col("label") == "fraud").then(pl.lit("café")).when("abroad").then(pl.lit("web"))
    model = RareEventClassifier(random_state=0).fit(TABLE.select("zip", shop=shop), TABLE["label"])
    model.save("m.cmote")
    Path("in.csv").write_text("ZIP,Shop\n01067,cafe\u0301\n1067,\n1067,n/a\n1067,Web\n", encoding="utf-8")
    stdout = run_command("predict", "m.cmote", "in.csv", "-o", "out.csv")[1]
    parsed = pl.DataFrame({"zip": ["01067", "1067", "1067", "1067"], "shop": ["café", None, None, "other"]})
    assert np.array_equal(read_probabilities(), model.predict_proba(parsed))
    assert "treated 'Web' in 'Shop' as an unseen category, though the model has 'web'" in stdout


def test_model_without_feature_names_reads_columns_by_index(run_command):
    X = np.random.default_rng(0).normal(size=(200, 2))
    model = RareEventClassifier(random_state=0).fit(X, X[:, 0] > 1)
    model.save("m.cmote")
    np.savetxt("in.csv", X, delimiter=",")
    np.savetxt("wide.csv", np.hstack([X, X]), delimiter=",")
    assert run_command("predict", "m.cmote", "in.csv", "-o", "out.csv")[0] == 0
    assert np.array_equal(read_probabilities(), model.predict_proba(X))
    assert (
        "has 4 columns, but the model was fitted on 2 columns"
        in run_command("predict", "m.cmote", "wide.csv", "-o", "-")[2]
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{HEADER}\n1,a,2024-01-02,true\nlots,a,2024-01-02,true", "line 3, column 'amount': 'lots' is not"),
        (f"{HEADER}\n1,a,2024-01-02,true\ntrue,a,2024-01-02,true", "line 3, column 'amount': 'true' is not"),
        (f"{HEADER}\n1,a,2024-01-02,true\n2,a,soon,true", "line 3, column 'day': 'soon' is not"),
        (f"{HEADER}\n1,a,2024-01-02,true\n2,a,2024-01-02,maybe", "line 3, column 'abroad': 'maybe' is not"),
        (f"{HEADER}\n1,a,,true\n2,a,,true\ninf,a,,true", "line 4: Column 'amount' contains infinity;"),
        ("amounts,zip,day,abroad\n1,a,,true", "missing required columns: 'amount'. If 'amounts' is 'amount'"),
        (f"{HEADER},cmote_prediction\n1,a,,true,ok", "already has the column 'cmote_prediction'"),
    ],
)
def test_invalid_input_writes_nothing(run_command, model, text, message):
    Path("in.csv").write_text(text)
    exit_code, _, stderr = run_command("predict", "m.cmote", "in.csv", "-o", "out.csv")
    assert (exit_code, message in stderr) == (1, True), stderr
    assert sorted(path.name for path in Path().iterdir()) == ["in.csv", "m.cmote"]


def test_small_file_is_scored_without_heavy_imports(model):
    TABLE.write_csv("in.csv")
    blocked_modules = ["sklearn", "lightgbm", "numba", "scipy"]
    program = f"import sys; sys.modules.update(dict.fromkeys({blocked_modules})); from cmote.cli import main; main()"
    subprocess.run([sys.executable, "-c", program, "predict", "m.cmote", "in.csv", "-o", "out.csv"], check=True)
    assert np.array_equal(read_probabilities(), model.predict_proba(TABLE))


def test_inputs_are_never_overwritten(run_command, model):
    TABLE.write_csv("in.csv")
    model.save("model.dat")
    for output in "in.csv", "model.dat":
        assert "is the input file" in run_command("predict", "model.dat", "in.csv", "-o", output, "--force")[2]
    assert "in.csv is not a cmote model" in run_command("predict", "in.csv", "m.cmote", "-o", "out.csv")[2]


def test_two_digit_years_use_century_of_training_file(run_command):
    rows = (f"14.03.{year},{'old' if year < 45 else 'young'}\n" for year in [*range(35, 95)] * 5)
    Path("train.csv").write_text("born,age\n" + "".join(rows))
    Path("new.csv").write_text("born\n14.03.38\n")
    assert run_command("fit", "train.csv", "-t", "age", "-o", "born.cmote")[0] == 0
    assert run_command("predict", "born.cmote", "new.csv", "-o", "out.csv")[0] == 0
    assert pl.read_csv("out.csv")["cmote_prediction"].to_list() == ["old"]


def test_file_without_rows_gives_header(run_command, model):
    Path("in.csv").write_text(f"{HEADER}\n")
    exit_code, stdout, _ = run_command("predict", "m.cmote", "in.csv", "-o", "-", "--top", "5", "--reasons", "1")
    assert exit_code == 0
    assert stdout.strip().split(",") == [*HEADER.split(","), *OUTPUT_COLUMNS, "cmote_reason_1"]


@pytest.mark.parametrize("output", ["out.csv", "-"])
def test_broken_column_writes_nothing_unless_allowed(run_command, model, output):
    TABLE.with_columns(amount=None).write_csv("in.csv")
    exit_code, stdout, stderr = run_command("predict", "m.cmote", "in.csv", "-o", output)
    assert exit_code == 1
    assert "'amount' is missing in 100% of the rows" in stderr
    assert not stdout
    assert not Path("out.csv").exists()
    exit_code, stdout, stderr = run_command("predict", "m.cmote", "in.csv", "-o", output, "--allow-drift")
    assert exit_code == 0
    assert "'amount' is missing" in stdout + stderr


def test_milder_drift_is_in_summary(run_command, model):
    TABLE.with_columns(pl.col("amount") * 6).write_csv("in.csv")
    exit_code, stdout, _ = run_command("predict", "m.cmote", "in.csv", "-o", "out.csv")
    assert exit_code == 0
    assert "Drift: 'amount' has another distribution" in stdout
    assert "The model flags" in stdout


def test_goal_replaces_saved_goal(run_command, model):
    TABLE.write_csv("in.csv")
    assert run_command("predict", "m.cmote", "in.csv", "-o", "out.csv", "--goal", "top=40%")[0] == 0
    expected = load_model("m.cmote").set_goal("top=40%").predict(TABLE).tolist()
    assert pl.read_csv("out.csv")["cmote_prediction"].to_list() == expected != model.predict(TABLE).tolist()
    assert run_command("predict", "m.cmote", "in.csv", "-o", "-", "--goal", "top=40%", "--top", "3")[0] == 2


@pytest.mark.parametrize("extension", ["csv", "parquet"])
@pytest.mark.parametrize("top_count", [1, 100, 5000])
def test_top_flags_exact_count_despite_ties(run_command, model, extension, top_count):
    table = pl.concat([TABLE] * 6)
    getattr(table, f"write_{extension}")(f"in.{extension}")
    assert run_command("predict", "m.cmote", f"in.{extension}", "-o", "out.parquet", "--top", top_count)[0] == 0
    output = pl.read_parquet("out.parquet")
    expected = np.argsort(-output["cmote_probability_fraud"].to_numpy(), kind="stable")[:top_count]
    assert (output["cmote_prediction"] == "fraud").arg_true().to_list() == sorted(expected)


def test_top_with_several_classes_flags_minority_classes(run_command):
    labels = TABLE.select(pl.when(pl.col("label") == "ok", "abroad").then(pl.lit("late")).otherwise("label"))
    RareEventClassifier(random_state=0).fit(TABLE.drop("label"), labels.to_series()).save("m.cmote")
    TABLE.write_csv("in.csv")
    assert run_command("predict", "m.cmote", "in.csv", "-o", "out.csv", "--top", "90", "--reasons", "1")[0] == 0
    output = pl.read_csv("out.csv").sort("cmote_probability_ok", maintain_order=True)
    assert set(output["cmote_prediction"][:90]) == {"fraud", "late"}
    assert set(output["cmote_prediction"][90:]) == {"ok"}


@pytest.mark.parametrize("name", ["=1+1", "-amount", "@amount"])
def test_reasons_of_flagged_rows_stay_text(run_command, name):
    table = TABLE.rename({"amount": name})
    model = RareEventClassifier(random_state=0).fit(table.select(name), table["label"])
    model.save("m.cmote")
    table.write_csv("in.csv")
    for output in "out.csv", "out.xlsx":
        assert run_command("predict", "m.cmote", "in.csv", "-o", output, "--reasons", "1")[0] == 0
    reasons = np.where(model.predict(table) == "fraud", np.ravel(model.explain(table).format_reasons(1)), None).tolist()
    assert any(reason.startswith(name) for reason in filter(None, reasons))
    assert pl.read_csv("out.csv")["cmote_reason_1"].to_list() == [reason and f"'{reason}" for reason in reasons]
    cells = [row[-1] for row in openpyxl.load_workbook("out.xlsx").active.iter_rows(min_row=2)]
    assert [cell.value for cell in cells] == reasons
    assert all(cell.data_type == "s" for cell in cells if cell.value)


def test_number_that_matches_two_categories_is_rejected(run_command, model):
    TABLE.with_columns(pl.col("zip").cast(int)).write_parquet("in.parquet")
    exit_code, _, stderr = run_command("predict", "m.cmote", "in.parquet", "-o", "out.csv")
    assert exit_code == 1
    assert "Column 'zip': 1067 matches several categories" in stderr


def test_summary_names_column_with_another_decimal_separator(run_command):
    TABLE.select("amount", "abroad", "label").write_csv("train.csv", separator=";", decimal_comma=True)
    assert run_command("fit", "train.csv", "-o", "m.cmote")[0] == 0
    for amount, has_note in ("9,5", False), ("9", False), ("279.53", True):
        Path("new.csv").write_text(f"amount;abroad\n{amount};true\n")
        stderr = run_command("predict", "m.cmote", "new.csv", "-o", "-")[2]
        assert ("read 'amount' with another decimal separator" in stderr) == has_note, stderr
