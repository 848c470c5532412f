"""Fit the feature steps of one member. Every feature that uses the labels is cross-fitted on the training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum, auto
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cmote._classifiers.rare_event.cancellation import check_cancelled
from cmote._classifiers.rare_event.encoded_rows import EncodedRows, Matrix, VectorizedRows
from cmote._classifiers.rare_event.feature_steps import (
    ARITHMETIC_OPERATIONS,
    SECONDS_PER_DAY,
    ArithmeticStep,
    CalendarStep,
    FeatureStep,
    IndicatorStep,
    InputStep,
    LinearScoreStep,
    ScaleStep,
)
from cmote._classifiers.rare_event.logistic_regression import fit_logistic_regression
from cmote._classifiers.rare_event.row_sampling import RowSample
from cmote._classifiers.rare_event.screening import (
    Residuals,
    fit_pilot,
    select_code_combinations,
    select_number_pairs,
)
from cmote._classifiers.rare_event.target_rates import fit_target_rates
from cmote._classifiers.rare_event.vectorizers import NumberVectorizer, TextVectorizer, Vectorizer

# With more numeric inputs than these, only the strongest are features, and a linear score summarizes all of them.
_MAX_DENSE_NUMBERS = 1000
_MAX_SPARSE_NUMBERS = 300
_MAX_DATE_PAIR_COLUMNS = 6
_MAX_CONSTANT_DATE_SPAN = 3 * SECONDS_PER_DAY
_MAX_CONSTANT_DATE_SPAN_RATIO = 0.1
_MIN_TIME_AXIS_CORRELATION = 0.5
_MAX_INDICATORS_PER_CATEGORY = 12
_MIN_INDICATOR_FRACTION = 0.01
_LINEAR_SCORE_FOLD_COUNT = 5
_MIN_MINORITY_COUNT_TO_SCREEN = 20
_PAIRED_CODE_COUNT = 12
_PAIRED_NUMBER_COUNT = 20
_MAX_ORDINAL_VALUE_COUNT = 32  # an integer with at most this many values is paired like a category
_SCALER_SAMPLE_SIZE = 4000
_MAX_RAW_MAGNITUDE = 1e150  # avoids overflow in the scaler's statistics
_MAX_SCALED_MAGNITUDE = 6


class Role(IntEnum):
    """How an input or a feature is used."""

    NUMBER = auto()  # a numeric input, which may also be an integer code or an operand of arithmetic
    TREND = auto()  # a time, which only smooth models may read, so that none memorizes periods
    TIME_AXIS = auto()  # a trend along the forward folds: linear only, because later rows all get its last value
    YEAR = auto()  # a time axis whose periods are so long that trees may read it too
    DERIVED = auto()
    RATE = auto()  # the target rate or the count of a category
    INDICATOR = auto()
    SCREENED = auto()  # selected by the score test, so some learners omit it in case that was chance
    CATEGORY = auto()  # this role and the following ones are not read by learners directly
    DATE = auto()
    SCALED = auto()


TIME_ROLES = (Role.TREND, Role.TIME_AXIS)  # hidden from trees
AXIS_ROLES = (Role.TIME_AXIS, Role.YEAR)  # hidden from curves


class TrainingSet(NamedTuple):
    """The input of the learners: the feature `table` of all rows of `sample`, and the `steps` that reproduce it."""

    steps: list[FeatureStep]
    table: np.ndarray
    roles: np.ndarray
    scaled_features: np.ndarray  # for each feature that learners read, the index of its scaled copy
    missing_indicators: np.ndarray  # the indices of the features that mark missing values
    pilot_gains: np.ndarray
    has_selected_numbers: bool  # whether the numbers are the strongest of many, all of which the linear score reads
    codes: dict[int, np.ndarray]  # by category and by integer that may be a code: its values, numbered from 0
    sample: RowSample
    folds: np.ndarray  # each row's inner fold
    seed: int

    def select_features(self, *excluded_roles: Role) -> np.ndarray:
        """Return the indices of the unscaled features that learners may read, except those with `excluded_roles`."""
        return np.flatnonzero((self.roles < Role.CATEGORY) & ~np.isin(self.roles, excluded_roles))


@dataclass
class _TableBuilder:
    """The feature table of the training `rows`, to which steps are added one at a time."""

    rows: VectorizedRows
    table: np.ndarray
    roles: np.ndarray
    steps: list[FeatureStep] = field(default_factory=list)

    def add_step(self, step: FeatureStep, roles: Role | np.ndarray, outputs: np.ndarray | None = None) -> np.ndarray:
        """Append the outputs of `step`, or the cross-fitted `outputs` instead, and return their indices."""
        check_cancelled()
        indices = len(self.table) + np.arange(step.output_count)
        if step.output_count:
            outputs = step.compute_outputs(self.rows, self.table) if outputs is None else outputs
            self.table = np.ascontiguousarray(np.vstack([self.table, outputs]))
            self.roles = np.append(self.roles, np.broadcast_to(roles, step.output_count))
            self.steps.append(step)
        return indices

    def find_features(self, role: Role) -> np.ndarray:
        return np.flatnonzero(self.roles == role)


def get_max_number_count(matrix: Matrix) -> int:
    """Return the maximum number of numeric inputs of `matrix` that become features."""
    return _MAX_SPARSE_NUMBERS if sparse.issparse(matrix) else _MAX_DENSE_NUMBERS


def find_constant_dates(seconds: np.ndarray) -> np.ndarray:
    """Return the mask of the nearly constant dates, such as an export date, in `seconds` of shape (n_dates, n_rows)."""
    present_values = (values[~np.isnan(values)] for values in seconds)
    spans = np.array([np.ptp(np.quantile(values, [0.05, 0.95])) if len(values) else 0 for values in present_values])
    return spans < min(_MAX_CONSTANT_DATE_SPAN, _MAX_CONSTANT_DATE_SPAN_RATIO * spans.max(initial=0))


def fit_vectorizers(rows: EncodedRows, input_roles: np.ndarray) -> list[Vectorizer]:
    """Return a vectorizer for the numbers if they are too many to all be features, and one for each text input."""
    vectorizers: list[Vectorizer | None] = []
    numbers = np.flatnonzero(input_roles == Role.NUMBER)
    if len(numbers) > get_max_number_count(rows.matrix):
        vectorizers.append(NumberVectorizer.fit(sparse.csr_array(rows.matrix[:, : numbers[-1] + 1])))
    vectorizers += [TextVectorizer.fit(index, texts) for index, texts in rows.texts.items()]
    return [vectorizer for vectorizer in vectorizers if vectorizer is not None]


def extract_features(
    rows: VectorizedRows,
    input_roles: np.ndarray,
    sample: RowSample,
    folds: np.ndarray,
    times: np.ndarray | None,
    seed: int,
) -> TrainingSet:
    """Fit the feature steps on `rows`. `sample` has their labels and weights, and `folds` their inner folds.

    `times` are their times if the outer folds are forward, and otherwise None.
    """
    builder = _TableBuilder(rows, np.empty((0, rows.row_count)), np.empty(0, int))
    inputs = _select_inputs(rows, input_roles, sample)
    has_selected_numbers = len(inputs) < len(input_roles)
    builder.add_step(InputStep(inputs), input_roles[inputs])
    _add_date_features(builder)
    if times is not None:
        _assign_time_axis_roles(builder, times)
    if rows.vectors is not None:
        _add_linear_score(
            builder, rows.vectors, sample, folds % _LINEAR_SCORE_FOLD_COUNT, is_text=not has_selected_numbers
        )
    categories = builder.find_features(Role.CATEGORY).tolist()
    codes = {feature: np.unique(builder.table[feature], return_inverse=True)[1] for feature in categories}
    _add_indicators(builder, codes)
    multivalued = [(feature,) for feature in categories if codes[feature].max() >= 2]
    _add_target_rates(builder, Role.RATE, codes, multivalued, sample, folds)
    if not np.isin(
        builder.roles, [Role.NUMBER, Role.DERIVED, Role.RATE, Role.INDICATOR]
    ).any():  # learners need one feature
        builder.add_step(IndicatorStep(np.zeros(1, int), np.full(1, np.nan)), Role.INDICATOR)

    integer_codes = _number_integer_values(builder)
    pilot_sample = sample.undersample(np.random.default_rng(seed), 5000, ratio=3, min_majority_count=6000)
    pilot_features = np.flatnonzero((builder.roles < Role.CATEGORY) & ~np.isin(builder.roles, TIME_ROLES))
    log_odds, gains = fit_pilot(builder.table, pilot_features, pilot_sample, folds, seed)
    if sample.minority_count >= _MIN_MINORITY_COUNT_TO_SCREEN:
        source_gains = _sum_gains_by_source(builder.steps, gains)
        residuals = Residuals.from_log_odds(log_odds, sample, folds)
        code_features = _add_screened_codes(builder, codes, integer_codes, source_gains, residuals, sample)
        source_gains[code_features] = 0
        _add_number_pairs(builder, source_gains, Residuals.from_log_odds(log_odds, pilot_sample, folds), pilot_sample)

    features = np.flatnonzero(builder.roles < Role.CATEGORY)
    scaled_features = np.zeros(len(builder.table), int)
    scaled_features[features] = builder.add_step(_fit_scale_step(builder.table, features), Role.SCALED)
    incomplete = features[builder.roles[features] != Role.SCREENED]
    incomplete = incomplete[np.isnan(builder.table[incomplete]).mean(axis=1) > _MIN_INDICATOR_FRACTION]
    missing_indicators = builder.add_step(IndicatorStep(incomplete, np.full(len(incomplete), np.nan)), Role.SCALED)
    gains = np.pad(gains, (0, len(builder.table) - len(gains)))
    return TrainingSet(
        steps=builder.steps,
        table=builder.table,
        roles=builder.roles,
        scaled_features=scaled_features,
        missing_indicators=missing_indicators,
        pilot_gains=gains,
        has_selected_numbers=has_selected_numbers,
        codes=codes | integer_codes,
        sample=sample,
        folds=folds,
        seed=seed,
    )


def _select_inputs(rows: VectorizedRows, input_roles: np.ndarray, sample: RowSample) -> np.ndarray:
    """Return the indices of all inputs or, if too many are numbers, of the others and the strongest numbers."""
    numbers = np.flatnonzero(input_roles == Role.NUMBER)
    max_count = get_max_number_count(rows.matrix)
    if len(numbers) <= max_count or rows.vectors is None:
        return np.arange(len(input_roles))
    vectors = rows.vectors[:, numbers]  # the number vectorizer comes first
    residuals = sample.weights * (sample.is_minority - sample.base_rate)
    # Adding 1 to the variance ranks a feature that occurs in one minority row below one that occurs in many.
    scores = np.abs(residuals @ vectors) / np.sqrt(residuals**2 @ (vectors * vectors) + 1)
    return np.setdiff1d(np.arange(len(input_roles)), numbers[np.argsort(-scores, kind="stable")[max_count:]])


def _add_date_features(builder: _TableBuilder) -> None:
    """Add the calendar parts that vary, and the differences between dates. A lone date is also a trend."""
    dates = builder.find_features(Role.DATE)
    if not len(dates):
        return
    seconds = builder.table[dates]

    def compute_ranges(values: np.ndarray) -> np.ndarray:
        return np.fmax.reduce(values, axis=1) - np.fmin.reduce(values, axis=1)

    spans = compute_ranges(seconds)
    builder.add_step(CalendarStep(dates[compute_ranges(seconds % SECONDS_PER_DAY) > 0], "hour"), Role.DERIVED)
    builder.add_step(CalendarStep(dates[spans >= 7 * SECONDS_PER_DAY], "weekday"), Role.DERIVED)
    builder.add_step(CalendarStep(dates[spans > 366 * SECONDS_PER_DAY], "day_of_year"), Role.DERIVED)
    pairs = np.array(list(combinations(dates[:_MAX_DATE_PAIR_COLUMNS], 2)), int).reshape(-1, 2)
    is_absolute = np.isin(pairs, dates[find_constant_dates(seconds)]).any(axis=1)  # the other date, up to an offset
    builder.add_step(ArithmeticStep(pairs, "difference"), np.where(is_absolute, Role.TREND, Role.DERIVED))
    if len(dates) == 1:
        builder.roles[dates] = Role.TREND


def _assign_time_axis_roles(builder: _TableBuilder, times: np.ndarray) -> None:
    """Give `Role.TIME_AXIS` to the trends that are correlated with `times`, unlike a birth date."""
    for feature in builder.find_features(Role.TREND):
        is_present = ~np.isnan(builder.table[feature])
        values = np.array([builder.table[feature, is_present], times[is_present]])
        is_varying = is_present.any() and np.ptp(values, axis=1).all()
        if is_varying and abs(np.corrcoef(values)[0, 1]) > _MIN_TIME_AXIS_CORRELATION:
            builder.roles[feature] = Role.TIME_AXIS


def _add_linear_score(
    builder: _TableBuilder, vectors: sparse.csr_array, sample: RowSample, folds: np.ndarray, is_text: bool
) -> None:
    """Add the mean of class-balanced logistic regressions on the vectors, one without each of the `folds`."""
    scores = np.zeros(len(folds))
    mean_weights = np.zeros(vectors.shape[1])
    for fold in range(_LINEAR_SCORE_FOLD_COUNT):
        training_sample = sample.take_rows(np.flatnonzero(folds != fold))
        if not training_sample.has_both_labels:
            continue
        X = vectors[training_sample.rows]
        is_minority = training_sample.is_minority
        scales = _compute_naive_bayes_scales(X, is_minority) if is_text else np.ones(X.shape[1])
        X.data *= scales[X.indices]
        base_rate = training_sample.base_rate
        weights = training_sample.weights / training_sample.weights.mean()
        weights /= 2 * np.where(is_minority, base_rate, 1 - base_rate)
        coefficients = scales * fit_logistic_regression(X, is_minority, weights)[0]
        scores[folds == fold] = vectors[folds == fold] @ coefficients
        mean_weights += coefficients / _LINEAR_SCORE_FOLD_COUNT
    builder.add_step(LinearScoreStep(mean_weights), Role.DERIVED, scores[None])


def _compute_naive_bayes_scales(X: sparse.csr_array, is_minority: np.ndarray) -> np.ndarray:
    """Return the square root of each term's absolute naive Bayes log ratio (after Wang and Manning, 2012)."""
    minority_counts, majority_counts = (
        1 + np.bincount(X[mask].indices, minlength=X.shape[1]) for mask in (is_minority, ~is_minority)
    )
    ratios = (minority_counts / minority_counts.sum()) / (majority_counts / majority_counts.sum())
    return np.sqrt(np.abs(np.log(ratios)))


