import numpy as np
import pytest

from cmote._paper import experiment
from cmote._paper.experiment import NO_RESAMPLING, SAMPLERS, get_leaking_name, run_experiment
from cmote.evaluation._dataset import prepare_dataset
from tests.evaluation.tables import make_blobs

NOISE_DATASETS = {"noise": prepare_dataset(*make_blobs(200, 16, shift=0))}


def run_and_count_tasks(directory, datasets=NOISE_DATASETS, repeats=1, seed=0, interrupt_after=None):
    """Return the scores and the number of tasks without a checkpoint. Simulate Ctrl-C after `interrupt_after` tasks."""
    task_counts = []

    def report_progress(stage, completed_count, task_count):
        task_counts.append(task_count)
        if completed_count == interrupt_after:
            raise KeyboardInterrupt

    scores = run_experiment(datasets, directory, repeats, seed, 1, report_progress)
    return scores, task_counts[0]


def count_tasks(directory, **params):
    return run_and_count_tasks(directory, **params)[1]


def test_resampling_before_split_inflates_scores_on_noise(tmp_path):
    scores, _ = run_and_count_tasks(tmp_path)
    assert scores.compute_means([*SAMPLERS, NO_RESAMPLING], "roc_auc").mean() == pytest.approx(50, abs=10)
    assert scores.compute_means([get_leaking_name(method) for method in SAMPLERS], "roc_auc").mean() > 75


def test_interrupted_run_resumes_with_same_scores(tmp_path):
    expected_scores, task_count = run_and_count_tasks(tmp_path / "uninterrupted")
    with pytest.raises(KeyboardInterrupt):
        run_and_count_tasks(tmp_path / "interrupted", interrupt_after=task_count - 25)
    resumed_scores, remaining_count = run_and_count_tasks(tmp_path / "interrupted")
    assert remaining_count == 30
    np.testing.assert_equal(resumed_scores.by_dataset, expected_scores.by_dataset)
    assert count_tasks(tmp_path / "interrupted") == 0


def test_checkpoints_are_not_reused_after_data_seed_or_code_change(tmp_path, monkeypatch):
    monkeypatch.setattr(experiment, "FOLD_COUNT", 2)
    task_count = count_tasks(tmp_path)
    X, y = make_blobs(200, 16, shift=0)
    X[0, 0] += 1e-9
    assert count_tasks(tmp_path, datasets={"noise": prepare_dataset(X, y)}) == task_count
    assert count_tasks(tmp_path, seed=1) == task_count
    assert count_tasks(tmp_path, repeats=2) == task_count  # only the second repeat runs
    monkeypatch.setattr(experiment, "_compute_code_digest", lambda: "edited")
    assert count_tasks(tmp_path) == task_count
