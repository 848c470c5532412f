"""Parameters such as `k_neighbors`, which accept an integer or a scikit-learn neighbors estimator.

Only the estimator's `n_neighbors` and metric are used. The search is always cmote's own.
"""

from typing import Any

lazy from sklearn.base import clone
lazy from sklearn.neighbors import NearestNeighbors

from cmote._preprocessing.cosine_space import CosineSpace
from cmote._preprocessing.feature_space import FeatureSpace
from cmote._utils.param_validation import COUNT, ParamConstraint

type NeighborsLike = int | Any  # an integer, or an estimator such as NearestNeighbors

_SUPPORTED_METRICS = {"euclidean": "euclidean", "l2": "euclidean", "cosine": "cosine"}


def _is_neighbors_estimator(value: Any) -> bool:
    return hasattr(value, "kneighbors") and COUNT.accepts(getattr(value, "n_neighbors", None))


def _get_metric_name(estimator: Any) -> str | None:
    """Return "euclidean" or "cosine", or None if the estimator's metric or weighting is not supported."""
    if getattr(estimator, "metric_params", None) or getattr(estimator, "weights", None) not in (None, "uniform"):
        return None
    metric = getattr(estimator, "metric", "euclidean")
    if metric == "minkowski" and getattr(estimator, "p", 2) == 2:
        return "euclidean"
    return _SUPPORTED_METRICS.get(metric)


NEIGHBORS = COUNT | ParamConstraint(
    "a scikit-learn neighbors estimator whose metric is Euclidean or cosine, without weights",
    lambda value: _is_neighbors_estimator(value) and _get_metric_name(value) is not None,
)


def get_neighbor_count(neighbors: Any, includes_self: bool = True) -> int:
    """Return the number of neighbors that a parameter such as `k_neighbors` requests.

    Parameters
    ----------
    neighbors : int or estimator
        The parameter's value.
    includes_self : bool, default=True
        Whether an estimator's `n_neighbors` counts the query row itself, as in most imbalanced-learn samplers. It
        has no effect on an integer.

    Returns
    -------
    int
        The number of neighbors other than the query row.

    Examples
    --------
    >>> from sklearn.neighbors import NearestNeighbors
    >>> get_neighbor_count(5), get_neighbor_count(NearestNeighbors(n_neighbors=6))
    (5, 5)
    """
    if not _is_neighbors_estimator(neighbors):
        return int(neighbors)
    if includes_self and neighbors.n_neighbors == 1:
        raise ValueError(f"n_neighbors of {neighbors!r} includes the query row itself, so it must be 2 or more.")
    return int(neighbors.n_neighbors) - includes_self


def apply_neighbors_metric(sampler: Any, space: FeatureSpace) -> FeatureSpace:
    """Return `space` with the metric of the sampler's neighbors estimators, which then applies to all its searches."""
    metrics = {
        name: _get_metric_name(value)
        for name, value in sampler.get_params().items()
        if "_neighbors" in name and _is_neighbors_estimator(value)
    }
    if len(set(metrics.values())) > 1:
        raise ValueError(f"{type(sampler).__name__} uses one metric for all neighbor searches; got {metrics}.")
    euclidean_space = space.euclidean_space if isinstance(space, CosineSpace) else space
    return CosineSpace(euclidean_space) if "cosine" in metrics.values() else euclidean_space


def make_neighbors_property(param_name: str, includes_self: bool = True) -> Any:
    """Define a fitted attribute such as imbalanced-learn's `nn_k_`, for compatibility.

    Reading it builds an unfitted `NearestNeighbors` with the equivalent parameters, so that scikit-learn is imported
    only then.

    Parameters
    ----------
    param_name : str
        The sampler's parameter, such as "k_neighbors".
    includes_self : bool, default=True
        Whether the estimator's `n_neighbors` counts the query row itself.

    Returns
    -------
    property
        A read-only property, which raises AttributeError before the sampler is fitted.

    Examples
    --------
    >>> from types import SimpleNamespace
    >>> fitted_sampler = SimpleNamespace(k_neighbors=3, sampling_strategy_={})
    >>> make_neighbors_property("k_neighbors").fget(fitted_sampler)
    NearestNeighbors(n_neighbors=4)
    """

    def make_estimator(sampler: Any) -> Any:
        if not hasattr(sampler, "sampling_strategy_"):
            raise AttributeError(f"This {type(sampler).__name__} is not fitted yet.")
        value = getattr(sampler, param_name)
        if _is_neighbors_estimator(value):
            return clone(value)
        return NearestNeighbors(n_neighbors=(value or 1) + includes_self)

    return property(make_estimator, doc=f"An unfitted neighbors estimator equivalent to `{param_name}`.")
