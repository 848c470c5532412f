"""Validating and combining sample weights, and passing per-row fit parameters through samplers to an estimator.

The code that `compare` generates imports `weights_after` from this module, so neither may be renamed.
"""

import re
from collections.abc import Collection, Mapping
from inspect import Parameter, signature
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.utils import _safe_indexing  # public, despite its name
from sklearn.utils.validation import has_fit_parameter
lazy from sklearn.calibration import CalibratedClassifierCV

from cmote._preprocessing.ordinal_encoder import get_column_names, select_columns
from cmote._tables.column_selection import WEIGHT_COLUMN

# Parameters such as eval_set and X_val describe a validation set, even if it has as many rows as the training set.
_VALIDATION_PARAM_PATTERN = re.compile(r"(^|_)(eval|val|valid|validation)(_|$)")


def validate_sample_weight(sample_weight: Any, row_count: int) -> np.ndarray | None:
    """Return `sample_weight` as a float64 array of shape (row_count,), or None if it is None.

    A scalar is broadcast. A ValueError is raised unless the weights are finite, non-negative and not all zero.
    """
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, np.float64)
    if weights.ndim == 0:
        weights = np.full(row_count, weights)
    if weights.shape != (row_count,):
        raise ValueError(f"sample_weight has shape {weights.shape}; expected ({row_count},), one weight per row.")
    if not (np.isfinite(weights.sum()) and weights.min() >= 0 and weights.any()):
        invalid_indices = np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))
        if len(invalid_indices):
            actual = f"{weights[invalid_indices[0]]} at index {invalid_indices[0]}"
        else:
            actual = f"a sum of {weights.sum()}"
        raise ValueError(f"sample_weight must be finite, non-negative and not all zero; got {actual}.")
    return weights


