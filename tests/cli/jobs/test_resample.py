"""Check that streaming a file gives the same output as resampling it in memory."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from cmote import SMOTE, RandomUnderSampler
from cmote._io.read import open_table_file
from cmote._io.table_file import INPUT_ROW_INDEX
from cmote._registry import METHODS, get_sampler_class, make_sampler
from cmote._sampling import streaming_executor
from cmote._tables.source import ignore_progress
from cmote._tables.stream_source import StreamSource
from cmote.cli.jobs.resample import ResampleJob
from tests._constraints.planted import make_table_with_all_rules
from tests.data import make_mixed_frame
from tests.methods import EveryThirdRowSampler

STREAMING_METHODS = [name for name in METHODS if not get_sampler_class(name).needs_memory]


@pytest.fixture(scope="module")
def frame():
    """A mixed-type table with columns whose properties cannot be inferred from a single batch."""
    X, y = make_mixed_frame((900, 120, 30))
    rng = np.random.default_rng(0)
    return (
        pl.from_pandas(X)
        .insert_column(1, pl.from_pandas(y))
        .with_columns(
            high_cardinality=rng.integers(0, 400, len(y)).astype(str),
            distant_duplicates=(np.arange(len(y)) % (len(y) - 150)).astype(str),
            large_integer=2**62 + rng.integers(0, 1000, len(y)),
            initially_null=pl.when(pl.int_range(len(y)) > 700).then(pl.lit("x")),
        )
    )


@pytest.fixture
def run_job(tmp_path):
    """A function that resamples a frame with provenance, and returns the output and the input and output class counts.

    The file is streamed if `batch_row_count` is given.
    """

    def run(samplers, frame, batch_row_count=None):
        frame.write_parquet(tmp_path / "in.parquet")
        with open_table_file(tmp_path / "in.parquet", "label") as file:
            if batch_row_count:
                table = file.read_all()
                file = replace(
                    file, is_large=True, read_batches=lambda names: table[names].iter_slices(batch_row_count)
                )
            job = ResampleJob(samplers, file, provenance=True, in_memory=False, report_progress=ignore_progress)
            return pl.concat(job.batches).drop(INPUT_ROW_INDEX), job.input_class_counts, job.output_class_counts

    return run


@pytest.mark.parametrize(
    ("name", "params"),
    [
        *((name, {}) for name in STREAMING_METHODS),
        ("borderline", {"kind": "borderline-2"}),
        ("cmote", {"rate": 2}),
        ("near-miss", {"version": 2}),
        ("near-miss", {"version": 3}),
        ("near-miss", {"version": 3, "n_neighbors_ver3": 1}),
        ("random-under", {"replacement": True}),
        ("tomek", {"sampling_strategy": "all"}),
    ],
)
def test_streaming_matches_in_memory(frame, run_job, monkeypatch, name, params):
    monkeypatch.setattr(streaming_executor, "_BATCH_CELLS", 5000)
    sampler = make_sampler(name, random_state=1, **params)
    expected, *expected_counts = run_job([sampler], frame)
    for batch_row_count in 97, 600:
        streamed, *streamed_counts = run_job([sampler], frame, batch_row_count)
        assert_frame_equal(streamed, expected, check_exact=True)
        assert streamed_counts == expected_counts


@pytest.mark.parametrize("undersample_first", [True, False])
@pytest.mark.parametrize(
    "under_sampler", [RandomUnderSampler(sampling_strategy={"common": 400}, random_state=0), EveryThirdRowSampler()]
)
def test_streaming_matches_in_memory_for_chained_samplers(frame, run_job, under_sampler, undersample_first):
    over_sampler = SMOTE(random_state=0)
    samplers = [under_sampler, over_sampler] if undersample_first else [over_sampler, under_sampler]
    expected, _, expected_counts = run_job(samplers, frame)
    streamed, _, streamed_counts = run_job(samplers, frame, 97)
    assert_frame_equal(streamed, expected, check_exact=True)
    assert streamed_counts == expected_counts == dict(expected["label"].value_counts().rows())
    synthetic = expected.filter("cmote_new")
    assert_frame_equal(synthetic["id", "label"], frame[synthetic["cmote_seed"]]["id", "label"])
    assert ("cmote_weight" in expected) == under_sampler.is_weighted


def test_streamed_tomek_links_distinguish_majority_only_categories(run_job):
    # Row 1 is nearer to the minority row 0 than to row 2, unless "b" and "c" are encoded as the same category.
    frame = pl.DataFrame({"x": [0.0, 0.1, 0.25, 1.0, 1.0], "kind": list("abcdd"), "label": [1, 0, 0, 0, 0]})
    streamed, _, _ = run_job([make_sampler("tomek")], frame, 2)
    assert streamed["kind"].to_list() == list("acdd")


def test_balanced_file_is_copied_unchanged(frame, run_job, tmp_path):
    balanced = frame.with_columns(label=np.arange(len(frame)) % 2)
    streamed, _, _ = run_job([make_sampler("cmote")], balanced, 400)
    assert_frame_equal(streamed[:, :-3], pl.read_parquet(tmp_path / "in.parquet"))


@pytest.mark.parametrize("name", sorted(METHODS.keys() - set(STREAMING_METHODS)))
def test_non_streaming_method_error_suggests_in_memory(frame, run_job, name):
    with pytest.raises(ValueError, match=r"requires the whole table in memory.*--in-memory"):
        run_job([make_sampler(name)], frame, 400)


def test_minority_above_the_cell_limit_raises(frame, run_job, monkeypatch):
    monkeypatch.setattr(StreamSource, "max_loaded_cells", 2000)
    with pytest.raises(ValueError, match=r"150 rows .* at most 2,000 can be loaded"):
        run_job([make_sampler("cmote")], frame, 400)


@pytest.mark.parametrize("batch_row_count", [None, 100])
@pytest.mark.parametrize("first_sampler", [SMOTE(sampling_strategy=0.5), RandomUnderSampler(sampling_strategy=0.5)])
def test_later_sampler_does_not_interpolate_identifiers(run_job, first_sampler, batch_row_count):
    frame = pl.DataFrame({"row": range(300), "x": np.sin(range(300)), "label": np.arange(300) % 10 == 0})
    result, *_ = run_job([first_sampler, SMOTE()], frame, batch_row_count)
    assert (result.filter("label")["row"] % 10 == 0).all()


@pytest.mark.parametrize("name", ["cover-smote", "borderline", "smote-nc"])
def test_streaming_keeps_the_same_dependencies_and_sql_rules(run_job, monkeypatch, name):
    table, checks = make_table_with_all_rules(np.random.default_rng(0))
    table.loc[table.index[-200:][~table["y"][-200:]], "plan"] = "legacy"  # no parent has this category
    frame = pl.from_pandas(table).rename({"y": "label"})
    rules = ["auto", "noise_0 < 3.5 OR plan <> 'legacy'", "ABS(noise_1 * noise_2) < 6"]
    in_memory, streamed = (make_sampler(name, random_state=0, rules=rules, n_jobs=n_jobs) for n_jobs in (1, 2))
    expected = run_job([in_memory], frame)[0]
    monkeypatch.setattr(streaming_executor, "_BATCH_CELLS", 5000)
    assert_frame_equal(run_job([streamed], frame, 310)[0], expected, check_exact=True)
    assert streamed.rules_ == in_memory.rules_
    assert all(is_valid(expected.to_pandas()).all() for is_valid in checks)
