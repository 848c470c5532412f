"""The data checks that `fit` and `compare` share."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import cmote
from cmote._tables.dispatch import open_table
from cmote._tables.labels import EncodedLabels
from cmote.model_selection._training_spec import MAX_CLASS_COUNT, build_training_spec, get_masked_names

WORDS = ["order", "parcel", "invoice", "late", "refund", "thanks", "broken", "please", "never", "arrived"]


def build_spec(X, y, **params):
    return build_training_spec(open_table(X), EncodedLabels(y), **params)


def make_table(seed=0, row_count=800):
    rng = np.random.default_rng(seed)
    y = rng.random(row_count) < 0.1
    return pl.DataFrame(rng.normal(size=(row_count, 6)) + y[:, None]), y


@pytest.mark.parametrize(
    "make_column",
    [lambda y: y * 50 + np.arange(800) % 7, lambda y: np.where(y, 1.5, np.nan), lambda y: np.where(y, "shut", "open")],
    ids=["numeric", "missing", "categorical"],
)
def test_leaking_column_is_named_unless_in_keep(make_column):
    X, y = make_table()
    assert build_spec(X, y).warnings == []
    X = X.with_columns(outcome=make_column(y))
    [message] = build_spec(X, y).warnings
    assert "'outcome' alone predicts" in message
    assert build_spec(X, y, keep="outcome").warnings == []


def test_unnamed_groups_that_share_their_label_are_reported():
    X, _ = make_table()
    subjects = np.arange(800) // 4
    y = (np.random.default_rng(0).random(200) < 0.2)[subjects]
    spec = build_spec(X.with_columns(tag=subjects), y)
    assert spec.is_used.all()
    assert "'tag' alone predicts" in spec.warnings[0]


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("is_binary", [False, True])
def test_duplicates_share_a_group_whatever_their_class(convert, is_binary):
    rows = np.random.default_rng(0).normal(size=(200, 40))
    y = np.random.default_rng(1).random(600) < 0.2
    spec = build_spec(convert(np.tile(rows > 0 if is_binary else rows, (3, 1)).astype(float)), y)
    assert spec.groups is None
    assert spec.fold_groups.tolist() == list(range(200)) * 3


def test_duplicates_by_chance_are_not_grouped():
    rng = np.random.default_rng(0)
    assert build_spec(rng.integers(0, 15, (3000, 2)), rng.random(3000) < 0.1).fold_groups is None


def test_duplicates_merge_given_groups():
    X, y = make_table()
    groups = np.append(np.arange(800) // 2, 400)
    spec = build_spec(pl.concat([X, X[:1]]), np.append(y, y[0]), group=groups)
    assert np.flatnonzero(spec.fold_groups == spec.fold_groups[0]).tolist() == [0, 1, 800]


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("ratio", [0.4, 1.0])
@pytest.mark.parametrize("sampler_class", [cmote.SMOTE, cmote.CMOTE, cmote.RandomOverSampler])
def test_oversampled_table_is_refused_unless_allowed(sampler_class, ratio, is_sorted):
    X, y = make_table()
    order = np.argsort(y, kind="stable") if is_sorted else np.arange(800)
    X, y = sampler_class(sampling_strategy=ratio, random_state=0).fit_resample(X[order], y[order])
    with pytest.raises(ValueError, match=r"already resampled.* class True.*--allow-resampled"):
        build_spec(X, y)
    assert "already resampled" in build_spec(X, y, allow_resampled=True).warnings[0]


def test_repeated_identifiers_reveal_oversampling():
    X, y = make_table()
    ids = np.append(np.arange(800), np.flatnonzero(y).repeat(2))
    X = pl.concat([X, make_table(1, 2 * y.sum())[0]]).with_columns(case_id=ids)
    with pytest.raises(ValueError, match="already resampled"):
        build_spec(X, y[ids])


def test_provenance_columns_are_not_features_if_oversampling_is_allowed():
    X, y = make_table()
    assert list(build_spec(X.with_columns(cmote_new=y), y, allow_resampled=True).excluded_columns) == ["cmote_new"]


@pytest.mark.parametrize("seed", range(10))
def test_independent_rows_pass_in_any_class_order(seed):
    X, y = make_table(seed)
    is_appended = y & (np.arange(800) > 300)
    balanced = np.append(np.flatnonzero(~y)[: y.sum()], np.flatnonzero(y))
    for order in *(np.argsort(keys, kind="stable") for keys in (y, ~y, is_appended)), balanced:
        assert build_spec(X[order], y[order]).warnings == []


def test_too_many_classes_are_refused():
    with pytest.raises(ValueError, match=f"101 classes; the limit is {MAX_CLASS_COUNT}"):
        build_spec(np.zeros((5050, 1)), np.arange(5050) % 101)


def make_text_table():
    rng = np.random.default_rng(0)
    X, y = make_table()
    surnames = ["".join(rng.choice(list("abcdefgh"), 7)).title() for _ in range(800)]
    return X.with_columns(
        comment=pl.Series([" ".join(rng.choice(WORDS, 9)) for _ in range(400)] * 2),
        title=pl.Series([" ".join(rng.choice(WORDS, 5)).capitalize() for _ in range(800)]),
        passenger=pl.Series([f"{surname}, Mr. Owen Harris" for surname in surnames]),
        contact=pl.Series([f"ann.van.{surname.lower()}@mail.example.org" for surname in surnames]),
        reason=rng.choice(["the parcel was late", "the item was broken"], 800),
    ), y


@pytest.mark.parametrize("convert", [pl.DataFrame.clone, pl.DataFrame.to_pandas])
def test_free_text_is_a_feature_and_names_are_identifiers(convert):
    X, y = make_text_table()
    spec = build_spec(convert(X), y, text="auto")
    assert get_masked_names(open_table(X), spec.is_text) == ["comment", "title"]
    assert get_masked_names(open_table(X), spec.is_categorical) == ["reason"]
    assert list(spec.excluded_columns) == ["passenger", "contact"]
    assert "'passenger', 'contact'" in spec.warnings[0]
    assert (spec.fold_groups[:400] == spec.fold_groups[400:]).all()


def test_text_parameter_overrides_detection():
    X, y = make_text_table()
    assert list(build_spec(X, y, text=["passenger"]).excluded_columns) == ["title", "contact"]
    assert not build_spec(X, y, text=None).is_text.any()
    with pytest.raises(ValueError, match="'column_0' must contain strings"):
        build_spec(X, y, text="column_0")
    with pytest.raises(ValueError, match="'title' is also"):
        build_spec(X, y, text="title", carry="title")


def test_data_hash_changes_with_any_value():
    X, y = make_text_table()
    renamed_category = X.with_columns(pl.col("reason").str.replace("late", "early"))
    tables = [(X, y), (X, ~y), (renamed_category, y), (X.with_columns(pl.col("column_0") + 1), y)]
    assert len({build_spec(*table).data_hash for table in tables}) == len(tables)
    assert build_spec(X, y).data_hash == build_spec(X.clone(), y.tolist()).data_hash
