"""Synthetic rows satisfy each arrow_type of constraint, in each container type and for each oversampler."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from cmote import SMOTE, SMOTENC, BorderlineSMOTE, CoverSMOTE, RandomOverSampler
from cmote._constraints.inequalities import InequalityConstraint
from cmote._constraints.multivariate import ConstraintArrays, check_constraints
from cmote._registry import OVER_SAMPLERS, get_sampler_class
from cmote._sampling.constraint_repair import RepairContext, repair_constraints
from cmote._sampling.streaming_executor import StreamingExecutor
from cmote._tables.stream_source import BatchSource
from cmote._utils.parallel import ThreadPool
from tests._constraints.generators import CASES, make_dataset

pytestmark = pytest.mark.filterwarnings("ignore::cmote.errors.CmoteWarning")

CONTAINERS = {
    "array": lambda X: X.to_numpy(),
    "floats": lambda X: X.to_numpy(float),
    "float32": lambda X: X.to_numpy("f4"),
    "objects": lambda X: X.to_numpy(object),
    "nullable": lambda X: X.convert_dtypes(),
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "sparse": lambda X: sparse.csr_array(X.to_numpy()),
    "sparse pandas": lambda X: X.astype({name: pd.SparseDtype(X[name].dtype, 0) for name in ("p", "v")}),
}


def generate_rows(sampler, X, y, container=lambda X: X):
    """Resample X after converting it with `container`, and return the synthetic rows as a float frame."""
    rows = sampler.fit_resample(container(X), y)[0]
    rows = rows.toarray() if sparse.issparse(rows) else rows.to_pandas() if hasattr(rows, "to_pandas") else rows
    return pd.DataFrame(np.asarray(rows, float)[-len(sampler.parents_) :], columns=X.columns)


@pytest.mark.parametrize("name", CASES)
def test_constraint_is_enforced_in_every_container(name):
    for seed, (container_name, container) in enumerate(CONTAINERS.items()):
        if (name, container_name) == ("dates", "float32"):  # float32 cannot hold 8 digits.
            continue
        X, y, is_satisfied = make_dataset(name, seed)
        for sampler_class in SMOTE, CoverSMOTE:
            synthetic = generate_rows(sampler_class(random_state=seed), X, y, container)
            assert is_satisfied(synthetic).all(), (container_name, sampler_class)
            assert ((synthetic >= X.min() - 1e-4) & (synthetic <= X.max() + 1e-4)).all(axis=None), (
                container_name,
                sampler_class,
            )


@pytest.mark.parametrize("name", CASES)
def test_constraint_is_described_and_enforced_without_copying(name):
    X, y, _ = make_dataset(name, 20)
    sampler = CoverSMOTE(random_state=0)
    columns = list(X.columns[1:-1])
    synthetic = generate_rows(sampler, X, y)
    assert CASES[name].description in map(str, sampler.rules_)
    is_copy = (
        (synthetic[columns].to_numpy()[:, None] == X[columns].to_numpy()[sampler.parents_]).all(axis=2).any(axis=1)
    )
    assert is_copy.mean() < {"levels": 1, "point_mass": 0.7, "sentinels": 0.5}.get(name, 0.35)


@pytest.mark.parametrize("name", sorted(set(CASES) - {"point_mass", "sentinels"}))
def test_constraint_is_found_despite_one_violation_per_thousand_rows(name):
    X, y, is_satisfied = make_dataset(name, 21, 3000)
    violating_rows = [*(y == 1).nonzero()[0][:2], (y == 0).argmax()]
    X = X.astype(float)
    X.loc[violating_rows, "p"] += 170.123 if "inequality" in name else 0.123
    sampler = CoverSMOTE(random_state=0)
    synthetic = generate_rows(sampler, X, y)
    assert is_satisfied(synthetic)[~np.isin(sampler.parents_, violating_rows).any(axis=1)].all()


@pytest.mark.parametrize("name", ["sum", "product", "inequality", "proportions", "dates", "chained_equalities"])
def test_constraint_is_found_despite_missing_values(name):
    X, y, is_satisfied = make_dataset(name, 22)
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.15)
    synthetic = generate_rows(CoverSMOTE(random_state=0), X, y)
    assert is_satisfied(synthetic.dropna()).all()
    assert 0.1 < synthetic.isna().mean(axis=None) < 0.2


def make_combined_dataset(row_count):
    """Return (X, y, check) with the columns of every case. The check lists the cases that a frame violates."""
    y = make_dataset("cents", 0, row_count)[1]
    generated = {name: case.generate(np.random.default_rng(seed), y) for seed, (name, case) in enumerate(CASES.items())}
    X = pd.DataFrame({f"{name} {key}": columns[key] for name, (columns, _) in generated.items() for key in columns})

    def list_violated_cases(synthetic):
        frames = {
            name: synthetic.filter(regex=f"^{name} ").rename(columns=lambda column: column[-1]) for name in generated
        }
        return [
            name
            for name, (_, is_satisfied) in generated.items()
            if name != "point_mass" and not is_satisfied(frames[name]).all()
        ]

    return X, y, list_violated_cases


@pytest.mark.parametrize(
    "sampler",
    [
        *(get_sampler_class(name)() for name in OVER_SAMPLERS if name not in ("smote-n", "smoten")),
        BorderlineSMOTE(kind="borderline-2"),
        RandomOverSampler(shrinkage=1.0),
    ],
    ids=repr,
)
def test_every_oversampler_enforces_all_constraints_together(sampler):
    X, y, list_violated_cases = make_combined_dataset(500)
    assert list_violated_cases(generate_rows(sampler.set_params(random_state=0), X, y)) == []


def test_result_is_independent_of_threads_and_batch_boundaries():
    X, y, _ = make_combined_dataset(5000)
    frame = pl.from_pandas(X)
    in_memory_sampler = CoverSMOTE(random_state=0, n_jobs=2)
    expected = in_memory_sampler.fit_resample(frame, y)[0][len(y) :]
    labeled = frame.with_columns(y=y)
    sampler = CoverSMOTE(random_state=0, n_jobs=1)
    source = BatchSource(
        lambda names: labeled[names or labeled.columns].iter_slices(777), labeled.columns, "y", ThreadPool(1)
    )
    executor = StreamingExecutor(sampler.make_plan(sampler.encode_source(source)), source)
    batches = [
        executor.generate_batch(rows, ThreadPool(1))[0]
        for rows in (range(1), range(1, 1234), range(1234, executor.synthetic_count))
    ]
    assert pl.concat(batches).drop("y").equals(expected)
    assert sampler.rules_ == in_memory_sampler.rules_


def test_decimal_and_temporal_constraints_are_enforced():
    rng = np.random.default_rng(0)
    y = np.arange(400) % 5 == 0
    net, tax = rng.integers(1, 9000, (2, 400)).tolist()
    opened = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 10**9, 400), "ms")
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 90, 400), "D")
    X = pa.table(
        {
            "net": pa.array([Decimal(cents) / 100 for cents in net], pa.decimal128(38, 18)),
            "tax": pa.array([Decimal(cents) / 100 for cents in tax], pa.decimal128(9, 4)),
            "gross": pa.array([Decimal(a + b) / 100 for a, b in zip(net, tax, strict=True)], pa.decimal128(9, 2)),
            "opened": pa.array(opened, pa.timestamp("ns")),
            "in": pa.array(day, pa.timestamp("us")),
            "out": pa.array((day + pd.to_timedelta(rng.integers(0, 5, 400), "D")).date),
        }
    )
    synthetic = CoverSMOTE(random_state=0).fit_resample(X, y)[0].to_pandas()[400:]
    assert (synthetic.net + synthetic.tax == synthetic.gross).all()
    assert (synthetic.net * 100 % 1 == 0).all()
    assert (synthetic.opened == synthetic.opened.dt.floor("ms")).all()
    assert (synthetic["in"] == synthetic["in"].dt.floor("D")).all()
    assert (synthetic["in"] <= pd.to_datetime(synthetic.out)).all()
    assert not synthetic.opened.isin(opened).any()


@pytest.mark.parametrize("sampler_class", [SMOTE, CoverSMOTE])
@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("is_dense", [False, True])
def test_wide_rows_preserve_norm_and_sparsity(sampler_class, power, is_dense):
    X, y = sparse.random_array((300, 400), density=0.05, format="csr", rng=0), np.arange(300) % 5 == 0
    X = sparse.csr_array(X / ((X**power).sum(axis=1) ** (1 / power))[:, None])
    synthetic = sparse.csr_array(sampler_class(random_state=0).fit_resample(X.toarray() if is_dense else X, y)[0])[300:]
    assert np.allclose((synthetic**power).sum(axis=1), 1)
    assert synthetic.nnz / synthetic.shape[0] < 1.1 * X.nnz / 300


def test_wide_float_counts_stay_integer_valued():
    X, y = sparse.random_array((300, 400), density=0.1, format="csr", rng=0), np.arange(300) % 5 == 0
    X.data = np.ceil(X.data * 9)
    assert (CoverSMOTE(random_state=0).fit_resample(X, y)[0].data % 1 == 0).all()


@pytest.mark.parametrize("sampler_class", [SMOTE, SMOTENC])
def test_sum_of_binary_columns_is_enforced(sampler_class):
    rng = np.random.default_rng(0)
    y = np.arange(400) % 5 == 0
    flags = rng.integers(0, 2, (400, 5))
    X = np.column_stack([flags, flags.sum(axis=1), rng.normal(size=400)])
    synthetic = sampler_class(random_state=0).fit_resample(X, y)[0]
    assert (synthetic[:, :5].sum(axis=1) == synthetic[:, 5]).all()


def test_rounding_to_step_is_unbiased():
    y = np.arange(4000) < 100
    X = np.column_stack([np.random.default_rng(0).integers(0, 30, 4000) / 2, np.random.default_rng(1).random(4000)])
    constrained, unconstrained = (
        SMOTE(random_state=0, rules=rules).fit_resample(X, y)[0][4000:, 0] for rules in ("auto", None)
    )
    assert abs(constrained - unconstrained).max() <= 0.25
    assert abs((constrained - unconstrained).mean()) < 0.01
    assert (unconstrained % 0.5 > 0).any()


def test_class_bound_is_enforced_unless_recipe_ignores_it():
    rng = np.random.default_rng(0)
    y = np.arange(2000) % 10 == 0
    X = pd.DataFrame({"amount": np.where(y, 1000 + rng.exponential(900, 2000), rng.uniform(0, 3000, 2000))})
    sampler = CoverSMOTE(random_state=0)
    bound = X.amount[y].min()
    synthetic = generate_rows(sampler, X, y).amount
    assert sampler.rules_ == [f"amount ≥ {bound:.12g} in class True"]
    assert synthetic.min() >= bound
    assert (synthetic == bound).mean() < 0.01
    assert 0 < generate_rows(RandomOverSampler(shrinkage=2.0, random_state=0), X, y).amount.min() < bound


@pytest.mark.parametrize("arrow_type", [pa.decimal128(12, 2), pa.duration("s"), pa.duration("ms")], ids=str)
def test_sum_is_exact_at_dtype_resolution(arrow_type):
    terms = np.random.default_rng(0).integers(0, 9000, (2, 600)).tolist()
    to_value = (lambda units: Decimal(units) / 100) if pa.types.is_decimal(arrow_type) else int
    columns = [*terms, np.add(*terms).tolist()]
    X = pa.table([pa.array(map(to_value, column), arrow_type) for column in columns], list("abc"))
    synthetic = CoverSMOTE(random_state=0).fit_resample(X, np.arange(600) < 60)[0]
    assert all(row["a"] + row["b"] == row["c"] for row in synthetic.to_pylist())


@pytest.mark.parametrize("unit", ["days", "minutes"])
def test_duration_between_dates_is_enforced(unit):
    starts, durations = np.random.default_rng(0).integers(0, [[900], [40]], (2, 600))
    X = pd.DataFrame({"start": pd.Timestamp("2020-01-01") + pd.to_timedelta(starts, unit), "duration": durations})
    X["stop"] = X.start + pd.to_timedelta(durations, unit)
    synthetic = CoverSMOTE(random_state=0).fit_resample(X, np.arange(600) < 60)[0]
    assert (synthetic.stop - synthetic.start == pd.to_timedelta(synthetic.duration, unit)).all()


def test_few_wide_unit_vectors_are_interpolated_not_copied():
    X = np.random.default_rng(0).normal(size=(100, 768))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    synthetic = SMOTE(random_state=0).fit_resample(X, np.arange(100) < 12)[0][100:]
    assert np.allclose(np.linalg.norm(synthetic, axis=1), 1)
    assert ((X.min(axis=0) <= synthetic) & (synthetic <= X.max(axis=0))).all()
    assert ((synthetic @ X.T).max(axis=1) < 1 - 1e-9).all()


def test_repair_halves_displacement_until_inequality_holds():
    constraints = ConstraintArrays.from_constraints([InequalityConstraint(0, 1, ("a", "b"))])
    parent_values = np.array([[0.0, 1.0, 5.0]])
    context = RepairContext(
        constraints=constraints,
        is_target=np.zeros(2, bool),
        dependency_mask=np.array([[True, True, False]]),
        parent_statuses=check_constraints(constraints, parent_values),
        original_values=parent_values,
        ranked_values=parent_values,
        levels=np.empty(0),
        level_ranges=np.zeros((2, 3), np.int64),
    )
    column_constraints = np.array([np.array([[-99, 99, np.nan, 0, 0]] * 3).T] * 2)
    parent = parent_values[0]
    interpolated = parent_values + np.random.default_rng(0).integers(-9, 9, (200, 3))
    expected = []
    for row in interpolated:
        attempts = (parent + (row - parent) * [fraction, fraction, 1] for fraction in (1, 0.5, 0.25, 0.125, 0))
        expected.append(next(attempt for attempt in attempts if attempt[0] <= attempt[1]))
    actual = np.empty((200, 3))
    repair_constraints(context, np.zeros(200, np.int32), column_constraints, interpolated, np.empty(3, bool), actual)
    assert np.array_equal(actual, expected)
