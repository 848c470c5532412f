"""Every public name documents each parameter and fitted attribute, as numpydoc's own parser reads it."""

import inspect
from types import ModuleType

import pytest
from numpydoc.docscrape import NumpyDocString

import cmote
from tests.data import make_mixed_frame


def iter_public_objects(module):
    for name in module.__all__:
        value = getattr(module, name)
        if isinstance(value, ModuleType):
            yield from iter_public_objects(value)
        elif inspect.isclass(value) or inspect.isfunction(value):
            yield value


def iter_public_methods(cls):
    for name, value in inspect.getmembers(cls, lambda member: inspect.isfunction(member) or inspect.ismethod(member)):
        if not name.startswith("_") and (getattr(value, "__module__", None) or "").startswith("cmote."):
            yield getattr(value, "__func__", value)


def get_documented_names(value, section):
    entries = NumpyDocString(inspect.getdoc(value) or "")[section]
    return {name.strip(" *") for entry in entries if entry.desc for name in (entry.name or entry.type).split(",")}


def get_name(value):
    return value.__qualname__


OBJECTS = sorted(set(iter_public_objects(cmote)), key=get_name)
METHODS = {method for cls in OBJECTS if inspect.isclass(cls) for method in iter_public_methods(cls)}
EXPORTS = [value for value in OBJECTS if value.__name__ in cmote.__all__]
REQUIRED_PARAMS = {
    "Pipeline": lambda: {"steps": [("sampler", cmote.SMOTE()), ("tree", cmote.C45Classifier())]},
    "ResampledClassifier": lambda: {"sampler": cmote.SMOTE(), "estimator": cmote.C45Classifier()},
    "SMOTENC": lambda: {"categorical_features": "auto"},
}


@pytest.mark.parametrize("value", OBJECTS + sorted(METHODS, key=get_name), ids=get_name)
def test_every_parameter_is_documented(value):
    assert inspect.getdoc(value)
    if value is not cmote.CmoteWarning:
        expected = set(inspect.signature(value).parameters) - ({"self", "cls"} if value in METHODS else set())
        assert get_documented_names(value, "Parameters") == expected


@pytest.mark.parametrize("value", EXPORTS, ids=get_name)
def test_every_export_has_an_example(value):
    assert any(">>>" in line for line in NumpyDocString(inspect.getdoc(value))["Examples"])


@pytest.mark.parametrize("cls", [value for value in EXPORTS if hasattr(value, "fit")], ids=get_name)
def test_every_fitted_attribute_is_documented(cls):
    estimator = cls(**REQUIRED_PARAMS.get(cls.__name__, dict)()).fit(*make_mixed_frame())
    attributes = {name for name in vars(estimator) if name.endswith("_") and not name.startswith("_")}
    assert attributes <= get_documented_names(cls, "Attributes")
