"""Comparison of each of the paper's claims with the measured scores."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np

from cmote._paper.experiment import BASELINES, CMOTE_VARIANTS, MAX_COUNT_SWEEP, MAX_DENSITY_SWEEP, PaperScores
from cmote._paper.tables import METRIC_LABELS, ReportTable, compute_welch_p_values
from cmote.evaluation._statistics import SIGNIFICANCE_LEVEL

_PAPER_DATASET_COUNT = 12
_SWEEP_METRICS = ("precision", "f1", "g_mean", "recall", "roc_auc")
_CLAIMED_G_MEAN_GAINS = np.array([4.29, 4.50])  # of CMOTE1 and CMOTE2 over ADASYN, in percentage points
_CLAIMED_F_MEASURE_GAIN = 10
_TIE_TOLERANCE = 1e-9
_STATUS_NOTE = (
    "“Yes” means that the result reaches the paper's figure, as a fraction of the datasets. “Partly” means that it "
    "falls short but has the same direction: on more than half of the datasets, by half of the gain, or in some of the "
    "tests. Ties count in the paper's favor."
)


class ClaimStatus(StrEnum):
    """Whether the measurements support a claim."""

    UPHELD = "yes"
    PARTLY_UPHELD = "partly"
    NOT_UPHELD = "no"


class ClaimResult(NamedTuple):
    """One claim, with the paper's figure and the measured figure as text."""

    description: str
    claimed: str
    measured: str
    status: ClaimStatus


def evaluate_claims(scores: PaperScores) -> list[ClaimResult]:
    """Return the result for each of the paper's claims."""
    return [
        _evaluate_sweep(scores, list(MAX_COUNT_SWEEP), claimed_wins=[8, 11, 8, 10, 7]),
        _evaluate_sweep(scores, list(MAX_DENSITY_SWEEP), claimed_wins=[9, 11, 8, 9, 10]),
        _evaluate_cmote_wins(scores, "the best F-measure", "f1", BASELINES, claimed_wins=9),
        _evaluate_cmote_wins(scores, "the best G-mean", "g_mean", BASELINES, claimed_wins=7),
        _evaluate_g_mean_gain(scores),
        _evaluate_f_measure_gain(scores),
        _evaluate_cmote_wins(scores, "a higher AUC than SMOTE+Tomek", "roc_auc", ["SMOTE+Tomek"], claimed_wins=10),
        _evaluate_significance(scores, ["recall", "f1", "g_mean", "roc_auc"], claimed_baseline_count=5),
        _evaluate_significance(scores, ["precision"], claimed_baseline_count=2),
        _evaluate_cmote2_advantage(scores),
    ]


def make_claims_table(results: list[ClaimResult]) -> ReportTable:
    """Return `results` as a table of the report."""
    rows = [list(result) for result in results]
    return ReportTable("The paper's claims", ["Claim", "Paper", "Measured", "Holds"], rows, note=_STATUS_NOTE)


def _choose_status(is_upheld: object, is_partly_upheld: object) -> ClaimStatus:
    """Return UPHELD if `is_upheld`, else PARTLY_UPHELD if `is_partly_upheld`, else NOT_UPHELD."""
    if is_upheld:
        return ClaimStatus.UPHELD
    return ClaimStatus.PARTLY_UPHELD if is_partly_upheld else ClaimStatus.NOT_UPHELD


def _count_wins(scores: PaperScores, methods: list[str], competitors: list[str], metric: str) -> int:
    """Return the number of datasets on which the best of `methods` at least ties the best of `competitors`."""
    best_scores = scores.compute_means(methods, metric).max(axis=1)
    best_competitor_scores = scores.compute_means(competitors, metric).max(axis=1)
    return int((best_scores >= best_competitor_scores - _TIE_TOLERANCE).sum())


def _compare_win_counts(
    scores: PaperScores, description: str, claimed_wins: list[int], measured_wins: list[int]
) -> ClaimResult:
    """Compare claimed and measured win counts, as fractions of the paper's and the experiment's datasets."""
    claimed_fractions = np.array(claimed_wins) / _PAPER_DATASET_COUNT
    measured_fractions = np.array(measured_wins) / scores.dataset_count
    return ClaimResult(
        description,
        claimed=f"on {', '.join(map(str, claimed_wins))} of {_PAPER_DATASET_COUNT} datasets",
        measured=f"on {', '.join(map(str, measured_wins))} of {scores.dataset_count}",
        status=_choose_status((measured_fractions >= claimed_fractions).all(), measured_fractions.mean() > 0.5),
    )


