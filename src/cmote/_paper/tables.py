"""The paper's tables 2 to 7, and the additional summary, leakage and significance tables."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import ttest_ind

from cmote._paper.experiment import (
    BASELINES,
    CMOTE_VARIANTS,
    MAX_COUNT_SWEEP,
    MAX_DENSITY_SWEEP,
    METHODS,
    NO_RESAMPLING,
    PAPER_SAMPLERS,
    SAMPLERS,
    PaperScores,
    get_leaking_name,
    make_methods,
)
from cmote.evaluation._dataset import EvaluationDataset

METRIC_LABELS = {"precision": "Precision", "recall": "Recall", "f1": "F-measure", "g_mean": "G-mean", "roc_auc": "AUC"}
_LEAKING_METHODS = [get_leaking_name(sampler) for sampler in SAMPLERS]


class ReportTable(NamedTuple):
    """A table of the report, which is written as HTML, CSV and Markdown."""

    title: str
    header: list[str]
    rows: list[list[Any]]
    compared_columns: slice | None = None  # the columns among which each row's maximum is highlighted
    note: str = ""

    def format_cells(self) -> list[list[tuple[str, bool]]]:
        """Return each cell as (text, whether it is the maximum of its row's compared columns after rounding)."""
        formatted_rows = []
        for row in self.rows:
            rounded = {index: round(row[index], 2) for index in range(len(row))[self.compared_columns or slice(0)]}
            maximum = max(rounded.values(), default=None)
            texts = [f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row]
            formatted_rows.append(
                [(text, index in rounded and rounded[index] == maximum) for index, text in enumerate(texts)]
            )
        return formatted_rows

    def to_markdown(self) -> str:
        """Return the table as Markdown, padded so that the columns also align in a terminal."""
        rows = [[text for text, _ in row] for row in self.format_cells()]
        widths = [max(map(len, column)) for column in zip(self.header, *rows, strict=True)]
        lines = [self.header, ["-" * width for width in widths], *rows]
        return "\n".join(f"| {' | '.join(map(str.ljust, line, widths, strict=True))} |" for line in lines)


def make_paper_tables(
    datasets: Mapping[str, EvaluationDataset], scores: PaperScores, seed: int
) -> dict[str, ReportTable]:
    """Return the detailed tables, keyed by the stem of their file name."""
    return {
        "table2": _make_dataset_table(datasets),
        "table3": _make_sweep_table("Table 3. CMOTE1 by P", scores, list(MAX_COUNT_SWEEP)),
        "table4": _make_sweep_table("Table 4. CMOTE2 by D", scores, list(MAX_DENSITY_SWEEP)),
        "table5": _make_sampling_rate_table(datasets, seed),
        "table6": _make_metric_table("Table 6", scores, "f1"),
        "table7": _make_metric_table("Table 7", scores, "g_mean"),
        "leaking": _make_leakage_table(scores),
        "welch": _make_welch_table(scores),
    }


def make_summary_table(scores: PaperScores) -> ReportTable:
    """Return each method's mean scores over the datasets, without and with leakage."""
    means = [scores.compute_means(METHODS, metric).mean(axis=0) for metric in METRIC_LABELS]
    leaking_means = [scores.compute_means(_LEAKING_METHODS, metric).mean(axis=0) for metric in ("f1", "g_mean")]
    rows = []
    for index, method in enumerate(METHODS):
        leaking_cells = ["–" if method == NO_RESAMPLING else values[index] for values in leaking_means]
        rows.append([method, *(values[index] for values in means), *leaking_cells])
    header = ["Method", *METRIC_LABELS.values(), "F-measure, leaking", "G-mean, leaking"]
    note = "In percent. CoverSMOTE and no resampling are not in the paper."
    return ReportTable("Means over the datasets", header, rows, note=note)


def compute_welch_p_values(scores: PaperScores, method: str, metric: str) -> np.ndarray:
    """Return the p-value of Welch's t-test of `method` against each baseline. A sample is the per-dataset means."""
    if scores.dataset_count < 2:
        return np.full(len(BASELINES), np.nan)
    method_means = scores.compute_means([method], metric)
    return ttest_ind(method_means, scores.compute_means(BASELINES, metric), equal_var=False).pvalue


def _make_dataset_table(datasets: Mapping[str, EvaluationDataset]) -> ReportTable:
    """Return the size and class balance of each dataset."""
    rows = []
    for name, dataset in datasets.items():
        minority_count, majority_count = np.sort(dataset.counts)
        row_count = len(dataset.codes)
        percentages = [100 * minority_count / row_count, 100 * majority_count / row_count]
        rows.append([name, row_count, dataset.feature_count, *percentages, majority_count / minority_count])
    header = ["Set", "Rows", "Attributes", "Minority %", "Majority %", "Imbalance ratio"]
    return ReportTable("Table 2. The datasets", header, rows)


def _make_score_rows(scores: PaperScores, methods: list[str], metric: str) -> list[list[Any]]:
    """Return a row of (name, score of each method) for each dataset, and a final row of means."""
    means = scores.compute_means(methods, metric)
    rows = [[name, *row] for name, row in zip(scores.by_dataset, means, strict=True)]
    return [*rows, ["Mean", *means.mean(axis=0)]]


def _make_sweep_table(title: str, scores: PaperScores, sweep_methods: list[str]) -> ReportTable:
    """Return every metric on every dataset for each value of a swept parameter."""
    rows = [
        [name, label, *values]
        for metric, label in METRIC_LABELS.items()
        for name, *values in _make_score_rows(scores, sweep_methods, metric)
    ]
    return ReportTable(title, ["Set", "Metric", *sweep_methods], rows, slice(2, None))


def _make_sampling_rate_table(datasets: Mapping[str, EvaluationDataset], seed: int) -> ReportTable:
    """Return the paper's rate N, the number of synthetic rows per seed row, for SMOTE and both CMOTE variants."""
    rows = []
    for name, dataset in datasets.items():
        minority_count, majority_count = np.sort(dataset.counts).tolist()
        synthetic_count = majority_count - minority_count
        row = [name, synthetic_count, minority_count, synthetic_count / minority_count]
        for method in CMOTE_VARIANTS:
            sampler = make_methods(dataset)[method].clone_sampler(seed)
            sampler.fit_resample(dataset.X, dataset.codes)
            key_row_count = len(sampler.key_indices_)
            row += [key_row_count, synthetic_count / max(key_row_count, 1)]
        rows.append(row)
    header = ["Set", "New rows", "Minority rows", "SMOTE N"]
    for method in CMOTE_VARIANTS:
        header += [f"{method} key rows", f"{method} N"]
    note = (
        "The number of synthetic rows per seed row that balances the full dataset. In the experiment, each training "
        "set is balanced separately."
    )
    return ReportTable("Table 5. The oversampling rate N", header, rows, note=note)


def _make_metric_table(title_prefix: str, scores: PaperScores, metric: str) -> ReportTable:
    """Return one metric for every dataset and method."""
    return ReportTable(
        title=f"{title_prefix}. {METRIC_LABELS[metric]} by dataset and method",
        header=["Set", *METHODS],
        rows=_make_score_rows(scores, METHODS, metric),
        compared_columns=slice(1, 1 + len(PAPER_SAMPLERS)),
        note="The best of the paper's seven methods is in bold.",
    )


def _make_leakage_table(scores: PaperScores) -> ReportTable:
    """Return the scores with resampling before the split."""
    rows = [
        [name, f"{METRIC_LABELS[metric]}, leaking", *values]
        for metric in ("f1", "g_mean", "roc_auc")
        for name, *values in _make_score_rows(scores, _LEAKING_METHODS, metric)
    ]
    note = (
        "Here each dataset was resampled before it was split, so the test sets are balanced and contain rows "
        "interpolated from training rows. These scores do not estimate performance on new data."
    )
    return ReportTable("Leaking: resampling before the split", ["Set", "Metric", *SAMPLERS], rows, note=note)


def _make_welch_table(scores: PaperScores) -> ReportTable:
    """Return the p-values of both CMOTE variants against each baseline, for every metric."""
    rows = [
        [method, label, *compute_welch_p_values(scores, method, metric)]
        for method in CMOTE_VARIANTS
        for metric, label in METRIC_LABELS.items()
    ]
    note = (
        "Two-sided, with each method's per-dataset mean scores as its sample; the paper's samples are not known. The "
        "datasets differ far more than the methods, so only a large gain could be significant. Figures 4 and 5 plot "
        "these values."
    )
    return ReportTable("Welch's t-tests: p-values", ["Method", "Metric", *BASELINES], rows, note=note)
