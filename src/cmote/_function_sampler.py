"""A sampler that wraps a user-defined function."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from cmote._tables.dispatch import flatten_samples, get_library_name, open_table, to_array
from cmote._tables.labels import EncodedLabels
from cmote._utils.estimator import EstimatorMixin, set_input_features
from cmote._utils.param_validation import BOOLEAN, CALLABLE, NONE, method, setting, validate_params
from cmote.fitting import count_rows


@method
class FunctionSampler(EstimatorMixin):
    """Resample with an arbitrary function.

    Parameters
    ----------
    func : callable, default=None
        Called as ``func(X, y, **kw_args)``, and returns the resampled X and y. It may return each output row's index
        in X as a third value, which lets a pipeline resample weights with the rows. None means the identity.
    accept_sparse : bool, default=True
        Whether sparse input is accepted. Checked only if `validate` is True.
    kw_args : dict, default=None
        Keyword arguments for `func`.
    validate : bool, default=True
        If True, X must be a table and y class labels. A pandas object or a list is passed to `func` as a numpy array,
        and the result is converted back. If False, X and y are passed unchanged.

    Attributes
    ----------
    sample_indices_ : ndarray of shape (n_samples_new,) or None
        Index in X of each output row, or None if `func` returns only X and y. Set by `fit_resample`.
    sampling_strategy_ : str
        Always "auto", for compatibility with imbalanced-learn.
    n_features_in_ : int
        Number of columns of X. Set only if `validate` is True.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Column names of X. Set only if `validate` is True and all names are strings.

    Examples
    --------
    >>> from cmote import FunctionSampler
    >>> FunctionSampler(func=lambda X, y: (X[:2], y[:2])).fit_resample([[1], [2], [3]], [0, 1, 1])
    ([[1], [2]], [0, 1])
    """

    func: Callable[..., tuple[Any, ...]] | None = setting(None, NONE | CALLABLE)
    accept_sparse: bool = setting(True, BOOLEAN)
    kw_args: dict[str, Any] | None = setting(None)
    validate: bool = setting(True, BOOLEAN)

    _sampling_type: ClassVar[str] = "bypass"

    def fit(self, X: Any, y: Any) -> Self:
        """Validate the parameters and the input, without calling `func`.

        Parameters
        ----------
        X : array-like, sparse matrix or dataframe of shape (n_samples, n_features)
            The table. It may be any object if `validate` is False.
        y : array-like of shape (n_samples,)
            The class labels.

        Returns
        -------
        self : FunctionSampler
            The fitted sampler.
        """
        validate_params(self)
        self.sampling_strategy_ = "auto"
        if self.validate:
            table = open_table(flatten_samples(X))
            labels = EncodedLabels(y)
            if table.is_sparse and not self.accept_sparse:
                raise TypeError("X is sparse, but dense data is required with accept_sparse=False.")
            labels.check_row_count(table.row_count)
            set_input_features(self, table.column_names)
        return self

    def fit_resample[XT, YT](self, X: XT, y: YT) -> tuple[XT, YT]:
        """Resample X and y with `func`.

        Parameters
        ----------
        X : array-like, sparse matrix or dataframe of shape (n_samples, n_features)
            The table. It may be any object if `validate` is False.
        y : array-like of shape (n_samples,)
            The class labels.

        Returns
        -------
        X_resampled : array-like, sparse matrix or dataframe of shape (n_samples_new, n_features)
            The rows that `func` returned.
        y_resampled : array-like of shape (n_samples_new,)
            Their labels.
        """
        self.fit(X, y)
        if self.func is None:
            self.sample_indices_: np.ndarray | None = np.arange(count_rows(y) or 0)
            return X, y
        arguments = (_convert_to_numpy(X), _convert_to_numpy(y)) if self.validate else (X, y)
        result = self.func(*arguments, **self.kw_args or {})
        if not (isinstance(result, tuple | list) and len(result) in (2, 3)):
            raise TypeError(f"func must return X and y, and optionally the row indices; got a {type(result).__name__}.")
        self.sample_indices_ = np.asarray(result[2]) if len(result) == 3 else None
        if self.validate:
            return _restore_container(X, result[0]), _restore_container(y, result[1])
        return result[0], result[1]

    def __sklearn_tags__(self) -> Any:
        tags: Any = super().__sklearn_tags__()
        tags.sampler_tags.sample_indices = False
        return tags


def _convert_to_numpy(values: Any) -> Any:
    """Return a list, tuple or pandas object as a numpy array, and anything else unchanged."""
    if isinstance(values, list | tuple):
        return to_array(values)
    return values.to_numpy() if get_library_name(values) == "pandas" else values


def _restore_container(original: Any, values: Any) -> Any:
    """Return the numpy array `values` in the container type that `_convert_to_numpy` removed from `original`."""
    if not isinstance(values, np.ndarray):
        return values
    if isinstance(original, list | tuple):
        return values.tolist()
    is_frame_or_series = get_library_name(original) == "pandas" and hasattr(original, "iloc")
    if not is_frame_or_series or values.shape[1:] != original.shape[1:]:
        return values
    names = {"name": original.name} if original.ndim == 1 else {"columns": original.columns}
    restored = type(original)(values, **names)
    # Restore the dtypes only if that is lossless: a cast to integers would truncate the values that func computed.
    cast = restored.astype(original.dtypes, errors="ignore")
    is_lossless = ((cast == restored) | restored.isna()).all(axis=None)
    return cast if is_lossless else restored.infer_objects()
