"""Identifier columns are detected consistently, and are copied instead of used as features."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import cmote
from cmote._preprocessing import identifiers
from cmote._preprocessing.identifiers import infer_column_roles, is_identifier_name
from cmote._registry import METHODS, make_sampler
from cmote._tables.dense import densify
from cmote._tables.dispatch import open_table
from cmote._tables.stream_source import BatchSource
from cmote._utils.parallel import ThreadPool

ROW_COUNT = 2000
Y = np.arange(ROW_COUNT) % 10 == 0
rng = np.random.default_rng(0)
UNIQUE_INTEGERS = rng.choice(10**7, ROW_COUNT, replace=False)
IDENTIFIERS = {
    "row": 5000 + rng.permutation(ROW_COUNT),
    "with missing": np.where(rng.random(ROW_COUNT) < 0.2, np.nan, np.arange(ROW_COUNT)),
    "long": 2**62 + rng.permutation(ROW_COUNT),
    "CUSTOMERID": UNIQUE_INTEGERS,
    "email": [f"user{number}@example.org" for number in range(ROW_COUNT)],
    "few duplicates": [f"u{number % (ROW_COUNT - 40)}" for number in range(ROW_COUNT)],
}
FEATURES = {
    "x": rng.normal(size=ROW_COUNT),
    "sorted income": np.sort(UNIQUE_INTEGERS),
    "AMOUNTPAID": UNIQUE_INTEGERS,
    "store_id": rng.integers(0, 80, ROW_COUNT) * 10**5,
    "narrow range": rng.integers(0, ROW_COUNT, ROW_COUNT),
    "one fraction": np.where(np.arange(ROW_COUNT) == 777, 777.5, np.arange(ROW_COUNT)),
    "distant duplicates": [f"u{number % (ROW_COUNT * 3 // 4)}" for number in range(ROW_COUNT)],
    "visit_id": UNIQUE_INTEGERS[np.arange(ROW_COUNT) % (ROW_COUNT * 3 // 4)],
    "mostly missing": [f"note {number}" if number % 3 == 0 else None for number in range(ROW_COUNT)],
    "SalesRank": rng.permutation(ROW_COUNT),
    "year": np.arange(ROW_COUNT),
    "day": np.datetime64("2020-01-01") + np.arange(ROW_COUNT),
}
FRAME = pl.DataFrame(FEATURES | IDENTIFIERS)


def detect_identifiers(X, **params):
    table = open_table(X)
    return [table.column_names[index] for index in infer_column_roles(table, **params).is_identifier.nonzero()[0]]


@pytest.mark.parametrize("convert", [pl.DataFrame.clone, pl.DataFrame.to_pandas, pl.DataFrame.to_arrow])
def test_samplers_and_models_detect_the_same_identifiers(convert):
    X = convert(FRAME)
    assert detect_identifiers(X) == cmote.SMOTE().fit(X, Y).identifiers_ == list(IDENTIFIERS)


@pytest.mark.parametrize("max_key_count", [ROW_COUNT, ROW_COUNT // 2])
@pytest.mark.parametrize("batch_size", [170, ROW_COUNT])
def test_detection_does_not_depend_on_batch_boundaries(batch_size, max_key_count, monkeypatch):
    monkeypatch.setattr(identifiers, "_MAX_KEY_COUNT", max_key_count)
    frame = FRAME.with_columns(y=Y)
    source = BatchSource(
        lambda names: frame[names or frame.columns].iter_slices(batch_size), frame.columns, "y", ThreadPool(1)
    )
    sampler = cmote.SMOTE()
    sampler.make_plan(sampler.encode_source(source))
    assert sampler.identifiers_ == detect_identifiers(FRAME)
    assert max_key_count < ROW_COUNT or sampler.identifiers_ == list(IDENTIFIERS)


def test_sampled_keys_distinguish_identifiers_from_columns_with_duplicates(monkeypatch):
    monkeypatch.setattr(identifiers, "_MAX_KEY_COUNT", 20_000)
    rows = pl.int_range(60_000, eager=True)
    X = pl.DataFrame({"a": rows, "b": rows.cast(str), "c_id": rows % 50_000 * 7, "d": (rows % 50_000).cast(str)})
    assert detect_identifiers(X) == ["a", "b"]


def test_table_without_candidates_needs_no_extra_scan():
    stages = set()
    X = FRAME.select("x", "sorted income", "AMOUNTPAID", "day", shop=pl.col("store_id").cast(str))
    cmote.SMOTE().fit_resample(X, Y, report=lambda stage, *_: stages.add(stage))
    assert "Measuring columns" in stages
    assert "Looking for identifiers" not in stages


@pytest.mark.parametrize("make_container", [np.asarray, sparse.csr_array])
def test_counter_in_a_matrix_is_copied_from_the_seed(make_container):
    sampler = cmote.CoverSMOTE(random_state=0)
    resampled, _ = sampler.fit_resample(make_container(np.c_[np.arange(ROW_COUNT), FEATURES["x"]]), Y)
    assert densify(resampled)[ROW_COUNT:, 0].tolist() == sampler.parents_[:, 0].tolist()


@pytest.mark.parametrize(
    "name",
    ["id", "ID", "user_id", "userId", "UserID", "USERID", "LOANID", "productid", "id_customer", "IDCUSTOMER",
     "Policy No.", "account_number", "ACCOUNTNUMBER", "acctnum", "customer.key", "uuid", "SK_ID_CURR", "kunden_nr"],
)  # fmt: skip
def test_identifier_names_are_recognized(name):
    assert is_identifier_name(name)


@pytest.mark.parametrize(
    "name",
    ["AMOUNTPAID", "amount_paid", "URICACID", "maxbid", "foreign_aid", "valid", "idle_time", "width", "number_of_calls",
     "num_views", "casino", "price_index", "humid", "COVID", 3],
)  # fmt: skip
def test_measurement_names_are_not_identifier_names(name):
    assert not is_identifier_name(name)


def test_columns_named_in_parameters_are_not_identifiers():
    assert detect_identifiers(FRAME, keep=list(IDENTIFIERS)[2:], categorical="row", carry="with missing") == []
    X = FRAME.select("x", "row")
    resampled, _ = cmote.SMOTE(keep=["row"], random_state=0).fit_resample(X, Y)
    assert not resampled["row"][ROW_COUNT:].is_in(X["row"].filter(Y).implode()).all()


def test_only_column_is_a_feature_unless_it_has_an_identifier_name():
    assert cmote.SMOTE().fit(FRAME.select("row"), Y).identifiers_ == []
    with pytest.raises(ValueError, match=r"no feature columns: .*identifiers=\['CUSTOMERID'\].* to keep"):
        cmote.SMOTE().fit(FRAME.select("CUSTOMERID"), Y)


def test_weight_column_is_passed_through():
    X = pd.DataFrame({"x": FEATURES["x"], "cmote_weight": rng.random(ROW_COUNT)})
    sampler = cmote.SMOTE(random_state=0)
    resampled, _ = sampler.fit_resample(X, Y)
    assert resampled["cmote_weight"].tolist() == X["cmote_weight"][sampler.sample_indices_].tolist()
    assert resampled["x"].tolist() == cmote.SMOTE(random_state=0).fit_resample(X[["x"]], Y)[0]["x"].tolist()


@pytest.mark.filterwarnings("ignore::cmote.errors.CmoteWarning")
@pytest.mark.parametrize("name", [*METHODS, "CoveringClassifier", "CostSensitiveSVC"])
def test_fitted_estimator_stores_no_passthrough_values(name):
    row_count = 120
    X = FRAME.select("x", "CUSTOMERID", "email", town=pl.lit("Secretville"), pay=pl.col("x") + 987654.321)[:row_count]
    X = X.with_columns(long=2**62 + 123_456_789 + np.arange(row_count))
    estimator = make_sampler(name) if name in METHODS else getattr(cmote, name)()
    pickled = pickle.dumps(estimator.set_params(carry=["town", "pay"]).fit(X, np.arange(row_count) % 4 == 0))
    private_values = [b"@example.org", b"Secretville", X["long"].min().to_bytes(8, "little")]
    private_values += [number.tobytes() for number in X.select("CUSTOMERID", "pay").to_numpy().ravel()]
    assert not [value for value in private_values if value in pickled]
