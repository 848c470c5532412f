"""The constraint kernels, compared with naive reference implementations."""

import math
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse

from cmote._constraints.base import extract_columns, stack_columns
from cmote._constraints.category_search import CategorySearch, search_categories
from cmote._constraints.class_bounds import detect_class_bounds
from cmote._constraints.column_profile import profile_columns
from cmote._constraints.equation_screening import screen_candidates
from cmote._constraints.equations import LinearEquality, NormConstraint, ProductEquality
from cmote._constraints.functional_dependencies import DependencyCandidate
from cmote._constraints.inequalities import InequalityConstraint, _list_direct_pairs, _mark_ordered_pairs
from cmote._constraints.linear_dependence import (
    _Block,
    _fill_grams,
    _order_columns,
    _select_block,
    find_linear_dependences,
)
from cmote._constraints.logarithm import compute_log_magnitudes
from cmote._constraints.multivariate import NOT_APPLICABLE, SATISFIED, VIOLATED, ConstraintArrays, check_constraints
from cmote._constraints.precision import find_float32_decimal_columns
from cmote._constraints.row_hashing import find_first_equal_rows
from cmote._constraints.univariate import AllowedValuesConstraint, StepConstraint
from cmote._constraints.variables import Variable
from cmote._constraints.violations import count_violations
from cmote._neighbors.distance import make_read_only_view
from cmote._sampling.constrained_interpolation import EMPTY_MATRIX, interpolate_constrained_rows

pytestmark = pytest.mark.parametrize("seed", range(5))


def add_missing_values(rng, values):
    return np.where(rng.random(values.shape) < 0.1, np.nan, values)


def test_profile_columns_counts_levels_and_finds_step(seed):
    rng = np.random.default_rng(seed)
    multiples = rng.choice([1, 3, 25], (6, 1))
    scales = rng.choice([1, 10, 1000], (6, 1))
    sorted_values = np.sort(add_missing_values(rng, (rng.integers(-30, 30, (6, 200)) * multiples + 7) / scales))
    results = profile_columns(sorted_values, np.full(6, 1e-14), 0)
    for values, profile, levels, counts in zip(sorted_values, *results, strict=True):
        expected_counts = Counter(values[~np.isnan(values)].tolist())
        assert profile.value_count == expected_counts.total()
        assert profile.distinct_count == len(expected_counts)
        assert profile.mode == max(expected_counts, key=expected_counts.get)
        assert dict(zip(levels[: len(expected_counts)], counts, strict=False)) == expected_counts
        fractions = [Fraction(str(value)) for value in expected_counts]
        scale = next(10**power for power in range(7) if all(value * 10**power % 1 == 0 for value in fractions))
        multiple = math.gcd(*(int((value - fractions[0]) * scale) for value in fractions))
        assert (profile.scale, profile.multiple) == (scale, multiple)


@pytest.mark.parametrize("max_violation_count", [700, 3])
def test_count_violations_matches_exact_arithmetic(seed, max_violation_count):
    rng = np.random.default_rng(seed)
    values = add_missing_values(rng, rng.integers(-900, 900, (700, 5)) / [100, 100, 1, 100, 100])
    values[:, 3:] = values[:, 3:].round()
    grids = [(1, 1, 0), (10, 5, 2), (100, 2, 0)]
    level_lists = [[-4, 0, 7], list(range(-5, 9))]
    constraints = [StepConstraint(column, "x", grid[0], 1e-14, *grid[1:]) for column, grid in enumerate(grids)]
    constraints += [
        AllowedValuesConstraint(3 + index, "x", np.array(each, float)) for index, each in enumerate(level_lists)
    ]
    constraints.append(InequalityConstraint(3, 4, ("x", "y")))
    valid_values = [[Fraction(str(value)) for value in column if -5 <= value <= 8] for column in values.T.tolist()]
    expected = [
        sum((value * scale - origin) % multiple != 0 for value in column)
        for column, (scale, multiple, origin) in zip(valid_values[:3], grids, strict=True)
    ]
    expected += [
        sum(value not in each for value in column) for column, each in zip(valid_values[3:], level_lists, strict=True)
    ]
    expected.append(sum(-5 <= upper < lower <= 8 for lower, upper in values[:, 3:]))
    counts = count_violations(constraints, np.array([[-5.0] * 5, [8.0] * 5]), max_violation_count, values)
    np.testing.assert_array_equal(
        np.minimum(counts, max_violation_count + 1), np.minimum(expected, max_violation_count + 1)
    )


