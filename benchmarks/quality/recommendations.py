"""The quality of the recommendation of `compare`: on real tables against a tuned booster, and on noise."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import f1_score
from sklearn.model_selection import TunedThresholdClassifierCV, train_test_split

import cmote
from benchmarks import datasets
from benchmarks.markdown import Table
from benchmarks.runner import Options, map_tables

NOISE_SHAPES = [(200, 4, 20), (500, 10, 25), (300, 30, 60), (1000, 5, 50)]  # rows, columns, positives
NOISE_TABLE_COUNT = 80


def create_baseline() -> TunedThresholdClassifierCV:
    return TunedThresholdClassifierCV(HistGradientBoostingClassifier(random_state=0), scoring="f1")


def benchmark_recommendations(options: Options) -> list[Table]:
    """The F1 of the code that `compare` recommends against a tuned booster, and its false discoveries on noise."""
    rows = []
    for size, sources in (
        ("small", datasets.list_small_encoded_tables()),
        ("large", datasets.list_large_encoded_tables()),
    ):
        results = map_tables(measure_lead, options.select_tables(sources), options)
        for group in dict.fromkeys(source.group for source in results):
            leads = np.array([lead for source, lead in results.items() if source.group == group])
            statistics = f"{np.nanmean(leads):+.1f}", f"{np.nanmin(leads):+.1f}", (leads < -4).sum()
            rows.append([f"{len(leads)} {group}, {size}", *statistics, np.isnan(leads).sum()])
    header = ["Tables", "Mean lead in F1", "Worst", "Over 4 points behind", "No model recommended"]
    return [Table(header, rows, describe_noise_results(options))]


def measure_lead(source: datasets.TableSource, options: Options) -> float:
    """Run the recommended code on half of the rows, and return its lead in F1 on the rest, or NaN without code."""
    dataset = source.load()
    X, X_test, y, y_test = train_test_split(
        dataset.X.to_numpy(float), dataset.y, test_size=0.5, stratify=dataset.y, random_state=0
    )
    code = cmote.compare(X, y, n_jobs=1).verdict.code
    if code is None:
        return np.nan
    namespace = {"X": X, "y": y}
    exec(code, namespace)
    baseline_f1 = f1_score(y_test, create_baseline().fit(X, y).predict(X_test))
    return 100 * (f1_score(y_test, namespace["model"].predict(X_test)) - baseline_f1)


def describe_noise_results(options: Options) -> str:
    verdicts = []
    for seed in range(NOISE_TABLE_COUNT):
        row_count, column_count, positive_count = NOISE_SHAPES[seed % len(NOISE_SHAPES)]
        X = np.random.default_rng(seed).normal(size=(row_count, column_count))
        verdicts.append(cmote.compare(X, np.arange(row_count) < positive_count, n_jobs=options.job_count).verdict)
    return (
        f"Of {len(verdicts)} tables of noise, a model was recommended on "
        f"{sum(verdict.code is not None for verdict in verdicts)}, and resampling was reported to help on "
        f"{sum(verdict.helps for verdict in verdicts)}."
    )
