import numpy as np

from cmote import RareEventClassifier
from cmote._classifiers.rare_event import refit_alignment


def measure_flagged_share_error(seed):
    """One column puts 40% of the rows at risk, so the threshold for the top 5% lies among their noisy scores."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.integers(8, size=(8000, 12)), rng.random(8000) < 0.4])
    y = rng.random(8000) < np.where(X[:, -1], 0.14, 0.005)
    model = RareEventClassifier(goal="top=5%", categorical_features=list(range(12)), random_state=0, n_jobs=1)
    return abs(model.fit(X[:1500], y[:1500]).predict(X[1500:]).mean() - 0.05)


def test_alignment_brings_the_flagged_share_closer_to_the_goal(monkeypatch):
    aligned_error = np.mean(list(map(measure_flagged_share_error, range(4))))
    monkeypatch.setattr(refit_alignment, "_MAX_TABLE_ROW_COUNT", 0)
    assert aligned_error < min(np.mean(list(map(measure_flagged_share_error, range(4)))), 0.012)