def _evaluate_sweep(scores: PaperScores, sweep_methods: list[str], claimed_wins: list[int]) -> ClaimResult:
    """Evaluate the claim that the first value of a sweep is best, on `claimed_wins` datasets for each metric."""
    measured_wins = [_count_wins(scores, sweep_methods[:1], sweep_methods[1:], metric) for metric in _SWEEP_METRICS]
    description = f"{sweep_methods[0]} is best for precision, F-measure, G-mean, recall, AUC"
    return _compare_win_counts(scores, description, claimed_wins, measured_wins)


def _evaluate_cmote_wins(
    scores: PaperScores, advantage: str, metric: str, competitors: list[str], claimed_wins: int
) -> ClaimResult:
    """Evaluate the claim that one of the CMOTE variants beats all `competitors` on `claimed_wins` datasets."""
    measured_wins = _count_wins(scores, CMOTE_VARIANTS, competitors, metric)
    return _compare_win_counts(scores, f"CMOTE1 or CMOTE2 has {advantage}", [claimed_wins], [measured_wins])


def _compute_gains_over_adasyn(scores: PaperScores, metric: str) -> np.ndarray:
    """Return each CMOTE variant's score minus ADASYN's, of shape (n_datasets, 2)."""
    return scores.compute_means(CMOTE_VARIANTS, metric) - scores.compute_means(["ADASYN"], metric)


def _evaluate_g_mean_gain(scores: PaperScores) -> ClaimResult:
    """Evaluate the claimed mean G-mean gains over ADASYN."""
    gains = _compute_gains_over_adasyn(scores, "g_mean").mean(axis=0)
    return ClaimResult(
        "Mean G-mean of CMOTE1, CMOTE2 over ADASYN",
        claimed=", ".join(f"{gain:+.2f}" for gain in _CLAIMED_G_MEAN_GAINS),
        measured=", ".join(f"{gain:+.2f}" for gain in gains),
        status=_choose_status((gains >= _CLAIMED_G_MEAN_GAINS).all(), (gains >= _CLAIMED_G_MEAN_GAINS / 2).all()),
    )


def _evaluate_f_measure_gain(scores: PaperScores) -> ClaimResult:
    """Evaluate the claimed largest F-measure gain over ADASYN."""
    max_gain = _compute_gains_over_adasyn(scores, "f1").max()
    return ClaimResult(
        "F-measure over ADASYN on some datasets",
        claimed=f"over +{_CLAIMED_F_MEASURE_GAIN}",
        measured=f"at most {max_gain:+.2f}",
        status=_choose_status(max_gain > _CLAIMED_F_MEASURE_GAIN, max_gain >= _CLAIMED_F_MEASURE_GAIN / 2),
    )


def _evaluate_significance(scores: PaperScores, metrics: list[str], claimed_baseline_count: int) -> ClaimResult:
    """Evaluate the claim that both variants significantly beat `claimed_baseline_count` baselines in each metric."""
    significant_count = 0
    for method in CMOTE_VARIANTS:
        for metric in metrics:
            mean_gains = (scores.compute_means([method], metric) - scores.compute_means(BASELINES, metric)).mean(axis=0)
            is_significant = compute_welch_p_values(scores, method, metric) < SIGNIFICANCE_LEVEL
            significant_count += int(np.sum(is_significant & (mean_gains > 0)))
    tests_per_baseline = len(CMOTE_VARIANTS) * len(metrics)
    return ClaimResult(
        f"Welch's tests favor CMOTE: {', '.join(METRIC_LABELS[metric] for metric in metrics)}",
        claimed=f"against {claimed_baseline_count} of {len(BASELINES)} baselines",
        measured=f"in {significant_count} of {tests_per_baseline * len(BASELINES)} tests",
        status=_choose_status(significant_count >= tests_per_baseline * claimed_baseline_count, significant_count > 0),
    )


def _evaluate_cmote2_advantage(scores: PaperScores) -> ClaimResult:
    """Evaluate the claim that CMOTE2 beats CMOTE1 more often than it loses."""
    metrics = ("f1", "g_mean", "roc_auc")
    differences = np.concatenate([np.diff(scores.compute_means(CMOTE_VARIANTS, metric)) for metric in metrics])
    win_count = int((differences > _TIE_TOLERANCE).sum())
    loss_count = int((differences < -_TIE_TOLERANCE).sum())
    return ClaimResult(
        "CMOTE2 is ahead of CMOTE1 more often than behind (F-measure, G-mean, AUC)",
        claimed="18 to 14",
        measured=f"{win_count} to {loss_count}",
        status=_choose_status(win_count > loss_count, is_partly_upheld=False),
    )
