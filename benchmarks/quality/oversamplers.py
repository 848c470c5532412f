"""Five classifiers after each oversampler, on small numeric tables."""

from functools import partial

import numpy as np
import pandas as pd
from imblearn import over_sampling
from scipy.stats import rankdata
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, confusion_matrix, roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC

import cmote
from benchmarks import datasets
from benchmarks.markdown import Table
from benchmarks.quality.cache import load_or_compute
from benchmarks.runner import Options, map_tables
from benchmarks.smote_variants_peer import get_smote_variants_class

BASELINE = "imbalanced-learn SMOTE"
SUBJECT = "CoverSMOTE"
BOOTSTRAP_SAMPLE_COUNT = 10_000
CLASSIFIERS = {
    "C4.5": cmote.C45Classifier,
    "5-NN": lambda: make_pipeline(StandardScaler(), KNeighborsClassifier(algorithm="brute")),
    "logistic": lambda: make_pipeline(StandardScaler(), LogisticRegression(solver="newton-cholesky")),
    "SVM": lambda: make_pipeline(StandardScaler(), SVC()),
    "boosting": lambda: HistGradientBoostingClassifier(max_iter=40, learning_rate=0.2, max_depth=4, max_bins=64),
}
CMOTE_SAMPLERS = ["SMOTE", "CMOTE", SUBJECT]
# Each factory takes a neighbor count, because imbalanced-learn rejects a class that is too small for its default.
IMBLEARN_SAMPLERS = {
    BASELINE: lambda count: over_sampling.SMOTE(k_neighbors=count),
    "random oversampling": lambda count: over_sampling.RandomOverSampler(),
    "Borderline-SMOTE": lambda count: over_sampling.BorderlineSMOTE(k_neighbors=count),
    "ADASYN": lambda count: over_sampling.ADASYN(n_neighbors=count),
}
SMOTE_VARIANTS_SAMPLERS = [
    "MWMOTE",
    "ProWSyn",
    "SMOTE_IPF",
    "polynom_fit_SMOTE_mesh",
    "ROSE",
    "RWO_sampling",
    "G_SMOTE",
]
METHODS = ["no resampling", *IMBLEARN_SAMPLERS, *SMOTE_VARIANTS_SAMPLERS, *CMOTE_SAMPLERS]


def benchmark_oversamplers(options: Options) -> list[Table]:
    """The mean of F1, G-mean and ROC AUC over five classifiers after each oversampler, on small tables."""
    sources = options.select_tables(datasets.list_keel_tables() + datasets.list_small_encoded_tables())
    results = map_tables(score_table, sources, options)
    tables = []
    for group in dict.fromkeys(source.group for source in sources):
        group_sources = [source for source in sources if source.group == group]
        scores = {name: np.array([results[source][name] for source in group_sources]) for name in results[sources[0]]}
        families = np.unique([source.family for source in group_sources], return_inverse=True)[1]
        tables += summarize_scores(scores, families, f"{len(group_sources)} {group} tables")
    return tables


def summarize_scores(scores: dict[str, np.ndarray], families: np.ndarray, title: str) -> list[Table]:
    """Tabulate by method and by classifier. Each array has shape (n_tables, n_classifiers, 2), as `score_model`."""
    means = {method: values.mean(axis=1) for method, values in scores.items()}
    ranks = rankdata([-values[:, 0] for values in means.values()], axis=0).mean(axis=1)
    method_rows = [
        [
            f"`{method}`" if method in CMOTE_SAMPLERS else method,
            f"{values[:, 0].mean():.1f}",
            format_interval(values[:, 0] - means[BASELINE][:, 0], families),
            f"{rank:.1f}",
            f"{values[:, 1].mean():.1f}",
        ]
        for (method, values), rank in zip(means.items(), ranks, strict=True)
    ]
    method_rows.sort(key=lambda row: -float(row[1]))
    leads = scores[SUBJECT] - scores[BASELINE]
    leads_by_classifier = dict(zip(CLASSIFIERS, leads.swapaxes(0, 1), strict=True)) | {"all": leads.mean(axis=1)}
    classifier_rows = [
        [name, *(format_interval(column, families) for column in values.T)]
        for name, values in leads_by_classifier.items()
    ]
    note = f"`{SUBJECT}` is ahead of {BASELINE} on {(leads_by_classifier['all'][:, 0] > 0).sum()} of the {title}."
    return [
        Table([f"Method, on {title}", "Score", "Lead over SMOTE", "Mean rank", "Average precision"], method_rows),
        Table([f"Lead of `{SUBJECT}` over SMOTE", "Score", "Average precision"], classifier_rows, note),
    ]


