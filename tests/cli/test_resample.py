import io
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from cmote import CMOTE, read_table
from cmote._io.table_file import TableFile
from cmote._registry import OVER_SAMPLERS
from tests.data import PUBLIC_DATASETS_DIRECTORY, YEAST_PATH, make_blobs, make_mixed_frame


def test_resample_matches_library_and_prints_summary(run_command):
    exit_code, stdout, stderr = run_command(
        "resample", YEAST_PATH, "-o", "out.csv", "--seed", 3, "--set", "select=density"
    )
    sampler = CMOTE(random_state=3, select="density")
    X, y = sampler.fit_resample(*read_table(YEAST_PATH))
    assert (exit_code, stderr) == (0, "")
    assert_frame_equal(pl.read_csv("out.csv"), X.with_columns(y), check_exact=True)
    covers, keys = (sampler.covers_.labels == "MIT").sum(), (y[sampler.key_indices_] == "MIT").sum()
    assert f"MIT 244 463 {covers} {keys}" in " ".join(stdout.split())
    assert "k is reduced from 5 to 4" in stdout


@pytest.mark.parametrize("method", [name for name in OVER_SAMPLERS if name != "smote-enn"])  # that cleans unevenly
def test_every_oversampler_balances_keel_file(run_command, method):
    exit_code, stdout, _ = run_command(
        "resample", PUBLIC_DATASETS_DIRECTORY / "abalone9-18" / "abalone9-18.dat", "-o", "out.dat", "--method", method
    )
    counts = read_table("out.dat")[1].value_counts()["count"]
    assert (exit_code, counts.n_unique()) == (0, 1)
    assert "Category (copied from the nearer parent): Sex" in stdout
    assert ("Removed" in stdout) == (counts[0] < 689)


def test_provenance_and_carry_with_target_in_middle_column(run_command):
    X, y = make_mixed_frame()
    frame = pl.from_pandas(X).insert_column(2, pl.from_pandas(y))
    frame.write_parquet("in.parquet")
    exit_code, stdout, _ = run_command(
        "resample", "in.parquet", "-o", "out.parquet", "-t", "LABEL", "--carry", "Count", "--provenance"
    )
    result = pl.read_parquet("out.parquet")
    assert exit_code == 0
    assert "Carried (copied from the seed row, not in distances): count, id" in stdout
    assert_frame_equal(result.filter(~pl.col("cmote_new"))[:, :-3], pl.read_parquet("in.parquet"), check_exact=True)
    synthetic = result.filter("cmote_new")
    assert_frame_equal(synthetic.select("count", "id"), frame[synthetic["cmote_seed"]].select("count", "id"))
    assert frame["label"][synthetic["cmote_partner"]].to_list() == ["rare"] * 120


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "out.csv", "--target", "sight"], "Did you mean 'site'"),
        (["-o", "out.csv", "--target", "mcg"], "continuous"),
        (["-o", "out.csv", "--method", "magic"], "Unknown method 'magic'"),
        (["-o", "out.csv", "--set", "k_neighbors=0"], "k_neighbors must be"),
        (["-o", "out.csv", "--set", "k=3"], "k_neighbors"),
        (["-o", "out.csv", "--seed", "x"], "--seed"),
        (["-o", "out.csv", "--ratio", "30"], "--ratio must be a fraction"),
        (["-o", "old.csv"], "--force"),
        (["-o", "in.csv", "--force"], "input"),
        ([], "--output"),
    ],
)
def test_errors_are_one_line_and_write_nothing(run_command, tmp_path, arguments, message):
    for name in "in.csv", "old.csv":
        (tmp_path / name).write_bytes(YEAST_PATH.read_bytes())
    exit_code, stdout, stderr = run_command("resample", "in.csv", *arguments)
    assert (exit_code != 0, stdout, stderr.count("\n")) == (True, "", 1)
    assert message in stderr
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [YEAST_PATH.read_bytes()] * 2


@pytest.mark.parametrize(
    ("column_count", "extension", "magic_bytes"), [(1, "svg", b"<?xml"), (2, "png", b"\x89PNG"), (5, "pdf", b"%PDF")]
)
def test_covers_writes_image(run_command, tmp_path, column_count, extension, magic_bytes):
    X, y = make_blobs(feature_count=column_count)
    pl.DataFrame(X).with_columns(y=np.array(["$a", r"$\b$"])[y]).write_csv("in.csv")
    assert run_command("covers", "in.csv", "-o", f"covers.{extension}")[0] == 0
    assert (tmp_path / f"covers.{extension}").read_bytes().startswith(magic_bytes)


