"""RareEventClassifier against CatBoost and skrub. Only the peers are told which columns are codes and free text."""

import json
import time
from functools import cache, partial
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from scipy.stats import sem
from sklearn.metrics import average_precision_score
lazy from skrub import tabular_pipeline

import cmote
from benchmarks import datasets
from benchmarks.datasets import Dataset, Split
from benchmarks.markdown import Table, format_ratio
from benchmarks.processes import run_catboost
from benchmarks.quality.cache import load_or_compute
from benchmarks.runner import Options, map_tables

BOOTSTRAP_SAMPLE_COUNT = 100


class TableResult(NamedTuple):
    """One table's results. The dictionaries are keyed by method, and `labels` and `probabilities` list the folds."""

    has_text: bool
    labels: list[np.ndarray]
    probabilities: dict[str, list[np.ndarray]]
    cpu_seconds: dict[str, float]

    def compute_score(self, method: str) -> float:
        """Return the average precision in points, averaged over the folds."""
        return 100 * np.mean(list(map(average_precision_score, self.labels, self.probabilities[method], strict=True)))

    def compute_lead(self, peer: str) -> float:
        return self.compute_score("cmote") - self.compute_score(peer)

    def estimate_lead_error(self, peer: str) -> float:
        """Return the standard error of `compute_lead`, from a paired bootstrap of the test rows."""
        random = np.random.default_rng(0)
        leads = []
        for _ in range(BOOTSTRAP_SAMPLE_COUNT):
            samples = [random.integers(len(y), size=len(y)) for y in self.labels]
            probabilities = {name: select_rows(folds, samples) for name, folds in self.probabilities.items()}
            resampled = self._replace(labels=select_rows(self.labels, samples), probabilities=probabilities)
            leads.append(resampled.compute_lead(peer))
        return np.std(leads)


def select_rows(folds: list[np.ndarray], samples: list[np.ndarray]) -> list[np.ndarray]:
    return [fold[indices] for fold, indices in zip(folds, samples, strict=True)]


def benchmark_model(options: Options) -> list[Table]:
    """RareEventClassifier's average precision and CPU time against CatBoost and skrub, on raw and small tables."""
    small_sources = datasets.list_development_tables(options.data_directory, "small")
    small_sources += datasets.list_held_out_small_tables()[::2]
    raw = map_tables(score_table, options.select_tables(datasets.list_raw_tables(options.data_directory)), options)
    small = map_tables(score_table, options.select_tables(small_sources), options)
    without_text = {source: result for source, result in raw.items() if not result.has_text}
    rows = []
    for group in datasets.GROUPS:
        for title, results in {"raw without text": without_text, "raw": raw, "small": small}.items():
            if selected := {source.name: result for source, result in results.items() if source.group == group}:
                rows.append([f"{len(selected)} {group}, {title}", *summarize_results(selected)])
    header = ["Tables", "Average precision", "Lead over CatBoost", "Lead over skrub", "Worst lead over the better peer"]
    details = [
        [source.name, *(f"{result.compute_score(name):.1f} in {result.cpu_seconds[name]:.1f} s" for name in METHODS)]
        for source, result in (raw | small).items()
        if options.verbose
    ]
    return [Table([*header, "Speedup over CatBoost"], rows), Table(["Table", *METHODS], details)]


def summarize_results(results: dict[str, TableResult]) -> list[str]:
    """Return the cells of one row of the summary table."""
    leads = {peer: {name: result.compute_lead(peer) for name, result in results.items()} for peer in PEERS}
    worst_lead, worst_name, worst_peer = min((leads[peer][name], name, peer) for peer in PEERS for name in results)
    speedups = [result.cpu_seconds["catboost"] / result.cpu_seconds["cmote"] for result in results.values()]
    return [
        f"{np.mean([result.compute_score('cmote') for result in results.values()]):.1f}",
        *(f"{np.mean(values):+.1f} ± {sem(values):.1f}" for values in (list(leads[peer].values()) for peer in PEERS)),
        f"{worst_lead:+.1f} ± {results[worst_name].estimate_lead_error(worst_peer):.1f} ({worst_name})",
        format_ratio(geometric_mean(speedups)),
    ]


def score_table(source: datasets.TableSource, options: Options) -> TableResult:
    dataset = source.load()
    splits = datasets.make_splits(dataset)
    probabilities = {}
    cpu_seconds = {}
    for method, predict in METHODS.items():
        folds = []
        for index, split in enumerate(splits):
            compute = partial(predict, dataset, split)
            path = options.cache_directory / method / f"{source.name}.{index}.npz"
            folds.append(load_or_compute(path, compute) if method in PEERS else compute())
        probabilities[method] = [fold["probabilities"] for fold in folds]
        cpu_seconds[method] = np.mean([fold["cpu_seconds"] for fold in folds])
    labels = [dataset.y[test_indices] for _, test_indices in splits]
    return TableResult(bool(dataset.text_columns), labels, probabilities, cpu_seconds)


def predict_cmote(dataset: Dataset, split: Split) -> dict[str, np.ndarray]:
    warm_up_cmote()
    return fit_and_predict(cmote.RareEventClassifier(random_state=0, n_jobs=1), dataset.X, dataset.y, split)


@cache
def warm_up_cmote() -> None:
    """Fit once, so that the measured times exclude imports, as CatBoost's do."""
    dataset = datasets.generate_dataset(500)
    cmote.RareEventClassifier(random_state=0, n_jobs=1).fit(dataset.X, dataset.y).predict_proba(dataset.X)


def predict_skrub(dataset: Dataset, split: Split) -> dict[str, np.ndarray]:
    X = dataset.X.astype(dict.fromkeys(dataset.code_columns, "str"))
    return fit_and_predict(tabular_pipeline("classifier"), X, dataset.y, split)


def predict_catboost(dataset: Dataset, split: Split) -> dict[str, np.ndarray]:
    train_indices, test_indices = split
    params = {"cat_features": dataset.categorical_columns, "text_features": dataset.text_columns or None}
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        dataset.to_frame().iloc[train_indices].to_parquet(directory / "train.parquet", index=False)
        dataset.X.iloc[test_indices].to_parquet(directory / "test.parquet", index=False)
        (directory / "params.json").write_text(json.dumps(params))
        run_catboost("split", directory)
        with np.load(directory / "result.npz") as arrays:
            return dict(arrays)


def fit_and_predict(model, X, y: np.ndarray, split: Split) -> dict[str, np.ndarray]:
    train_indices, test_indices = split
    start_time = time.process_time()
    probabilities = model.fit(X.iloc[train_indices], y[train_indices]).predict_proba(X.iloc[test_indices])[:, 1]
    return {"probabilities": probabilities, "cpu_seconds": time.process_time() - start_time}


PEERS = {"catboost": predict_catboost, "skrub": predict_skrub}
METHODS = {"cmote": predict_cmote, **PEERS}
