"""Default LightGBM after oversampling, on mixed tables with 1.5% positives."""

from functools import partial

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from scipy.stats import sem
from sklearn.metrics import average_precision_score

import cmote
from benchmarks import datasets
from benchmarks.markdown import Table
from benchmarks.quality.cache import load_or_compute
from benchmarks.quality.mixed_peers import PEER_NAMES, encode_columns, generate_peer_rows, get_categorical_indices
from benchmarks.runner import Options, map_tables

POSITIVE_RATE = 0.015
MAX_ROWS = 20_000
MAX_CATEGORIES = 200
SUBJECT = "CoverSMOTE"
BASELINES = ["no resampling", *PEER_NAMES]


def benchmark_mixed_tables(options: Options) -> list[Table]:
    """LightGBM's average precision after CoverSMOTE, SMOTENC and MGS-GRF, on mixed tables with 1.5% positives."""
    sources = options.select_tables(datasets.list_mixed_tables(options.data_directory))
    results = map_tables(score_table, sources, options)
    methods = options.select_methods([*BASELINES, SUBJECT])
    rows = []
    for group in dict.fromkeys(source.group for source in sources):
        scores = pd.DataFrame([result for source, result in results.items() if source.group == group])
        for method in methods:
            lead_text = ""
            if method != SUBJECT and SUBJECT in methods:
                leads = scores[SUBJECT] - scores[method]
                lead_text = f"{leads.mean():+.1f} ± {sem(leads):.1f}, ahead on {(leads > 0).sum()}"
            rows.append([f"{len(scores)} {group}", method, f"{scores[method].mean():.1f}", lead_text])
    details = [[source.name, *(f"{score:.1f}" for score in result.values())] for source, result in results.items()]
    return [
        Table(["Tables", "Method", "Average precision", f"Lead of `{SUBJECT}` ± standard error"], rows),
        Table(["Table", *methods], details if options.verbose else []),
    ]


def score_table(source: datasets.TableSource, options: Options) -> dict[str, float]:
    """Return each method's average precision in points, averaged over three folds."""
    dataset = source.load(max_rows=MAX_ROWS)
    scores = {}
    for method in options.select_methods([*BASELINES, SUBJECT]):
        compute = partial(cross_validate, method, dataset)
        path = options.cache_directory / "mixed_tables" / method / f"{source.name}.npz"
        scores[method] = (compute() if method == SUBJECT else load_or_compute(path, compute))["scores"].mean()
    return scores


def cross_validate(method: str, dataset: datasets.Dataset) -> dict[str, np.ndarray]:
    """Subsample the positives of each training fold to POSITIVE_RATE, resample it, and score LightGBM.

    A test fold keeps all its positives, weighted to the same rate, which gives a less noisy score than subsampling.
    """
    y = dataset.y
    scores = []
    for seed, (train_indices, test_indices) in enumerate(datasets.make_stratified_splits(dataset)):
        negatives = train_indices[y[train_indices] == 0]
        positives = np.random.default_rng(seed).permutation(train_indices[y[train_indices] == 1])
        positive_count = round(len(negatives) * POSITIVE_RATE / (1 - POSITIVE_RATE))
        train_indices = np.sort(np.concatenate([negatives, positives[:positive_count]]))
        X = prepare_columns(dataset, train_indices)
        model = LGBMClassifier(n_jobs=1, random_state=0, verbose=-1)
        matrix, labels = resample(method, X.iloc[train_indices], y[train_indices], seed)
        model.fit(matrix, labels, categorical_feature=get_categorical_indices(X))
        y_test = y[test_indices]
        weights = np.where(y_test, POSITIVE_RATE / y_test.mean(), (1 - POSITIVE_RATE) / (1 - y_test.mean()))
        probabilities = model.predict_proba(encode_columns(X.iloc[test_indices]))[:, 1]
        scores.append(100 * average_precision_score(y_test, probabilities, sample_weight=weights))
    return {"scores": np.array(scores)}


def prepare_columns(dataset: datasets.Dataset, train_indices: np.ndarray) -> pd.DataFrame:
    """Return the table that every method gets: no free text, no large vocabularies, and no missing values."""
    categorical_columns = dataset.categorical_columns
    columns = {}
    for name, column in dataset.X.drop(columns=list(dataset.text_columns)).items():
        if name in categorical_columns:
            strings = column.astype("string").fillna("missing")
            categories = sorted(strings.iloc[train_indices].unique())
            if len(categories) <= MAX_CATEGORIES:
                columns[name] = strings.where(strings.isin(categories)).astype(pd.CategoricalDtype(categories))
        elif column.iloc[train_indices].nunique() > 1:
            column = column if column.dtype.kind == "M" else column.astype(float)
            columns[name] = column.fillna(column.iloc[train_indices].quantile(0.5, interpolation="lower"))
    return datasets.restore_integer_dtypes(pd.DataFrame(columns))


def resample(method: str, X: pd.DataFrame, y: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the encoded training rows and their labels after `method`."""
    if method in PEER_NAMES:
        rows = generate_peer_rows(method, X, y, seed)
        return np.vstack([encode_columns(X), rows]), np.concatenate([y, np.ones(len(rows), int)])
    if method == SUBJECT:
        X, y = cmote.CoverSMOTE(random_state=seed, n_jobs=1).fit_resample(X, y)
    return encode_columns(X), y