def _add_indicators(builder: _TableBuilder, codes: dict[int, np.ndarray]) -> None:
    """Add an indicator for each of the most frequent values of each category."""
    features = []
    values = []
    for feature in codes:
        distinct_values, counts = np.unique(builder.table[feature], return_counts=True)
        order = np.argsort(-counts, kind="stable")[: 1 if len(counts) == 2 else _MAX_INDICATORS_PER_CATEGORY]
        frequent_values = distinct_values[order[counts[order] >= _MIN_INDICATOR_FRACTION * counts.sum()]].tolist()
        features += [feature] * len(frequent_values)
        values += frequent_values
    builder.add_step(IndicatorStep(np.array(features, int), np.array(values)), Role.INDICATOR)


def _add_target_rates(
    builder: _TableBuilder,
    role: Role,
    codes: dict[int, np.ndarray],
    operands: Sequence[tuple[int, ...]],
    sample: RowSample,
    folds: np.ndarray,
) -> None:
    if result := fit_target_rates(builder.table, codes, operands, sample, folds):
        step, outputs = result
        builder.add_step(step, role, outputs)


def _sum_gains_by_source(steps: list[FeatureStep], gains: np.ndarray) -> np.ndarray:
    """Return `gains`, with that of each derived feature also added to its first operand."""
    source_gains = gains.copy()
    start = 0
    for step in steps:
        if not isinstance(step, InputStep | LinearScoreStep):
            np.add.at(source_gains, step.operands[:, 0], gains[start : start + step.output_count])
        start += step.output_count
    return source_gains


