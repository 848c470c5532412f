import numpy as np
import pytest
from scipy import stats

from cmote._paper.claims import evaluate_claims, make_claims_table
from cmote._paper.experiment import PaperScores, make_methods
from cmote._paper.tables import compute_welch_p_values
from cmote.evaluation._dataset import prepare_dataset
from cmote.metrics._fold_scores import METRICS
from tests.evaluation.tables import make_blobs

BASELINE_SCORES = np.linspace(0.5, 0.6, 12)  # one per dataset


def make_scores(improvement):
    """Return scores in which CMOTE1 differs from all other methods by `improvement`, and CMOTE2 by slightly more."""
    method_names = make_methods(prepare_dataset(*make_blobs(200, 16, shift=0)))
    improvements = dict.fromkeys(method_names, 0) | {"CMOTE1": improvement, "CMOTE2": improvement * 1.01}
    shape = (len(METRICS), 2)
    return PaperScores(
        {
            str(score): {method: np.full(shape, score + improvements[method]) for method in improvements}
            for score in BASELINE_SCORES
        }
    )


@pytest.mark.parametrize(("improvement", "expected_status"), [(0.2, "yes"), (-0.2, "no")])
def test_claim_status_follows_scores(improvement, expected_status):
    table = make_claims_table(evaluate_claims(make_scores(improvement)))
    assert {row[-1] for row in table.rows} == {expected_status}


def test_welch_test_uses_dataset_means_as_samples():
    expected = stats.ttest_ind(BASELINE_SCORES + 0.02, BASELINE_SCORES, equal_var=False).pvalue
    assert compute_welch_p_values(make_scores(0.02), "CMOTE1", "f1") == pytest.approx([expected] * 5)