def format_interval(differences: np.ndarray, families: np.ndarray) -> str:
    """Format the mean over tables with a 95% interval. The bootstrap draws families, whose tables share rows."""
    if not differences.any():
        return ""
    sums = np.bincount(families, differences)
    sizes = np.bincount(families)
    samples = np.random.default_rng(0).integers(len(sizes), size=(BOOTSTRAP_SAMPLE_COUNT, len(sizes)))
    low, high = np.quantile(sums[samples].sum(axis=1) / sizes[samples].sum(axis=1), [0.025, 0.975])
    return f"{differences.mean():+.2f} ({low:+.1f}, {high:+.1f})"


def score_table(source: datasets.TableSource, options: Options) -> dict[str, np.ndarray]:
    """Score the selected methods, and always BASELINE and SUBJECT."""
    dataset = source.load()
    scores = {}
    for method in dict.fromkeys([BASELINE, SUBJECT, *options.select_methods(METHODS)]):
        compute = partial(cross_validate, method, dataset.X.to_numpy(float), dataset.y)
        path = options.cache_directory / "oversamplers" / method / f"{source.name}.npz"
        scores[method] = (compute() if method in CMOTE_SAMPLERS else load_or_compute(path, compute))["scores"]
    return scores


def cross_validate(method: str, X: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
    """Return each classifier's scores in points, averaged over five folds. Only the training rows are resampled."""
    scores = []
    for seed, (train_indices, test_indices) in enumerate(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y)):
        scaler = MinMaxScaler().fit(X[train_indices])
        resampled = resample(method, X[train_indices], y[train_indices], scaler, seed)
        models = [create().fit(*resampled) for create in CLASSIFIERS.values()]
        scores.append([score_model(model, scaler.transform(X[test_indices]), y[test_indices]) for model in models])
    return {"scores": 100 * np.mean(scores, axis=0)}


def resample(method: str, X: np.ndarray, y: np.ndarray, scaler: MinMaxScaler, seed: int) -> tuple[np.ndarray, ...]:
    """Return the scaled, resampled rows and their labels. The peers need scaled input; cmote scales internally."""
    if method in CMOTE_SAMPLERS:
        sampler = getattr(cmote, method)(random_state=seed, n_jobs=1)
        frame, y = sampler.fit_resample(datasets.restore_integer_dtypes(pd.DataFrame(X)), y)
        return scaler.transform(frame.to_numpy(float)), y
    X = scaler.transform(X)
    if method in SMOTE_VARIANTS_SAMPLERS:
        return get_smote_variants_class(method)(random_state=seed).fit_resample(X, y)
    if method in IMBLEARN_SAMPLERS:
        sampler = IMBLEARN_SAMPLERS[method](min(5, int(y.sum()) - 1)).set_params(random_state=seed)
        try:
            return sampler.fit_resample(X, y)
        except RuntimeError:  # ADASYN rejects well-separated classes.
            return X, y
    return X, y


def score_model(model, X: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """Return the mean of F1, G-mean and ROC AUC, and the average precision."""
    margins = model.decision_function(X) if hasattr(model, "decision_function") else model.predict_proba(X)[:, 1] - 0.5
    (true_negatives, false_positives), (false_negatives, true_positives) = confusion_matrix(y, margins > 0)
    f1 = 2 * true_positives / (2 * true_positives + false_positives + false_negatives)
    g_mean = np.sqrt(true_positives / y.sum() * true_negatives / (len(y) - y.sum()))
    return np.mean([f1, g_mean, roc_auc_score(y, margins)]), average_precision_score(y, margins)