def _number_integer_values(builder: _TableBuilder) -> dict[int, np.ndarray]:
    """Return the values, numbered from 0, of each integer feature whose values repeat enough to be codes."""
    integer_codes = {}
    for feature in builder.find_features(Role.NUMBER).tolist():
        values = builder.table[feature]
        if not (values != np.floor(values))[~np.isnan(values)].any():
            distinct_values, value_codes = np.unique(values, return_inverse=True)
            if 3 <= len(distinct_values) <= len(values) / 2:
                integer_codes[feature] = value_codes
    return integer_codes


def _add_screened_codes(
    builder: _TableBuilder,
    category_codes: dict[int, np.ndarray],
    integer_codes: dict[int, np.ndarray],
    gains: np.ndarray,
    residuals: Residuals,
    sample: RowSample,
) -> list[int]:
    """Add the rates of integers that act as codes, and of pairs of categories and codes. Return those integers."""
    codes = category_codes | integer_codes
    singles = select_code_combinations(codes, [(feature,) for feature in integer_codes], residuals)
    _add_target_rates(builder, Role.SCREENED, codes, singles, sample, residuals.folds)
    code_features = [feature for (feature,) in singles]
    ordinals = [feature for feature in integer_codes if codes[feature].max() < _MAX_ORDINAL_VALUE_COUNT]
    pairable = sorted({*category_codes, *code_features, *ordinals}, key=lambda feature: (-gains[feature], feature))
    pairs = select_code_combinations(codes, list(combinations(pairable[:_PAIRED_CODE_COUNT], 2)), residuals)
    _add_target_rates(builder, Role.SCREENED, codes, pairs, sample, residuals.folds)
    return code_features