def test_log_magnitudes_match_numpy(seed):
    rng = np.random.default_rng(seed)
    values = add_missing_values(rng, rng.normal(size=(3, 200)) * 10.0 ** rng.integers(-300, 300, (3, 200)))
    values[1] = 1 + rng.normal(size=200) / 10
    values[2, :2] = 0, -np.inf
    logarithms, min_magnitudes = compute_log_magnitudes(values)
    np.testing.assert_array_equal(min_magnitudes, np.nanmin(abs(values), axis=1))
    values[2, :2] = np.nan
    np.testing.assert_allclose(logarithms, np.log(abs(values)), rtol=1e-13)


def test_gram_matrices_of_a_block_match_numpy(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(5, 2, (5, 150))
    values[3, rng.random(150) < 0.2] = np.nan
    values[1, rng.random(150) < 0.9] = np.nan
    block = _Block(
        np.empty(5, int), np.empty(150, np.uint64), np.empty(150, bool), np.empty((5, 150)), np.empty((4, 5, 5))
    )
    counts, order = np.empty((2, 5), np.int64)
    is_pending = np.empty(5, bool)
    _order_columns(np.isfinite(values), counts, order, is_pending)
    assert order.tolist() == np.isnan(values).sum(axis=1).argsort(kind="stable").tolist()
    assert is_pending.tolist() == (np.isfinite(values).sum(axis=1) >= 20).tolist()
    is_pending[1] = True
    width, height = _select_block(np.isfinite(values), order, is_pending, 0.5, block)
    assert block.columns[:width].tolist() == [0, 2, 4, 3]
    assert is_pending.nonzero()[0].tolist() == [1]
    complete_values = values[[0, 2, 4, 3]][:, ~np.isnan(values[3])]
    assert height == complete_values.shape[1]
    subset_size = height // 3
    _fill_grams(values, width, 3, subset_size, block)
    expected = [np.cov(complete_values[:, subset::3][:, :subset_size], bias=True) * subset_size for subset in range(3)]
    np.testing.assert_allclose(np.tril(block.grams[:, :4, :4]), np.tril([sum(expected), *expected]), atol=1e-9)


def test_linear_dependences_match_null_space(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(12, 300))
    total, *terms = rng.choice(12, 5, replace=False)
    values[total] = [1, *rng.choice([-3, -2, -1, 1, 2], 3)] @ values[terms]
    null_vector = np.linalg.svd(values.T, full_matrices=False)[2][-1]
    expected = np.rint(null_vector / null_vector[total])
    values[total, 7] += 50  # Only a subset of the rows is free of this outlier.
    assert len(find_linear_dependences(values, np.full(12, 1e-6), may_have_outliers=False)) == 0
    candidates = find_linear_dependences(values, np.full(12, 1e-6), may_have_outliers=True)
    assert {tuple(weights * weights[total]) for weights in candidates} == {tuple(expected)}


@pytest.mark.parametrize("equality_type", [LinearEquality, ProductEquality])
def test_screening_keeps_each_equality_that_holds_and_rejects_clear_violations(seed, equality_type):
    rng = np.random.default_rng(seed)
    is_product = equality_type is ProductEquality
    a, b = rng.uniform(3, 40, (2, 300))
    exact_total = 0.5 * a * b if is_product else a + b + 7
    weights = [-1.0, 1.0, 1.0]
    equality = equality_type([0, 1, 2], list("tab"), weights, 2 if is_product else -7, [(1, 0), (0.5, 0), (0.5, 0)])
    for outlier_count in range(6):
        values = np.array([np.floor(exact_total), a.round(), b.round()])
        values[0, 50 * np.arange(outlier_count) + 9] *= 3
        values[1, ::10] = np.nan
        assert equality.find_violations(values).sum() == outlier_count
        logarithms = np.log(values) if is_product else None
        survivors = screen_candidates(np.array([weights] * 2), values, logarithms, np.ones(3), 1e-6, 3)
        assert survivors.tolist() == ([weights] if outlier_count <= 3 else [])


def test_screening_rejects_a_curve_but_not_a_rounded_line(seed):
    x = np.random.default_rng(seed).uniform(0, 100, 300)
    values = np.array([x.round(), np.floor(1.8 * x + 32), np.round(x + x * x / 100)])
    candidates = np.array([[np.inf, -1, 0], [np.inf, 0, -1]])
    assert screen_candidates(candidates, values, None, np.ones(3), 1e-6, 0).tolist() == [[np.inf, -1, 0]]


@pytest.mark.parametrize("make_matrix", [np.asarray, sparse.csr_array])
def test_stack_columns_matches_numpy(seed, make_matrix):
    rng = np.random.default_rng(seed)
    first, second = rng.normal(size=(2, 30, 5))
    first_rows, second_rows = rng.integers(0, 30, (2, 12))
    columns = np.array([0, 3, 4])
    actual = stack_columns([(make_matrix(first), first_rows), (make_matrix(second), second_rows)], columns)
    np.testing.assert_array_equal(actual, np.vstack([first[first_rows], second[second_rows]]).T[columns])


def test_class_bounds_match_the_naive_implementation(seed):
    rng = np.random.default_rng(seed)
    values = np.array([rng.uniform(0, 60, 1500), rng.normal(50, 5, 1500), 30 + rng.exponential(5, 1500)]).round(1)
    values = add_missing_values(
        rng, np.where(rng.random(values.shape) < 0.1, rng.choice([-999, 0], values.shape), values)
    )
    expected = []
    for index, column in enumerate(values.tolist()):
        for is_upper, limit in (False, 0.1), (True, 200):
            regular = sorted((value for value in column if value > 0), reverse=is_upper)
            outlier_count = len(regular) // 1000
            end = regular[outlier_count]
            tail_width = abs(regular[outlier_count + 24] - end)
            density_ratio = (len(regular) // 2 / abs(regular[len(regular) // 2] - end)) * tail_width / 24
            if abs(end - limit) > tail_width * 1.001 + 1e-9 and density_ratio <= 0.3 * math.log2(len(regular)) - 1.1:
                expected.append((index, is_upper, end))
    column_constraints = np.array([[0.0, 200, 0, 10, 1]] * 3).T.copy()
    assert list(detect_class_bounds(values, column_constraints)) == expected
    assert {(0, True), (2, False)} <= {bound[:2] for bound in expected}


def test_float32_decimal_columns_are_those_that_were_cast(seed):
    rng = np.random.default_rng(seed)
    decimal_counts = rng.choice([0, 1, 2, 3, 15], 40)
    values = add_missing_values(rng, np.array([rng.uniform(-90, 90, 48).round(count) for count in decimal_counts]))
    is_cast = rng.random(40) < 0.5
    values[is_cast] = values[is_cast].astype(np.float32)
    expected = is_cast & (decimal_counts > 0) & (decimal_counts < 15)
    assert find_float32_decimal_columns(values) == expected.nonzero()[0].tolist()


def test_ordered_pairs_match_brute_force(seed):
    rng = np.random.default_rng(seed)
    values = rng.integers(0, [[60], [2], [9], [9], [3], [30]], (6, 400)).cumsum(axis=0).astype(float)
    values[3] += 1
    values[4:] += 2
    values[2, :40] = np.nan
    values[5, rng.choice(400, seed, replace=False)] = 0
    shuffled = np.hstack([np.roll(values[:, :100], -38, axis=1), np.roll(values[:, 100:], -114, axis=1)])
    is_temporal = np.arange(6) == 4
    violation_counts = (values[:, None] > values).sum(axis=2)
    expected = (violation_counts <= 2) & ((values[:, None] > shuffled).sum(axis=2) >= 15 + 4 * violation_counts)
    expected &= (is_temporal[:, None] == is_temporal) & ~np.eye(6, dtype=bool)
    is_ordered = np.empty((6, 6), bool)
    bounds = np.nanmin(values, axis=1), np.nanmax(values, axis=1)
    assert _mark_ordered_pairs(values, *bounds, is_temporal, 100, 2, is_ordered) == expected.sum() > 0
    np.testing.assert_array_equal(is_ordered, expected)

    pairs = np.empty((36, 3), np.int64)
    pair_count = _list_direct_pairs(values, is_ordered, np.empty(6, bool), pairs)
    assert pairs[:pair_count].tolist() == [
        [a, b, (values[a] == values[b]).any()]
        for a, b in np.argwhere(expected)
        if not any(expected[a, middle] and expected[middle, b] for middle in (0, 1, 3, 4, 5))
    ]


def test_check_constraints_matches_numpy(seed):
    rng = np.random.default_rng(seed)
    values = add_missing_values(rng, rng.integers(1, 7, (400, 3)))
    a, b, c = values.T
    zero_tolerances = np.zeros((3, 2))
    cases = [
        (InequalityConstraint(0, 2, ("a", "c")), a <= c),
        (InequalityConstraint(1, 0, ("b", "a"), is_strict=True), b < a),
        (LinearEquality([2, 0, 1], list("cab"), [-1, 2, -1], 1, zero_tolerances), c == 2 * a - b - 1),
        (ProductEquality([0, 1, 2], list("abc"), [1, -1, -1], 1, zero_tolerances), a == b * c),
        (NormConstraint([0, 1, 2], list("abc"), 1, 9, zero_tolerances), a + b + c == 9),
        (NormConstraint([0, 1], list("ab"), 2, 5, zero_tolerances[:2]), a * a + b * b == 25),
    ]
    arrays = ConstraintArrays.from_constraints([constraint for constraint, _ in cases])
    for (constraint, is_satisfied), statuses in zip(cases, check_constraints(arrays, values), strict=True):
        has_missing = np.isnan(values[:, constraint.columns]).any(axis=1)
        assert (statuses == np.select([has_missing, is_satisfied], [NOT_APPLICABLE, SATISFIED], VIOLATED)).all()


def test_constrained_interpolation_matches_numpy(seed):
    rng = np.random.default_rng(seed)
    parent_values = add_missing_values(rng, rng.choice([-999, 0, 0, *np.arange(-4, 9, 0.5)], (50, 2)))
    nearer, farther = rng.integers(0, 50, (2, 400), np.int32)
    steps = rng.random(400) / 2
    # Steps of 0.5 from −4 to 8.5, with a point mass at 0.
    column_constraints = np.array([[-4, 8.5, 0, 10, 5]] * 2).T.copy()
    actual = np.empty((400, 2))
    interpolate_constrained_rows(
        make_read_only_view(parent_values), nearer, farther, steps, EMPTY_MATRIX, column_constraints, actual
    )
    a, b = parent_values[nearer], parent_values[farther]
    interpolated = np.round((a + steps[:, None] * (b - a)) * 2) / 2
    is_copied = np.isin(a, [-999, 0]) | np.isin(b, [-999, 0]) | np.isnan(b) | (interpolated == 0)
    np.testing.assert_array_equal(actual, np.where(is_copied, a, interpolated))


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("row_count", [10, 12_000])
def test_extract_columns_equals_indexing(seed, dtype, order, row_count):
    values = (100 * np.random.default_rng(seed).normal(size=(row_count, 5))).astype(dtype, order=order)
    np.testing.assert_array_equal(extract_columns(values, [4, 0, 4]), values.T[[4, 0, 4]], strict=True)


def test_dependency_maps_each_key_to_its_most_frequent_value(seed):
    rng = np.random.default_rng(seed)
    keys = rng.integers(40, size=3000).astype(float)
    values = np.array([keys, keys % 7, keys % 3, keys % 5])
    values[1, :3] = -1  # few enough violations
    values[2, :30] = -1  # too many
    values[rng.random(values.shape) < 0.05] = np.nan
    candidate = DependencyCandidate([Variable(column, "abcd"[column]) for column in range(4)], is_strict=True)
    dependency = candidate.verify(candidate.merge(*map(candidate.summarize, np.array_split(values, 2, axis=1))))
    assert str(dependency) == "a determines b and d"
    assert dependency.mapping.tolist() == [[key % modulus for key in range(40)] for modulus in (40, 7, 5)]

    rows = rng.choice([np.nan, -1, 0, 1, 2, 7, 39, 40], (3, 500))
    expected = [
        not math.isnan(key) and (not 0 <= key < 40 or abs(first - key % 7) > 0 or abs(second - key % 5) > 0)
        for key, first, second in rows.T.tolist()
    ]
    assert dependency.find_violations(rows).tolist() == expected


def test_first_equal_rows_match_a_dictionary(seed):
    values = np.random.default_rng(seed).choice([np.nan, -0.0, 0.0, 0.5, 1], (3, 300))
    first_rows = {}
    expected = [first_rows.setdefault(str(row), index) for index, row in enumerate((values.T + 0.0).tolist())]
    assert find_first_equal_rows(values).tolist() == expected


def test_category_bounds_do_not_depend_on_the_keys_searched_before(seed):
    rng = np.random.default_rng(seed)
    keys = rng.integers(3, size=(4, 600)).astype(float)
    values = np.vstack([keys, rng.integers(12, size=(4, 600)) + keys * [[0], [1], [3], [12]]])
    values[rng.random(values.shape) < 0.02] = np.nan

    def find_flags(key_indices):
        search = CategorySearch(np.array(key_indices), np.arange(4, 8), np.ones(8), np.zeros(8, bool), 9.0, 2)
        return search_categories(values, search).bound_flags

    flags = find_flags([0, 1, 2, 3])
    assert np.array_equal(flags, np.concatenate([find_flags([key]) for key in range(4)]))
    assert np.argwhere(flags.any(axis=2)).tolist() == [[1, 1], [2, 2], [3, 3]]
