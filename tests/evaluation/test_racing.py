import itertools
import re

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier

from cmote import compare
from cmote.evaluation import _compare, _cross_validation, _racing, _splits
from cmote.evaluation._objective import Objective
from cmote.evaluation._results import CandidateResult
from cmote.metrics._fold_scores import METRICS
from tests.evaluation.tables import make_blobs

PARAMS = {"methods": ["weights", "smote"], "classifiers": ["logistic", DummyClassifier()], "n_jobs": 1}


def test_racing_eliminates_poor_candidates_without_changing_scores():
    progress_updates = []
    raced = compare(*make_blobs(), **PARAMS, progress=lambda *update: progress_updates.append(update))
    full = compare(*make_blobs(), **PARAMS, race=False)
    assert [result.fold_count for result in full.results] == [10] * 6
    assert [result.fold_count for result in raced.results] == [10] * 3 + [2] * 3
    for actual, expected in zip(raced.results, full.results, strict=True):
        assert np.array_equal(actual.scores, expected.scores[:, : actual.fold_count])
    assert (raced.verdict.code, set(raced.to_frame()["status"])) == (full.verdict.code, {"ok"})
    assert re.fullmatch(r"Cross-validating, about \d+ s left", progress_updates[1][0])
    assert progress_updates[-1][1:] == (36, 36)


def test_eliminated_candidate_resumes_if_it_would_rank_first():
    fold_scores = {"none a": [0.9, 0.9, 0.3, 0.3, 0.3], "none b": [0.7, 0.7], "none c": [0.5, 0.5]}
    results = [
        CandidateResult(*name.split(), np.tile(scores, (len(METRICS), 1))) for name, scores in fold_scores.items()
    ]
    assert len(_racing.select_survivors(results, Objective(), is_last_round=False)) == 1
    assert len(_racing.select_survivors(results, Objective(), is_last_round=True)) == 2


@pytest.mark.parametrize("time_limit", [1, 12, 40, 70])
def test_time_limit_returns_partial_results(monkeypatch, time_limit):
    clock = itertools.count()
    for module in (_compare, _cross_validation, _racing):
        monkeypatch.setattr(module, "get_time", lambda: next(clock))
    comparison = compare(
        *make_blobs(shift=3),
        methods=["threshold", "smote"],
        classifiers=["logistic", "c45"],
        time_limit=time_limit,
        n_jobs=1,
    )
    assert 2 <= len(comparison.folds) < 10
    assert "time limit" in " ".join(comparison.notes)
    assert "based on partial results" in comparison.verdict.reason
    assert comparison.verdict.classifier == "logistic"
    assert "<img" in comparison._repr_html_()


def test_headline_omits_resampling_advice_if_no_sampler_ran():
    comparison = compare(*make_blobs(shift=3), methods=["weights"], classifiers=["logistic"], n_jobs=1)
    assert comparison.verdict.headline == "Use logistic as it is."


def test_weighted_subsample_approximates_full_table(monkeypatch):
    monkeypatch.setattr(_splits, "_MAX_ROWS_FOR_FIVE_FOLDS", 1000)
    monkeypatch.setattr(_splits, "_MIN_SUBSAMPLE_ROWS", 1000)
    X, y = make_blobs(12_000, 400, shift=1)
    params = {"methods": ["weights", "smote", "tomek"], "classifiers": ["logistic"], "n_jobs": 1}
    monkeypatch.setattr(_racing, "select_survivors", lambda results, *_: results)
    sampled = compare(X, y, **params)
    full = compare(X, y, **params, race=False, folds=3, repeats=1)
    assert "weighted sample of up to 2,400" in " ".join(sampled.notes)
    assert "sample of" not in " ".join(full.notes)
    for actual, expected in zip(sampled.results, full.results, strict=True):
        assert actual.get_mean_score("recall") == pytest.approx(expected.get_mean_score("recall"), abs=0.06)
        assert actual.get_mean_score("brier") == pytest.approx(expected.get_mean_score("brier"), rel=0.15)