def test_pipes_work_without_importing_sklearn():
    command = [sys.executable, "-X", "importtime", "-m", "cmote"]
    piped = subprocess.run(
        [*command, "resample", "-", "-o", "-"], input=YEAST_PATH.read_bytes(), capture_output=True, check=True
    )
    assert pl.read_csv(piped.stdout).shape == (4630, 9)
    assert b"Wrote 4,630 rows" in piped.stderr
    assert b" sklearn" not in piped.stderr
    assert b" numpy" not in subprocess.run([*command, "--help"], capture_output=True, check=True).stderr


@pytest.mark.parametrize(
    ("signal_number", "exit_code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)
def test_interrupted_run_preserves_existing_output(tmp_path, signal_number, exit_code):
    X, y = make_blobs((600_000, 50), 6)
    pl.DataFrame(X).with_columns(y=y).write_parquet(tmp_path / "in.parquet")
    output = tmp_path / "out.csv.gz"
    output.write_text("old")
    command = [sys.executable, "-m", "cmote", "resample", tmp_path / "in.parquet", "-o", output, "--force"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(2, signal.SIG_DFL)
    ) as process:
        while len(list(tmp_path.iterdir())) == 2 and process.poll() is None:  # until the temporary file appears
            time.sleep(0.01)
        process.send_signal(signal_number)
        assert b"Traceback" not in process.communicate()[1]
    assert (process.returncode, output.read_text()) == (exit_code, "old")
    assert len(list(tmp_path.iterdir())) == 2 + (signal_number == signal.SIGKILL)


@pytest.mark.parametrize(
    ("rows", "last"),
    [(1000, pl.int_range(pl.len()) // 5), (40, pl.int_range(pl.len())), (40, pl.col("mcg")), (40, pl.lit("checked"))],
)
def test_implausible_default_target_is_rejected(run_command, rows, last):
    pl.read_csv(YEAST_PATH).head(rows).with_columns(day=last).write_csv("in.csv")
    exit_code, _, stderr = run_command("resample", "in.csv", "-o", "out.csv")
    assert (exit_code, "'day'" in stderr, "--target" in stderr) == (1, True, True)


def test_similar_categories_are_preserved_and_reported(run_command):
    cities = ["New York", "New\xa0York", "Paris", "Rome"] * 3
    pl.DataFrame({"city": cities, "size": range(12), "y": [0, 0, 1] * 4}).write_csv("in.csv")
    assert r"kept 'New York', 'New\xa0York' in 'city'" in run_command("resample", "in.csv", "-o", "out.csv")[1]
    assert pl.read_csv("out.csv")["city"].to_list()[:12] == cities
    assert "look alike" not in run_command("resample", "in.csv", "-o", "other.csv", "--carry", "City")[1]


def test_unencodable_labels_are_escaped(run_command, monkeypatch):
    pl.DataFrame({"size": range(12), "y": ["ok", "ok", "詐欺"] * 4}).write_csv("in.csv")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stdout_wrapper := io.TextIOWrapper(io.BytesIO(), "cp1252"))
        assert run_command("resample", "in.csv", "-o", "out.csv")[0] == 0
    assert rb"\u8a50\u6b3a" in stdout_wrapper.buffer.getvalue()


def test_report_path_must_be_html(run_command):
    exit_code, _, stderr = run_command("compare", YEAST_PATH, "--report", "scores.xlsx")
    assert (exit_code, "must end in .html" in stderr) == (1, True)


def test_zipped_input_with_regex_like_column_names(run_command):
    with zipfile.ZipFile("in.csv.zip", "w") as archive:
        archive.writestr("in.csv", YEAST_PATH.read_text().replace("site", "^s$").replace("mcg", "*"))
    assert run_command("resample", "in.csv.zip", "-o", "out.csv")[0] == 0
    assert pl.read_csv("out.csv").shape == (4630, 9)


def test_chained_methods_have_separate_parameters(run_command):
    X, y = make_mixed_frame((400, 40))
    pl.from_pandas(X.assign(label=y)).write_parquet("in.parquet")
    chain = "-m", "random-under:50%", "-m", "smote:k_neighbors=2,carry=['float','count']", "--ratio", 0.5
    exit_code, stdout, _ = run_command("resample", "in.parquet", "-o", "out.parquet", *chain, "--provenance")
    result = pl.read_parquet("out.parquet")
    assert (exit_code, dict(result["label"].value_counts().rows())) == (0, {"common": 200, "rare": 100})
    synthetic = result.filter("cmote_new")
    assert synthetic["float"].to_list() == X["float"][synthetic["cmote_seed"].to_list()].tolist()
    assert "Removed 200 original and 0 synthetic rows." in stdout
    assert "RandomUnderSampler, then SMOTE" in stdout


def test_identifiers_are_listed_and_keep_overrides_them(run_command):
    rows = np.arange(100)
    pl.DataFrame({"row": rows, "order_no": rows**2, "x": np.sin(rows), "y": rows % 5 == 0}).write_csv("in.csv")
    assert "a feature): row, order_no\n" in run_command("resample", "in.csv", "-o", "all.csv")[1]
    assert "a feature): order_no\n" in run_command("resample", "in.csv", "-o", "kept.csv", "--keep", "row")[1]
    assert "a feature): order_no\n" in run_command("covers", "in.csv", "-o", "kept.png", "--keep", "row")[1]


def test_within_restricts_parents_and_rules_are_listed(run_command):
    rng = np.random.default_rng(0)
    day, night = rng.integers(0, 50, (2, 300))
    frame = pl.DataFrame({"line": rng.choice(["07", "7", "8"], 300), "day": day, "night": night, "calls": day + night})
    frame.with_columns(churn=np.arange(300) % 6 == 0).write_csv("in.csv")
    exit_code, stdout, _ = run_command("resample", "in.csv", "-o", "out.csv", "--within", "LINE", "--provenance")
    synthetic = pl.read_csv("out.csv", infer_schema_length=None).filter("cmote_new")
    assert exit_code == 0
    assert "Rules enforced: calls = day + night" in stdout
    assert frame["line"][synthetic["cmote_seed"]].to_list() == frame["line"][synthetic["cmote_partner"]].to_list()
    assert (
        "requires an oversampling method"
        in run_command("resample", "in.csv", "-o", "b.csv", "--within", "line", "-m", "tomek")[2]
    )


def test_default_target_may_not_multiply_row_count(run_command):
    rows = np.arange(1000)
    pl.DataFrame({"fraud": rows < 50, "a": rows**0.5, "visits": rows % 40 * (rows < 200)}).write_csv("in.csv")
    exit_code, _, stderr = run_command("resample", "in.csv", "-o", "out.csv")
    assert exit_code == 1
    assert "1,000 rows into 32,200: name the label column with --target, perhaps 'fraud'" in stderr
    assert run_command("resample", "in.csv", "-o", "few.csv", "-m", "random-under")[0] == 0
    assert run_command("resample", "in.csv", "-o", "some.csv", "-m", "random", "--ratio", 0.1)[0] == 0


def test_original_rows_are_written_verbatim_after_chained_methods(run_command):
    lines = [f"{index}.50,{'b' if index % 5 else 'a'}" for index in range(100)]
    Path("in.csv").write_text("\n".join(["x,y", *lines]))
    assert run_command("resample", "in.csv", "-o", "out.csv", "-m", "random-under:50%", "-m", "smote")[0] == 0
    written = Path("out.csv").read_text().splitlines()[1:]
    assert (len(written), written[:60]) == (80, [line for line in lines if line in written])


def test_control_character_in_label_gives_valid_svg(run_command):
    rows = np.arange(40)
    pl.DataFrame({"a": rows**0.5, "b": rows % 7, "y": np.where(rows < 10, "ra\x01re", "usual")}).write_csv("in.csv")
    assert run_command("covers", "in.csv", "-o", "out.svg")[0] == 0
    assert ElementTree.parse("out.svg").getroot().tag.endswith("svg")


@pytest.mark.parametrize("is_large", [False, True])
def test_report_audits_synthetic_rows(run_command, tmp_path, monkeypatch, is_large):
    X, y = make_mixed_frame((200, 40))
    X.assign(label=y).to_parquet("in.parquet")
    monkeypatch.setattr(TableFile, "is_large", property(lambda _: is_large, lambda *_: None), raising=False)
    assert "must end in .html" in run_command("resample", "in.parquet", "-o", "out.csv", "--report", "rows.txt")[2]
    exit_code, stdout, _ = run_command(
        "resample", "in.parquet", "-t", "label", "-o", "out.csv", "--report", "rows.html"
    )
    assert (exit_code, "streamed" in stdout) == (0, is_large)
    assert "<b>None</b> of the 160 synthetic rows" in (tmp_path / "rows.html").read_text()


def test_rule_is_enforced_and_audited(run_command):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"a": rng.normal(size=400), "b": rng.normal(size=400)}).filter(pl.col("a").abs() > 0.5)
    frame.with_columns(y=pl.int_range(pl.len()) % 5 == 0).write_csv("in.csv")
    arguments = "resample", "in.csv", "-o", "out.csv", "--method", "cover-smote", "--rule", "ABS(a) > 0.5"
    exit_code, stdout, _ = run_command(*arguments, "--report", "audit.html")
    assert (exit_code, "Rules enforced: ABS(a) > 0.5" in stdout) == (0, True)
    assert pl.read_csv("out.csv")["a"].abs().min() > 0.5
    page = Path("audit.html").read_text()
    assert "<li>ABS(a) &gt; 0.5</li>" in page
    assert "Synthetic rows and their parents" in page
    assert (
        "generates rows" in run_command("resample", "in.csv", "-o", "b.csv", "--method", "tomek", "--rule", "a > 0")[2]
    )