def _add_number_pairs(builder: _TableBuilder, gains: np.ndarray, residuals: Residuals, sample: RowSample) -> None:
    """Add the ratios, products, differences and sums of strong numbers that pass the score test."""
    numbers = builder.find_features(Role.NUMBER)
    numbers = numbers[np.argsort(-gains[numbers], kind="stable")[:_PAIRED_NUMBER_COUNT]]
    values = {feature: builder.table[feature, sample.rows] for feature in numbers[gains[numbers] > 0].tolist()}
    pairs = select_number_pairs(values, residuals)
    for operation in ARITHMETIC_OPERATIONS:
        operands = np.array([(left, right) for name, left, right in pairs if name == operation], int).reshape(-1, 2)
        builder.add_step(ArithmeticStep(operands, operation), Role.SCREENED)


def _fit_scale_step(table: np.ndarray, features: np.ndarray) -> ScaleStep:
    """Return a step that standardizes ``asinh((x - median) / IQR)``, and clips it to the training range."""
    statistics: list[tuple[float, ...]] = []
    for feature in features.tolist():
        values = table[feature]
        values = values[~np.isnan(values)].clip(-_MAX_RAW_MAGNITUDE, _MAX_RAW_MAGNITUDE)
        if not len(values) or values.min() == values.max():
            statistics.append((0, 1, 0, 1, 0, 0))
            continue
        extremes = [values.min(), values.max()]
        values = np.sort(np.append(values[:: len(values) // _SCALER_SAMPLE_SIZE + 1], extremes))
        lower_quartile, center, upper_quartile = values[np.arange(1, 4) * len(values) // 4]
        scale = upper_quartile - lower_quartile or values.std() or 1
        with np.errstate(over="ignore"):
            values = np.nan_to_num(np.arcsinh((values - center) / scale), posinf=710, neginf=-710)
        is_binary = np.count_nonzero(np.diff(values)) == 1
        deviation = ((values[-1] - values[0]) / 2 if is_binary else values.std()) or 1
        bounds = ((values[[0, -1]] - values.mean()) / deviation).clip(-_MAX_SCALED_MAGNITUDE, _MAX_SCALED_MAGNITUDE)
        statistics.append((center, scale, values.mean(), deviation, *bounds))
    return ScaleStep(features, *np.array(statistics, float).T.copy())
