"""LightGBM after oversampling, cleaning and undersampling, on numeric tables of 10,000 rows and more."""

from functools import partial

import numpy as np
from imblearn.over_sampling import SMOTE
from lightgbm import LGBMClassifier
from sklearn.metrics import average_precision_score, f1_score
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import MinMaxScaler

import cmote
from benchmarks import datasets
from benchmarks.markdown import Table
from benchmarks.runner import Options, map_tables

MAX_ROWS = 110_000
KEPT_MAJORITY = "5%"
REGULARIZED_PARAMS = {"num_leaves": 8, "min_child_weight": 20, "reg_lambda": 50}

type WeightedRows = tuple[np.ndarray, np.ndarray, np.ndarray | None]


def keep_all_rows(X: np.ndarray, y: np.ndarray, seed: int) -> WeightedRows:
    return X, y, None


def resample_with_imblearn(X: np.ndarray, y: np.ndarray, seed: int) -> WeightedRows:
    """Scale the columns first, because otherwise the one with the widest range decides the neighbors."""
    scaler = MinMaxScaler().fit(X)
    X_resampled, y_resampled = SMOTE(random_state=seed).fit_resample(scaler.transform(X), y)
    return np.vstack([X, scaler.inverse_transform(X_resampled[len(X) :])]), y_resampled, None


def resample_with_cmote(name: str, X: np.ndarray, y: np.ndarray, seed: int, **params: object) -> WeightedRows:
    sampler = getattr(cmote, name)(random_state=seed, n_jobs=1, **params)
    return *sampler.fit_resample(X, y), sampler.sample_weight_


def draw_weighted_sample(X: np.ndarray, y: np.ndarray, seed: int) -> WeightedRows:
    X_sample, y_sample, _ = resample_with_cmote("RandomUnderSampler", X, y, seed, sampling_strategy=KEPT_MAJORITY)
    return X_sample, y_sample, (np.bincount(y) / np.bincount(y_sample))[y_sample]


RESAMPLING_METHODS = {"no resampling": keep_all_rows, "imbalanced-learn SMOTE": resample_with_imblearn} | {
    name: partial(resample_with_cmote, name)
    for name in ["CoverSMOTE", "SMOTE", "TomekLinks", "EditedNearestNeighbours", "RandomUnderSampler"]
}
SUBSAMPLING_METHODS = {
    "no resampling": keep_all_rows,
    "weighted random sample": draw_weighted_sample,
    "ImportanceUnderSampler": partial(resample_with_cmote, "ImportanceUnderSampler", sampling_strategy=KEPT_MAJORITY),
}


def benchmark_large_tables(options: Options) -> list[Table]:
    """Default LightGBM after oversampling, cleaning and undersampling, on large numeric tables."""
    return [compare_methods("Default LightGBM", RESAMPLING_METHODS, options)]


def benchmark_subsampling(options: Options) -> list[Table]:
    """LightGBM on a weighted 5% of the majority class, on large numeric tables."""
    return [
        compare_methods("Default LightGBM", SUBSAMPLING_METHODS, options),
        compare_methods("Regularized LightGBM", SUBSAMPLING_METHODS, options, **REGULARIZED_PARAMS),
        compare_methods("Default LightGBM, 1% positives", SUBSAMPLING_METHODS, options, max_positive_rate=0.01),
    ]


def compare_methods(title: str, methods: dict, options: Options, **params: object) -> Table:
    """Tabulate the mean scores in each group of tables. `params` are passed to `score_table`."""
    methods = {name: methods[name] for name in options.select_methods(methods)}
    sources = options.select_tables(datasets.list_large_encoded_tables())
    results = map_tables(partial(score_table, methods=methods, **params), sources, options)
    rows = []
    for group in datasets.GROUPS:
        scores = [result for source, result in results.items() if source.group == group]
        for method in methods if scores else ():
            means = np.mean([result[method] for result in scores], axis=0)
            rows.append([method, f"{len(scores)} {group}", *(f"{mean:.1f}" for mean in means)])
    return Table([title, "Tables", "Average precision", "F1 at 0.5", "Mean probability ÷ positive rate"], rows)


def score_table(
    source: datasets.TableSource, options: Options, methods: dict, max_positive_rate: float = 1, **model_params: object
) -> dict[str, np.ndarray]:
    """Return each method's average precision, F1 and mean probability over the positive rate, over three folds."""
    dataset = source.load()
    is_kept = (dataset.y == 0) | (
        np.random.default_rng(0).random(len(dataset.y)) < max_positive_rate / dataset.y.mean()
    )
    indices = np.random.default_rng(0).permutation(np.flatnonzero(is_kept))[:MAX_ROWS]
    X = dataset.X.to_numpy(float)[indices]
    y = dataset.y[indices]
    scores = {method: [] for method in methods}
    for seed, (train_indices, test_indices) in enumerate(StratifiedKFold(3).split(X, y)):
        y_test = y[test_indices]
        for method, resample in methods.items():
            model = LGBMClassifier(n_jobs=1, verbose=-1, **model_params)
            model.fit(*resample(X[train_indices], y[train_indices], seed))
            probabilities = model.predict_proba(X[test_indices])[:, 1]
            average_precision = 100 * average_precision_score(y_test, probabilities)
            f1 = 100 * f1_score(y_test, probabilities > 0.5)
            scores[method].append([average_precision, f1, probabilities.mean() / y_test.mean()])
    return {method: np.mean(folds, axis=0) for method, folds in scores.items()}
