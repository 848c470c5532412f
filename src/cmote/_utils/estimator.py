"""scikit-learn's estimator interface for samplers.

Samplers do not inherit from BaseEstimator, because importing scikit-learn takes longer than resampling a small table.
"""

from collections.abc import Hashable, Iterable, Sequence
from functools import cache
from inspect import signature
from typing import Any, Self

import numpy as np
lazy from sklearn.base import OneToOneFeatureMixin, clone
lazy from sklearn.utils import Tags

lazy from cmote._utils.estimator_tags import make_sampler_tags
lazy from cmote._utils.random import RandomStream


class EstimatorMixin:
    """The methods of scikit-learn's BaseEstimator."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters by name.

        Parameters
        ----------
        deep : bool, default=True
            Whether to include the parameters of nested estimators, as `<name>__<parameter>`.
        """
        params = {name: getattr(self, name) for name in get_param_defaults(type(self))}
        for name, value in list(params.items()) if deep else ():
            if hasattr(value, "get_params") and not isinstance(value, type):
                params |= {f"{name}__{key}": nested_value for key, nested_value in value.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, and return the estimator.

        Parameters
        ----------
        **params : dict
            Values by name. `<name>__<parameter>` sets a parameter of a nested estimator.
        """
        valid_names = get_param_defaults(type(self))
        for key in sorted(params):  # a nested estimator sorts before its own parameters
            name, _, nested_key = key.partition("__")
            if name not in valid_names:
                raise ValueError(
                    f"Invalid parameter {name!r} for estimator {self!r}. Valid parameters: {', '.join(valid_names)}."
                )
            if nested_key:
                getattr(self, name).set_params(**{nested_key: params[key]})
            else:
                setattr(self, name, params[key])
        return self

    def get_changed_params(self) -> dict[str, Any]:
        """Return the parameters that differ from their defaults."""
        defaults = get_param_defaults(type(self))
        return {name: value for name, value in self.get_params(False).items() if repr(value) != repr(defaults[name])}

    def get_feature_names_out(self, input_features: Iterable[str] | None = None) -> np.ndarray:
        """Return the output's column names, which are those of the input.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The input's column names. None uses `feature_names_in_`, or "x0", "x1", ... if it is not set.
        """
        return OneToOneFeatureMixin.get_feature_names_out(self, input_features)

    def __repr__(self) -> str:
        arguments = (f"{name}={value!r}" for name, value in self.get_changed_params().items())
        return f"{type(self).__name__}({', '.join(arguments)})"

    def __sklearn_tags__(self) -> Tags:
        return make_sampler_tags()


def get_param_defaults(estimator_class: type) -> dict[str, Any]:
    """Return the constructor's default values by parameter name, in alphabetical order."""
    return _read_param_defaults(estimator_class)


@cache
def _read_param_defaults(estimator_class: Any) -> dict[str, Any]:
    """Separate from `get_param_defaults`, because mypy does not accept a class as a hashable cache key."""
    parameters = sorted(signature(estimator_class).parameters.items())
    return {name: parameter.default for name, parameter in parameters if parameter.kind != parameter.VAR_KEYWORD}


def set_input_features(estimator: Any, names: Sequence[Hashable]) -> None:
    """Set `n_features_in_` and `feature_names_in_` as scikit-learn's `validate_data` does, at a tenth of its cost."""
    estimator.n_features_in_ = len(names)
    vars(estimator).pop("feature_names_in_", None)
    if all(isinstance(name, str) for name in names):
        estimator.feature_names_in_ = np.array(names, object)


def clone_with_seed(
    estimator: Any, seed: RandomStream | np.random.Generator | int | None, overwrite: bool = False
) -> Any:
    """Clone `estimator`, and derive from `seed` each `random_state` in it that is None, or all if `overwrite`."""

    def derive_seed(name: str) -> int | None:
        if isinstance(seed, RandomStream):
            return seed.spawn(name).key % 2**32
        return int(seed.integers(2**31)) if isinstance(seed, np.random.Generator) else seed

    estimator = clone(estimator, safe=False)
    params = estimator.get_params() if hasattr(estimator, "get_params") else {}
    names = [name for name in sorted(params) if name.endswith("random_state") and (overwrite or params[name] is None)]
    return estimator.set_params(**{name: derive_seed(name) for name in names}) if names else estimator