def multiply_weights(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    """Return the elementwise product of two weight arrays, where None means unweighted.

    If one is None, the other is returned without a copy.
    """
    if first is None:
        return second
    if second is None:
        return first
    return first * np.asarray(second, np.float64)


def drop_weight_column(X: Any) -> Any:
    """Return `X` without the `cmote_weight` column, which leaks the label after undersampling."""
    is_feature = np.array([name != WEIGHT_COLUMN for name in get_column_names(X) or ()], bool)
    return X if is_feature.all() else select_columns(X, np.flatnonzero(is_feature))


def weights_after(sampler: Any, weights: np.ndarray | None) -> np.ndarray | None:
    """Return the sample weights of the rows that a fitted sampler returned.

    Each output row takes the weight of its input row or, if it is synthetic, of its seed. That weight is multiplied by
    the sampler's own ``sample_weight_``, if it has one.

    Parameters
    ----------
    sampler : sampler
        A sampler on which ``fit_resample`` has been called. It needs ``sample_indices_`` unless `weights` is None.
    weights : ndarray of shape (n_samples,) or None
        Weights of the sampler's input rows.

    Returns
    -------
    ndarray of shape (n_samples_new,) or None
        Weights of the output rows, or None if neither the input nor the sampler has weights.

    Examples
    --------
    >>> import numpy as np
    >>> from cmote import RandomOverSampler
    >>> from cmote.fitting import weights_after
    >>> sampler = RandomOverSampler().fit([[1], [2], [3]], [0, 0, 1])
    >>> weights_after(sampler, np.array([1.0, 2.0, 5.0]))
    array([1., 2., 5., 5.])
    """
    resampled_weights = None if weights is None else weights[get_sample_indices(sampler, "sample_weight")]
    return multiply_weights(getattr(sampler, "sample_weight_", None), resampled_weights)


def fit_with_weights(estimator: Any, X: Any, y: Any, weights: np.ndarray | None, **params: Any) -> Any:
    """Fit and return `estimator`, passing `weights` through any pipelines and meta-estimators to the model.

    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn.pipeline import make_pipeline
    >>> fit_with_weights(make_pipeline(DummyClassifier()), [[0], [0]], [0, 1], np.array([1, 3]))[-1].class_prior_
    array([0.25, 0.75])
    """
    estimator.fit(X, y, **add_weight_params(estimator, weights, params))
    return estimator


def add_weight_params(estimator: Any, weights: np.ndarray | None, params: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of `params` for `estimator.fit`, with `weights` added or multiplied into the existing weights."""
    if weights is None:
        return dict(params)
    weight_params = {name: multiply_weights(weights, params.get(name)) for name in get_weight_param_names(estimator)}
    return {**params, **weight_params}


def get_weight_param_names(estimator: Any) -> list[str]:
    """Return the parameters of `estimator.fit` that pass sample weights to its model, or raise a ValueError."""
    if hasattr(estimator, "steps"):
        step_name, final_estimator = estimator.steps[-1]
        prefix = "" if get_config()["enable_metadata_routing"] else f"{step_name}__"
        return [prefix + name for name in get_weight_param_names(final_estimator)]
    if isinstance(estimator, CalibratedClassifierCV) and estimator.estimator is not None:
        # For a wrapped pipeline, sample_weight alone would weight only the calibration.
        return sorted({"sample_weight", *get_weight_param_names(estimator.estimator)})
    if has_fit_parameter(estimator, "sample_weight"):
        return ["sample_weight"]
    if _accepts_arbitrary_fit_params(estimator):
        if getattr(estimator, "estimator", None) is not None:
            return get_weight_param_names(estimator.estimator)
        members = [member for _, member in getattr(estimator, "estimators", ()) if member != "drop"]
        if members and all(get_weight_param_names(member) == ["sample_weight"] for member in members):
            return ["sample_weight"]
    raise ValueError(
        f"{type(estimator).__name__}.fit does not accept sample_weight, but the rows are weighted. "
        "Use an estimator that accepts it."
    )


def get_sample_indices(sampler: Any, param_name: str) -> np.ndarray:
    """Return the fitted sampler's `sample_indices_`. If it has none, raise a ValueError that names `param_name`."""
    sample_indices = getattr(sampler, "sample_indices_", None)
    if sample_indices is None:
        class_name = type(sampler).__name__
        remedy = " Make func return the rows' indices in X as a third value." if class_name == "FunctionSampler" else ""
        raise ValueError(
            f"{class_name} has no sample_indices_, so {param_name} cannot be resampled with the rows.{remedy}"
        )
    return sample_indices


def find_per_row_params(params: Mapping[str, Any], row_count: int, exclude: Collection[str] = ()) -> list[str]:
    """Return the names of the fit parameters that have one value for each of the `row_count` training rows."""
    return [
        name
        for name, value in params.items()
        if name not in exclude
        and not _VALIDATION_PARAM_PATTERN.search(name.rpartition("__")[2])
        and count_rows(value) == row_count
    ]


def count_rows(value: Any) -> int | None:
    """Return the number of rows of an array, table or sequence, or None for a scalar, string or mapping."""
    if shape := getattr(value, "shape", ()):
        return shape[0]
    return len(value) if hasattr(value, "__len__") and not isinstance(value, str | Mapping | np.ndarray) else None


def take_rows(values: Any, indices: np.ndarray) -> Any:
    """Return the rows of an array, table or list at the positional `indices`."""
    return _safe_indexing(values, indices)


def compute_class_margins(estimator: Any, X: Any) -> np.ndarray:
    """Return the estimator's decision function with shape (n_samples, n_classes), also for two classes."""
    margins = estimator.decision_function(X)
    return np.column_stack([-margins, margins]) if margins.ndim == 1 else margins


def _accepts_arbitrary_fit_params(estimator: Any) -> bool:
    """Return whether `estimator.fit` takes `**params`, as a meta-estimator's does."""
    if not hasattr(estimator, "fit"):
        return False
    return any(param.kind is Parameter.VAR_KEYWORD for param in signature(estimator.fit).parameters.values())
