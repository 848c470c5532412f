"""Declaring an estimator's parameters with their constraints. As in scikit-learn, they are validated in `fit`."""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, fields
from functools import cache
from numbers import Integral, Real
from typing import Any, NamedTuple, dataclass_transform

import numpy as np

from cmote._utils.docstrings import inherit_docstring
from cmote._utils.estimator import get_param_defaults

type ColumnSelection = Iterable[Hashable] | Hashable  # names, indices or a mask; or one name or index; or None
type RandomStateLike = int | np.random.RandomState | np.random.Generator | None


class ParamConstraint(NamedTuple):
    """The values that a parameter accepts. `a | b` accepts the values of either constraint.

    Parameters
    ----------
    description : str
        Completes the error message "<parameter> must be ...".
    accepts : callable
        Returns whether a value is valid.

    Examples
    --------
    >>> even = ParamConstraint("an even integer", lambda value: value % 2 == 0)
    >>> (NONE | even).description
    'None, or an even integer'
    """

    description: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: ParamConstraint) -> ParamConstraint:
        return ParamConstraint(
            f"{self.description}, or {other.description}", lambda value: self.accepts(value) or other.accepts(value)
        )


def is_integer(value: Any) -> bool:
    """Return whether `value` is a Python or numpy integer, and not a boolean."""
    return type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))


def is_finite_number(value: Any) -> bool:
    """Return whether `value` is a finite real number, and not a boolean."""
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def one_of(*choices: str) -> ParamConstraint:
    """Return a constraint that accepts the given strings.

    Parameters
    ----------
    *choices : str
        The valid values.

    Examples
    --------
    >>> one_of("count", "density").accepts("count")
    True
    """
    return ParamConstraint(" or ".join(map(repr, choices)), lambda value: isinstance(value, str) and value in choices)


ANY_VALUE = ParamConstraint("any value", lambda _: True)
NONE = ParamConstraint("None", lambda value: value is None)
BOOLEAN = ParamConstraint("True or False", lambda value: isinstance(value, bool | np.bool_))
ESTIMATOR = ParamConstraint(
    "a scikit-learn estimator", lambda value: hasattr(value, "fit") and not isinstance(value, type)
)
CALLABLE = ParamConstraint("a callable", callable)
COUNT = ParamConstraint("an integer >= 1", lambda value: is_integer(value) and value >= 1)
FRACTION = ParamConstraint("a number in [0, 1]", lambda value: is_finite_number(value) and 0 <= value <= 1)
POSITIVE = ParamConstraint("a number > 0", lambda value: is_finite_number(value) and value > 0)
NON_NEGATIVE = ParamConstraint("a number >= 0", lambda value: is_finite_number(value) and value >= 0)
N_JOBS = NONE | ParamConstraint("a non-zero integer", lambda value: is_integer(value) and value != 0)
RANDOM_STATE = NONE | ParamConstraint(
    "an integer >= 0, or a numpy random generator",
    lambda value: value >= 0 if is_integer(value) else isinstance(value, np.random.RandomState | np.random.Generator),
)


def optional_instance_of(sampler_class: type) -> ParamConstraint:
    """Return a constraint that accepts None, a `sampler_class`, or imbalanced-learn's sampler of the same name."""
    name = sampler_class.__name__
    return NONE | ParamConstraint(
        f"an instance of {name}", lambda value: isinstance(value, sampler_class) or type(value).__name__ == name
    )


def setting(default: Any, constraint: ParamConstraint = ANY_VALUE) -> Any:
    """Declare a keyword-only constructor parameter in the body of a class that is decorated with `method`.

    Parameters
    ----------
    default : object
        The default value.
    constraint : ParamConstraint, default=ANY_VALUE
        The valid values, such as `COUNT`. They are checked in `fit`.

    Notes
    -----
    Declare a positional parameter as `dataclasses.field(default=..., kw_only=False)`, which type checkers recognize.

    Examples
    --------
    >>> @method
    ... class Example:
    ...     k_neighbors: int = setting(5, COUNT)
    >>> Example().k_neighbors
    5
    """
    return field(default=default, metadata={"constraint": constraint})


@dataclass_transform(kw_only_default=True, field_specifiers=(field,))
def method[Class: type](cls: Class) -> Class:
    """Generate an estimator's constructor from its `setting` declarations and those of its base classes.

    The constructor only stores its arguments. The class's docstring gains the base classes' entries for inherited
    parameters and attributes.

    Parameters
    ----------
    cls : type
        The estimator class.

    Examples
    --------
    >>> @method
    ... class Example:
    ...     k_neighbors: int = setting(5, COUNT)
    >>> Example(k_neighbors=3).k_neighbors
    3
    """
    dataclass(cls, kw_only=True, eq=False, repr=False)
    non_sklearn_bases = [base for base in cls.__mro__[1:] if not base.__module__.startswith(("sklearn.", "builtins"))]
    return inherit_docstring(*non_sklearn_bases)(cls)


@method
class TableParamsMixin:
    """The parameters of every estimator that computes distances between rows.

    Parameters
    ----------
    categorical_features : "auto", "all", or column names, indices or mask, default="auto"
        Columns to treat as categorical, in addition to those whose dtype is string, boolean or categorical.
    scale : bool, default=True
        Whether numeric columns are scaled to [0, 1] for distances.
    carry : column names, indices or mask, default=None
        Passthrough columns, which are not features. A synthetic row copies them from its seed row.
    keep : column names, indices or mask, default=None
        Columns to use as features even if they are detected as identifiers.
    random_state : int, numpy.random.Generator, numpy.random.RandomState or None, default=None
        Controls all randomness. An integer gives the same result with any number of threads.
    n_jobs : int or None, default=None
        The number of threads. None uses every core that joblib, threadpoolctl, OMP_NUM_THREADS and NUMBA_NUM_THREADS
        allow, and -1 uses every core.
    """

    categorical_features: ColumnSelection = setting("auto")
    scale: bool = setting(True, BOOLEAN)
    carry: ColumnSelection = setting(None)
    keep: ColumnSelection = setting(None)
    random_state: RandomStateLike = setting(None, RANDOM_STATE)
    n_jobs: int | None = setting(None, N_JOBS)


def validate_params(estimator: Any) -> None:
    """Raise a ValueError for the first parameter of `estimator` that violates its constraint."""
    for name, default, constraint in _get_declared_params(estimator.__class__):
        value = getattr(estimator, name)
        if value is not default and not constraint.accepts(value):
            raise ValueError(f"{type(estimator).__name__}: {name} must be {constraint.description}; got {value!r}.")


@cache
def _get_declared_params(estimator_class: Any) -> list[tuple[str, Any, ParamConstraint]]:
    """Return each parameter's name, default value and constraint."""
    return [
        (param.name, param.default, param.metadata.get("constraint", ANY_VALUE)) for param in fields(estimator_class)
    ]


def convert_sampler(sampler: Any, sampler_class: type) -> Any:
    """Return an unfitted, validated copy of `sampler`. imbalanced-learn's sampler becomes a `sampler_class`."""
    if isinstance(sampler, sampler_class):
        sampler_class = type(sampler)
    names = [name for name in get_param_defaults(sampler_class) if hasattr(sampler, name)]
    converted = sampler_class(**{name: getattr(sampler, name) for name in names})
    validate_params(converted)
    return converted
