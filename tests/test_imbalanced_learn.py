"""API compatibility: every public name and parameter of imbalanced-learn exists in cmote."""

from importlib import import_module
from importlib.metadata import version
from inspect import signature

import imblearn.over_sampling
import numpy as np
import pytest
from sklearn.base import clone

import cmote
from tests.data import make_blobs

MODULE_NAMES = [
    "over_sampling",
    "under_sampling",
    "combine",
    "ensemble",
    "pipeline",
    "metrics",
    "datasets",
    "model_selection",
]
EXPORTS = [
    (f".{module_name}", name)
    for module_name in MODULE_NAMES
    for name in import_module(f"imblearn.{module_name}").__all__
    if name != "fetch_datasets"
] + [("", "FunctionSampler")]


def get_positional_names(parameters):
    return [name for name, parameter in parameters.items() if parameter.kind < parameter.KEYWORD_ONLY]


@pytest.mark.parametrize(("module_suffix", "name"), EXPORTS, ids=[name for _, name in EXPORTS])
def test_export_has_compatible_signature(module_suffix, name):
    export = getattr(import_module("cmote" + module_suffix), name)
    reference = getattr(import_module("imblearn" + module_suffix), name)
    assert getattr(cmote, name) is export
    actual = signature(export).parameters
    expected = signature(reference).parameters
    assert expected.keys() <= actual.keys()
    expected_positional = get_positional_names(expected)
    assert get_positional_names(actual)[: len(expected_positional)] == expected_positional
    expected_defaults = {key: value.default for key, value in expected.items() if value.default is not value.empty}
    assert {key: actual[key].default for key in expected_defaults} == expected_defaults


@pytest.mark.parametrize(
    ("name", "params", "attribute"),
    [
        ("BorderlineSMOTE", {}, "in_danger_indices"),
        ("RandomOverSampler", {"shrinkage": 0.5}, "shrinkage_"),
        ("SMOTENC", {"categorical_features": [1]}, "categorical_features_"),
        ("SMOTENC", {"categorical_features": [1]}, "continuous_features_"),
    ],
)
def test_fitted_attributes_match(name, params, attribute):
    X, y = make_blobs((160, 40, 20))
    sampler = getattr(cmote, name)(scale=False, rules=None, **params)
    reference = getattr(imblearn.over_sampling, name)(**params)
    sampler.fit_resample(X, y)
    reference.fit_resample(X, y)
    np.testing.assert_equal(getattr(sampler, attribute), getattr(reference, attribute))


def test_subclass_with_custom_constructor_can_be_cloned():
    class ScaledSMOTE(cmote.SMOTE):
        def __init__(self, factor=1, **params):
            super().__init__(k_neighbors=2 * factor, **params)
            self.factor = factor

    assert clone(ScaledSMOTE(4)).k_neighbors == 8


def test_subclass_with_imbalanced_learn_hook_is_rejected():
    with pytest.raises(TypeError, match="CustomSMOTE defines _fit_resample"):
        type("CustomSMOTE", (cmote.SMOTE,), {"_fit_resample": lambda self, X, y: (X, y)})


def test_version_matches_package_metadata():
    assert cmote.__version__ == version("cmote")
