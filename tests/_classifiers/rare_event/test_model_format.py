"""docs/model-format.md is enough to write a scorer."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from cmote import load_model
from tests._classifiers.rare_event.naive_scorer import read_document, score_row
from tests._classifiers.rare_event.tables import TwoLearnerClassifier, make_claims, make_three_classes

SAVED_MODELS_DIRECTORY = Path(__file__).parent / "saved"


def assert_naive_scorer_matches(model, X, rows, path):
    """Compare the scorer on `rows` with `model` on the equal `X`, and return the saved document."""
    model.save(path)
    document = read_document(path)
    probabilities, labels = zip(*(score_row(document, row) for row in rows), strict=True)
    np.testing.assert_allclose(probabilities, model.predict_proba(X), atol=1e-6)
    assert list(labels) == model.predict(X).tolist()
    return document


def test_every_kind_of_step_and_base_model(claims_model, tmp_path):
    X, _ = make_claims(30, seed=1)
    X.loc[0, ["remark", "income", "shop", "region"]] = None
    X.loc[1, ["income", "shop", "region"]] = 0, 123_456, "new"
    document = assert_naive_scorer_matches(claims_model, X, X.to_dict("records"), tmp_path / "model")
    member = document["model"]["ensembles"][0]["members"][0]
    expected_kinds = {"input", "linear_score", "calendar", "arithmetic", "indicator", "scale", "lookup"}
    assert {step["kind"] for step in member["steps"]} == expected_kinds
    assert {len(step["features"][0]) for step in member["steps"] if step["kind"] == "lookup"} >= {1, 2}
    assert {model["kind"] for model in member["models"]} == {"trees", "network"}


def test_three_classes(three_class_model, tmp_path):
    X = make_three_classes()[0][:15]
    assert_naive_scorer_matches(three_class_model, X, X.tolist(), tmp_path / "model")


def test_wide_sparse_input(tmp_path):
    X = sparse.random_array((200, 500), density=0.05, rng=0, format="csr")
    model = TwoLearnerClassifier(random_state=0).fit(X, X[:, :40].sum(axis=1) > 1.5)
    document = assert_naive_scorer_matches(model, X[:5], X[:5].toarray().tolist(), tmp_path / "model")
    assert [vectorizer["kind"] for vectorizer in document["model"]["vectorizers"]] == ["numbers"]


def test_migrated_version_1_model(tmp_path):
    path = SAVED_MODELS_DIRECTORY / "version-1-sparse.cmote"
    rows = json.loads(path.with_suffix(".json").read_text())["rows"][:3]
    assert_naive_scorer_matches(load_model(path), rows, rows, tmp_path / "model")


@pytest.mark.parametrize("path", sorted(SAVED_MODELS_DIRECTORY.glob("version-2*.cmote")), ids=lambda path: path.stem)
def test_every_key_needed_for_scoring_is_documented(path):
    page = (Path(__file__).parents[3] / "docs" / "model-format.md").read_text()

    def iter_keys(value):
        if isinstance(value, dict):
            yield from value
            value = list(value.values())
        if isinstance(value, list) and not (value and isinstance(value[0], float | tuple)):
            for item in value:
                yield from iter_keys(item)

    document = read_document(path)
    keys = {*document, *iter_keys([document["model"], document["encoder"], document["operating_point"]])}
    assert [key for key in keys if key not in page] == []
