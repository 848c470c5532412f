"""Making a dataset imbalanced, for experiments."""

from collections.abc import Mapping
from typing import Any

from cmote._tables.labels import EncodedLabels
from cmote._utils.param_validation import RandomStateLike
from cmote.under_sampling._random_under_sampler import RandomUnderSampler

__all__ = ["make_imbalance"]


def make_imbalance[XT, YT](
    X: XT,
    y: YT,
    *,
    sampling_strategy: Any = None,
    random_state: RandomStateLike = None,
    verbose: bool = False,
    **kwargs: Any,
) -> tuple[XT, YT]:
    """Undersample classes at random to the given numbers of rows.

    Parameters
    ----------
    X : array-like, sparse matrix or dataframe of shape (n_samples, n_features)
        The table.
    y : array-like of shape (n_samples,)
        The class labels.
    sampling_strategy : dict or callable, default=None
        Required. A dict from class label to the number of rows to keep, or a function of `y` and `kwargs` that returns
        one. Classes that it does not name are unchanged.
    random_state : int, Generator or RandomState, default=None
        Seed of the random selection.
    verbose : bool, default=False
        Whether to print the class counts before and after.
    **kwargs : dict
        Keyword arguments for a callable `sampling_strategy`.

    Returns
    -------
    X_resampled : same type as X
        The kept rows, in their original order.
    y_resampled : same type as y
        Their labels.

    Examples
    --------
    >>> from cmote.datasets import make_imbalance
    >>> make_imbalance([[1], [2], [3], [4]], [0, 0, 1, 1], sampling_strategy={1: 1})[1]
    [0, 0, 1]
    """
    counts = sampling_strategy(y, **kwargs) if callable(sampling_strategy) else sampling_strategy
    if not isinstance(counts, Mapping):
        raise ValueError(
            "sampling_strategy must be a dict from class label to row count, or a callable that returns one; "
            f"got {counts!r}."
        )
    sampler = RandomUnderSampler(sampling_strategy=counts, random_state=random_state)
    X_resampled, y_resampled = sampler.fit_resample(X, y)
    if verbose:
        print(f"Class counts before: {EncodedLabels(y).get_class_counts()}")
        print(f"Class counts after: {EncodedLabels(y_resampled).get_class_counts()}")
    return X_resampled, y_resampled
