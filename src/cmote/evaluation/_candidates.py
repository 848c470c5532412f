"""Resolution of the `methods` and `classifiers` parameters of `compare` into estimators."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import copy, deepcopy
from typing import Any, NamedTuple

from sklearn.base import clone

from cmote._classifiers.rare_event.classifier import RareEventClassifier
from cmote._classifiers.rare_event.lightgbm_backend import load_lightgbm
from cmote._preprocessing.table_encoder import TableEncoder
from cmote._registry import METHODS, make_sampler, resolve_method_name
from cmote._tables.column_selection import merge_column_selections
from cmote._utils.estimator import clone_with_seed
from cmote.base import BaseSampler
from cmote.evaluation._dataset import EvaluationDataset
from cmote.evaluation._results import BASELINES, CLASS_WEIGHTS, NO_RESAMPLING, RARE_EVENT, TUNED_THRESHOLD
from cmote.evaluation.classifiers import BUILT_IN_CLASSIFIERS, TableClassifier

_ALL = "all"
_DEFAULT_METHODS = [CLASS_WEIGHTS, TUNED_THRESHOLD, "cover", "smote", "enn"]
_DEFAULT_CLASSIFIERS = ["logistic", "c45", "boosting", RARE_EVENT]
_MAX_CLASSES_FOR_ALL_DEFAULTS = 20
_SLOW_WITH_MANY_CLASSES = ["smote", "boosting", RARE_EVENT]  # their cost is proportional to the number of classes


class MethodSpec(NamedTuple):
    """A named method: a sampler, or a baseline if `sampler` is None."""

    name: str
    sampler: Any = None
    encoder: TableEncoder | None = None  # preprocesses the table for a third-party sampler
    registry_name: str | None = None  # the value for `cmote resample --method`, if the method was given by name

    def clone_sampler(self, seed: int) -> Any:
        """Return a copy of the sampler for one fold, using `seed` unless it has its own `random_state`."""
        if not is_cmote_estimator(self.sampler):
            return clone_with_seed(self.sampler, seed)
        sampler = copy(self.sampler)  # sklearn.base.clone takes as long as resampling a small table
        sampler.n_jobs = 1  # the folds already run in parallel
        sampler.random_state = seed if sampler.random_state is None else deepcopy(sampler.random_state)
        return sampler

    def get_classifier_overrides(self, classifier: TableClassifier) -> dict[str, Any]:
        """Return the parameters of `classifier` that change because it receives the output of `encoder`."""
        if self.encoder is None:
            return {}
        keeps_column_names = self.encoder.style == "raw"
        categorical = [name for name in classifier.categorical if keeps_column_names and isinstance(name, str)]
        return {"ignore": (), "categorical": categorical}


def resolve_methods(methods: Any, has_goal: bool) -> dict[str, Any]:
    """Return a dict from display name to built-in method name or sampler object.

    No resampling is always first. With a goal, the tuned threshold is always included.
    """
    requested = _DEFAULT_METHODS if methods is None else methods
    resolved = _resolve_items(requested, [*BASELINES, *METHODS], "method", "fit_resample")
    for name, method in resolved.items():
        is_reserved = name in BASELINES or (isinstance(method, str) and method in BASELINES)
        if is_reserved and name != method:
            raise ValueError(f"methods cannot map {name!r} to {method!r}: {', '.join(BASELINES)} are reserved names.")
    required_names = [NO_RESAMPLING, TUNED_THRESHOLD] if has_goal else [NO_RESAMPLING]
    return {name: name for name in required_names} | resolved


def resolve_classifiers(classifiers: Any) -> dict[str, Any]:
    """Return a dict from display name to built-in classifier name or estimator object."""
    requested = _DEFAULT_CLASSIFIERS if classifiers is None else classifiers
    resolved = _resolve_items(requested, [*BUILT_IN_CLASSIFIERS, RARE_EVENT], "classifier", "predict")
    if not resolved:
        raise ValueError(f"classifiers must contain at least one classifier; got {classifiers!r}.")
    for name, classifier in resolved.items():
        if (name == RARE_EVENT) != _is_rare_event(classifier):
            raise ValueError(f"classifiers cannot map {name!r} to {classifier!r}: {RARE_EVENT} is a reserved name.")
    return resolved


def _is_rare_event(classifier: Any) -> bool:
    return isinstance(classifier, str) and classifier == RARE_EVENT


def _has_all_keyword(requested: Any) -> bool:
    """Return whether `requested` is "all", or a list or tuple that contains it."""
    items = requested if isinstance(requested, list | tuple) else [requested]
    return any(isinstance(item, str) and item.strip().lower() == _ALL for item in items)


def _resolve_items(requested: Any, built_in_names: list[str], kind: str, required_method: str) -> dict[str, Any]:
    """Normalize one item, a list or a dict of items to a dict by display name.

    An item is a built-in name, "all", or an object that has `required_method`. An object is named after its class by
    default, and repeated names are numbered. `kind` is "method" or "classifier", for error messages.
    """
    if isinstance(requested, str) or hasattr(requested, required_method):
        requested = [requested]
    named_items = requested.items() if isinstance(requested, Mapping) else [(None, item) for item in requested]
    resolved: dict[str, Any] = {}
    name_counts: Counter[str] = Counter()
    for name, item in named_items:
        if _has_all_keyword(item):
            resolved |= {built_in_name: built_in_name for built_in_name in built_in_names}
        elif isinstance(item, str):
            built_in_name = _resolve_built_in_name(item, built_in_names, kind)
            resolved[built_in_name if name is None else str(name)] = built_in_name
        elif hasattr(item, required_method) and not isinstance(item, type):
            name = type(item).__name__ if name is None else str(name)
            name_counts[name] += 1
            resolved[name if name_counts[name] == 1 else f"{name} {name_counts[name]}"] = item
        else:
            raise ValueError(
                f"Each {kind} must be one of {', '.join(built_in_names)}, or an object with {required_method}(); "
                f"got {item!r}."
            )
    return resolved


def _resolve_built_in_name(requested_name: str, built_in_names: list[str], kind: str) -> str:
    """Return the canonical form of `requested_name`, which may be a class name and is case-insensitive."""
    name = requested_name.strip().lower().replace("rareeventclassifier", RARE_EVENT)
    with suppress(ValueError):
        name = resolve_method_name(name)
    if name not in built_in_names:
        raise ValueError(f"Unknown {kind} {requested_name!r}. Choose from {', '.join(built_in_names)}, or {_ALL}.")
    return name


def remove_unsuitable_candidates(
    dataset: EvaluationDataset,
    methods: dict[str, Any],
    classifiers: dict[str, Any],
    methods_param: Any,
    classifiers_param: Any,
) -> list[str]:
    """Remove the `methods` and `classifiers` that do not suit the table or cannot run, and return notes on them.

    Only entries that come from a default or from "all" in the original parameters are removed.
    """
    notes = []
    if _has_all_keyword(methods_param):
        names = []
        if dataset.categorical_feature_count == 0:
            names.append("smotenc")
        if dataset.categorical_feature_count < dataset.feature_count:
            names.append("smoten")
        notes += _remove_names(names, [methods], "the table has too few categorical features")
    if len(dataset.classes) > _MAX_CLASSES_FOR_ALL_DEFAULTS:
        defaults = [
            resolved
            for resolved, param in ((methods, methods_param), (classifiers, classifiers_param))
            if param is None
        ]
        notes += _remove_names(_SLOW_WITH_MANY_CLASSES, defaults, f"they are slow with {len(dataset.classes)} classes")
    if RARE_EVENT in classifiers and (classifiers_param is None or _has_all_keyword(classifiers_param)):
        try:
            load_lightgbm()
        except ImportError as error:
            notes += _remove_names(["lightgbm", RARE_EVENT], [classifiers], f"LightGBM cannot be loaded ({error})")
    return notes


def _remove_names(names: list[str], mappings: list[dict[str, Any]], reason: str) -> list[str]:
    """Remove `names` from each of `mappings`. Return a list with one note, or an empty list if none was present."""
    removed_names = [name for mapping in mappings for name in names if mapping.pop(name, None)]
    return [f"Skipped because {reason}: {', '.join(removed_names)}."] if removed_names else []


def build_method(name: str, method: Any, dataset: EvaluationDataset) -> MethodSpec:
    """Return the `MethodSpec` for a built-in name or a sampler object, configured for the columns of `dataset`."""
    if isinstance(method, str) and method in BASELINES:
        return MethodSpec(name)
    if isinstance(method, str):
        return MethodSpec(name, _set_column_params(make_sampler(method), dataset), registry_name=method)
    if is_cmote_estimator(method):
        return MethodSpec(name, _set_column_params(clone(method), dataset))
    if not _is_raw_table_supported(dataset, lambda X, y: clone_with_seed(method, 0).fit_resample(X, y)):
        return MethodSpec(name, method, TableEncoder("standard", **dataset.get_classifier_params()))
    if dataset.ignored_columns:
        return MethodSpec(name, method, TableEncoder("raw", ignore=dataset.ignored_columns))
    return MethodSpec(name, method)


def build_classifier(classifier: Any, dataset: EvaluationDataset, goal: str) -> Any:
    """Return an unfitted RareEventClassifier or TableClassifier, configured for the columns of `dataset`."""
    if _is_rare_event(classifier):
        return RareEventClassifier(goal=goal, **dataset.get_rare_event_params())
    if isinstance(classifier, str):
        return TableClassifier(classifier, **dataset.get_classifier_params())
    supports_raw_table = _is_raw_table_supported(
        dataset, lambda X, y: TableClassifier(classifier, encode=False).fit(X, y).predict(X)
    )
    return TableClassifier(classifier, encode=not supports_raw_table, **dataset.get_classifier_params())


def _set_column_params(sampler: BaseSampler, dataset: EvaluationDataset) -> BaseSampler:
    """Merge the column parameters of `dataset` into those of `sampler` in place, and return it."""
    for name, columns in dataset.get_sampler_params().items():
        setattr(sampler, name, merge_column_selections(name, getattr(sampler, name), columns, dataset.column_names))
    return sampler


def is_cmote_estimator(estimator: Any) -> bool:
    """Return whether `estimator` has cmote's column parameters."""
    return hasattr(estimator, "carry") and hasattr(estimator, "categorical_features")


def _is_raw_table_supported(dataset: EvaluationDataset, fit: Callable[[Any, Any], Any]) -> bool:
    """Return whether `fit(X, y)` succeeds on a few unencoded rows.

    The tags of a pipeline do not say whether it supports text, dates and missing values, so it is tried.
    """
    if dataset.probe_indices is None:
        return True
    X, y = dataset.take_rows(dataset.probe_indices)
    try:
        fit(TableEncoder("raw", ignore=dataset.ignored_columns).fit_transform(X, y), y)
    except Exception:
        return False
    return True
