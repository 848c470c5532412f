"""The base learners of the stacked ensemble, with their fixed hyperparameters."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, logit

from cmote._classifiers.rare_event.cancellation import check_cancelled
from cmote._classifiers.rare_event.code_regression import fit_code_regression
from cmote._classifiers.rare_event.extra_trees import grow_tree
from cmote._classifiers.rare_event.feature_extraction import AXIS_ROLES, TIME_ROLES, Role, TrainingSet
from cmote._classifiers.rare_event.lightgbm_backend import fit_lightgbm
from cmote._classifiers.rare_event.logistic_regression import fit_logistic_regression
from cmote._classifiers.rare_event.network import Network
from cmote._classifiers.rare_event.row_sampling import RowSample
from cmote._classifiers.rare_event.stacked_model import BaseModel
from cmote._classifiers.rare_event.tree_ensemble import TreeEnsemble

type Learner = Callable[[TrainingSet], BaseModel]

BASELINE_NAME = "logistic regression"
_MAX_CLASS_COUNT_FOR_ALL_LEARNERS = 10
_MAX_MINORITY_COUNT = 6000  # in the samples of all learners but the booster
_BOOSTER_TOTAL_RATE = 6  # the learning rate times the number of rounds
_FOREST_SAMPLE_COUNT = 12
_TREES_PER_SAMPLE = 4
_MAX_TREE_FEATURE_COUNT = 24
_HINGE_FEATURE_COUNT = 20
_HINGE_QUANTILES = [0.1, 0.3, 0.5, 0.7, 0.9]
_HIDDEN_UNIT_COUNT = 64
_ADAM_STEP_COUNT = 250
_ADAM_BATCH_SIZE = 128


def select_learners(class_count: int) -> dict[str, Learner]:
    """Return the base learners, by name."""
    learners: dict[str, Learner] = {
        "booster": fit_booster,
        "additive model": fit_additive_model,
        BASELINE_NAME: fit_linear_model,
    }
    if class_count > _MAX_CLASS_COUNT_FOR_ALL_LEARNERS:  # each class has its own ensemble, so each must be cheap
        return learners
    return learners | {
        "extra trees": fit_extra_trees,
        "perceptron": fit_perceptron,
        "code regression": fit_code_regression,
    }


def fit_booster(data: TrainingSet) -> TreeEnsemble:
    """Fit gradient-boosted trees, whose number, size and learning rate increase with the number of minority rows.

    There is no early stopping: it would use the held-out rows, and did not improve the scores.
    """
    growth = float(np.clip(np.sqrt(data.sample.minority_count / 2000), 1, 3))
    row_count = len(data.sample.rows)
    round_count = float(np.clip(row_count / 25, 80, 150))  # On a small table, more rounds only cost time.
    features = data.select_features(*TIME_ROLES)
    trees, _ = fit_lightgbm(
        data.table,
        features,
        data.sample,
        round_count=int(round_count * growth),
        learning_rate=min(_BOOSTER_TOTAL_RATE * growth / round_count, 0.1),
        num_leaves=min(int(20 * growth), 31),
        min_data_in_leaf=int(np.clip(row_count // 20, 1, 8)),
        feature_fraction=float(np.clip(10 / len(features), 0.3, 0.7)),
        max_bin=int(np.clip(row_count // 30, 31, 255)),
        seed=data.seed,
    )
    return trees


def fit_extra_trees(data: TrainingSet) -> TreeEnsemble:
    """Fit fully grown extremely randomized trees on several samples of the majority rows and of the features.

    They capture small minority clusters that boosting smooths over.
    """
    rng = np.random.default_rng(data.seed)
    unscaled_features = data.select_features(Role.SCREENED, *TIME_ROLES)
    all_features = np.append(data.scaled_features[unscaled_features], data.missing_indicators)
    importances = _compute_floored_relevance(data, unscaled_features)
    feature_count = min(len(all_features), _MAX_TREE_FEATURE_COUNT)
    max_features = min(max(feature_count // 3, 2), feature_count)
    trees = []
    for _ in range(_FOREST_SAMPLE_COUNT):
        sample = data.sample.undersample(rng, _MAX_MINORITY_COUNT, ratio=3, min_majority_count=2000)
        features = rng.choice(all_features, feature_count, replace=False, p=importances / importances.sum())
        X = np.ascontiguousarray(_gather_values(data, features, sample))
        for seed in rng.integers(2**62, size=_TREES_PER_SAMPLE).tolist():
            check_cancelled()
            tree = grow_tree(X, sample.is_minority, sample.weights, max_features, seed)
            trees.append(tree._replace(features=features[tree.features]))
    return TreeEnsemble.from_forest(trees, 0.05 * sample.base_rate + 0.002, sample.log_odds_offset)


def fit_linear_model(data: TrainingSet) -> Network:
    """Fit a logistic regression on the features that were not selected by their labels."""
    sample = data.sample.undersample(np.random.default_rng(data.seed), _MAX_MINORITY_COUNT, 4, 6000)
    excluded_roles = [Role.SCREENED, Role.NUMBER] if data.has_selected_numbers else [Role.SCREENED]
    features = np.append(data.scaled_features[data.select_features(*excluded_roles)], data.missing_indicators)
    weights, bias = fit_logistic_regression(
        _gather_values(data, features, sample), sample.is_minority, sample.weights, 20
    )
    return Network.from_linear_model(features, weights, bias + sample.log_odds_offset)


def fit_additive_model(data: TrainingSet) -> Network:
    """Fit a logistic regression without the time axis, with ``|x - knot|`` terms for the most relevant features."""
    sample = data.sample.undersample(np.random.default_rng(data.seed + 1), _MAX_MINORITY_COUNT, 6, 10_000)
    unscaled_features = data.select_features(*AXIS_ROLES)
    relevance = _compute_floored_relevance(data, unscaled_features)
    features = np.append(data.scaled_features[unscaled_features], data.missing_indicators)
    X = _gather_values(data, features, sample)
    scales = np.sqrt(relevance)
    indices = np.argsort(-relevance[: len(unscaled_features)], kind="stable")[:_HINGE_FEATURE_COUNT]
    indices = indices[data.roles[unscaled_features[indices]] != Role.INDICATOR]
    knots = np.quantile(X[:, indices], _HINGE_QUANTILES, axis=0).ravel() if len(indices) else np.empty(0)
    indices = np.tile(indices, len(_HINGE_QUANTILES))
    scales = np.append(scales, 0.7 * scales[indices]).astype(np.float32)
    design_matrix = np.hstack([X, np.abs(X[:, indices] - knots.astype(np.float32))]) * scales
    coefficients, bias = fit_logistic_regression(design_matrix, sample.is_minority, sample.weights)
    linear_weights, hinge_weights = np.split(coefficients * scales, [len(features)])

    # |x - knot| = 2 relu(x - knot) - (x - knot), so the result is a network with one unit per knot.
    hidden_weights = (indices[:, None] == np.arange(len(features))).astype(float)
    linear_weights -= hinge_weights @ hidden_weights
    bias += float(knots @ hinge_weights) + sample.log_odds_offset
    return Network(features, linear_weights, hidden_weights, -knots.astype(float), 2 * hinge_weights, bias)


def fit_perceptron(data: TrainingSet) -> Network:
    """Fit one hidden ReLU layer on the features that were not screened, scaled by their relevance."""
    rng = np.random.default_rng(data.seed)
    sample = data.sample.undersample(rng, _MAX_MINORITY_COUNT, ratio=4, min_majority_count=4000)
    unscaled_features = data.select_features(Role.SCREENED, *AXIS_ROLES)
    features = data.scaled_features[unscaled_features]
    X = _gather_values(data, features, sample)
    scales = _compute_relevance(data, unscaled_features) ** 0.35
    scales *= 2 / (np.sqrt(scales**2 @ X.var(axis=0)) or 1)
    params = _train_network(np.ascontiguousarray(X * scales, np.float32), sample, rng)
    hidden_weights, hidden_biases, output_weights, output_bias = (array.astype(float) for array in params)
    bias = float(output_bias[0]) + sample.log_odds_offset
    return Network(features, np.zeros(len(features)), hidden_weights.T * scales, hidden_biases, output_weights, bias)


def _gather_values(data: TrainingSet, features: np.ndarray, sample: RowSample) -> np.ndarray:
    """Return the float32 values of `features` for the rows of `sample`, of shape (n_samples, n_features)."""
    return data.table[features].astype(np.float32).take(sample.rows, axis=1).T


def _compute_relevance(data: TrainingSet, features: np.ndarray) -> np.ndarray:
    """Return each feature's share of the pilot model's gain. One that the pilot did not have gets the mean share."""
    gains = data.pilot_gains[features] + 1e-9
    is_new = np.isin(data.roles[features], [Role.SCREENED, Role.TREND])
    gains[is_new] = gains[~is_new].mean()
    return gains / gains.sum()


def _compute_floored_relevance(data: TrainingSet, features: np.ndarray) -> np.ndarray:
    """Return the relevance of `features` plus a tenth of its mean, followed by the mean for each missing indicator."""
    mean_relevance = 1 / len(features)
    relevance = _compute_relevance(data, features) + 0.1 * mean_relevance
    return np.append(relevance, np.full(len(data.missing_indicators), mean_relevance))


def _train_network(X: np.ndarray, sample: RowSample, rng: np.random.Generator) -> list[np.ndarray]:
    """Minimize the L2-penalized log loss with Adam and a linearly decaying learning rate.

    Return the hidden weights, the hidden biases, the output weights and the output bias.
    """
    initial_values = [
        rng.normal(0, 0.3, X.shape[1] * _HIDDEN_UNIT_COUNT),
        rng.normal(0, 0.3, _HIDDEN_UNIT_COUNT),
        np.zeros(_HIDDEN_UNIT_COUNT),
        logit([sample.base_rate]),
    ]
    boundaries = np.cumsum(list(map(len, initial_values)))[:-1]
    params = np.concatenate(initial_values).astype(np.float32)
    flat_weights, hidden_biases, output_weights, output_bias = np.split(params, boundaries)  # views
    hidden_weights = flat_weights.reshape(X.shape[1], _HIDDEN_UNIT_COUNT)
    penalties = np.repeat([1, 0, 1, 0], list(map(len, initial_values))).astype(np.float32) / len(X)
    means = np.zeros_like(params)
    variances = np.zeros_like(params)
    y = sample.is_minority.astype(np.float32)
    batches = rng.choice(len(X), (_ADAM_STEP_COUNT, _ADAM_BATCH_SIZE), p=sample.weights / sample.weights.sum())
    for step, rows in enumerate(batches, start=1):
        check_cancelled()
        batch = X[rows]
        activations = np.maximum(batch @ hidden_weights + hidden_biases, 0)
        errors = (expit(activations @ output_weights + output_bias) - y[rows]) / _ADAM_BATCH_SIZE
        is_active = np.sign(activations)
        gradient = penalties * params + np.concatenate(
            [
                ((batch.T * errors) @ is_active * output_weights).ravel(),
                errors @ is_active * output_weights,
                errors @ activations,
                errors.sum(keepdims=True),
            ]
        )
        means += 0.1 * (gradient - means)
        variances += 0.01 * (gradient * gradient - variances)
        learning_rate = 0.02 * (1 - step / _ADAM_STEP_COUNT) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        params -= learning_rate * means / (np.sqrt(variances) + 1e-6)
    return [hidden_weights, hidden_biases, output_weights, output_bias]
