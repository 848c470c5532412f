"""A scikit-learn pipeline that accepts samplers as steps."""

import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import compress
from typing import Any, Self

import numpy as np
from sklearn import get_config, pipeline
from sklearn.base import BaseEstimator, clone
from sklearn.callback import CallbackContext, with_callbacks
from sklearn.utils.metadata_routing import MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_memory

from cmote._preprocessing.identifiers import infer_column_roles
from cmote._tables.column_selection import WEIGHT_COLUMN
from cmote._tables.dispatch import flatten_samples, open_table
from cmote._tables.labels import EncodedLabels
from cmote._utils.docstrings import inherit_docstring
from cmote.base import BaseSampler
from cmote.fitting import (
    add_weight_params,
    count_rows,
    drop_weight_column,
    find_per_row_params,
    get_sample_indices,
    take_rows,
    weights_after,
)
from cmote.model_selection._training_spec import read_weight_column

__all__ = ["Pipeline", "make_pipeline"]

type _StepParams = dict[str, dict[str, Any]]  # the keyword arguments of one step, by method name
_CALLBACK_KEY = "callback"  # under which scikit-learn routes metadata to callbacks
_FIT_METHODS = ("fit", "fit_transform", "fit_predict")


def _make_delegating_method(name: str) -> Any:
    """Return a method that calls scikit-learn's `Pipeline` method `name` on the steps that are not samplers."""

    def delegate(self: Pipeline, X: Any, **params: Any) -> Any:
        return getattr(self._make_inference_pipeline(), name)(drop_weight_column(X), **params)

    delegate.__name__ = name
    delegate.__doc__ = f"""Apply the transformers to the rows, and return the final step's ``{name}``.

    Parameters
    ----------
    X : table of shape (n_samples, n_features)
        The rows, which are not resampled.
    **params : dict
        Passed to scikit-learn's ``Pipeline.{name}``.
    """
    return _require_delegate_method(name)(delegate)


def _require_delegate_method(name: str) -> Any:
    """Return a decorator that exposes a method only if the pipeline without its samplers has the method `name`."""
    return available_if(lambda self: getattr(self._make_inference_pipeline(), name))


def _require_final_step_method(*names: str) -> Any:
    """Return a decorator that exposes a method only if the final step is "passthrough" or has one of `names`."""
    return available_if(lambda self: _is_passthrough(self[-1]) or any(hasattr(self[-1], name) for name in names))


class Pipeline(pipeline.Pipeline):
    """A sequence of transformers and samplers, with an optional final estimator.

    Samplers are applied only during fitting, so test rows are never resampled. A fit parameter with one value per row,
    such as ``sample_weight``, is resampled with the rows, and a synthetic row takes its seed's value. Parameters named
    like a validation set (``eval_set``, ``X_val``) are passed unchanged. A sampler's ``sample_weight_`` is multiplied
    into the weights of the final estimator. So is a ``cmote_weight`` column, which is never passed on as a feature.

    Parameters
    ----------
    steps : list of (str, estimator)
        The named steps, in order. Each step but the last is a transformer, a sampler (it has ``fit_resample``), or
        "passthrough".
    transform_input : list of str, default=None
        Names of fit parameters, such as ``X_val``, that pass through the preceding transformers before they reach a
        step. Requires metadata routing.
    memory : str or joblib.Memory, default=None
        Cache for the fitted transformers and samplers, or the path of its directory. If set, they are cloned before
        fitting.
    verbose : bool, default=False
        Whether to print the time that each step takes to fit.

    Attributes
    ----------
    named_steps : Bunch
        The steps by name.
    classes_ : ndarray of shape (n_classes,)
        The class labels, if the final step is a classifier.
    n_features_in_ : int
        Number of columns that the first step was fitted on.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Names of those columns, if the first step records them.
    sample_indices_ : ndarray of shape (n_samples_new,) or None
        Index in X of each output row, or of its seed. None if a sampler has no ``sample_indices_``. Set only by
        `fit_resample`.
    sample_weight_ : ndarray of shape (n_samples_new,) or None
        Product of the samplers' weights for each output row, or None if no sampler has any. Set only by
        `fit_resample`.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from cmote import Pipeline, RandomOverSampler
    >>> model = Pipeline([("sampler", RandomOverSampler()), ("model", DummyClassifier())])
    >>> model.fit([[1], [2], [3], [4]], [0, 0, 0, 1], model__sample_weight=[1, 1, 1, 3])[-1].class_prior_
    array([0.25, 0.75])
    """

    steps: list[tuple[str, Any]]

    # scikit-learn's default for transform_input is ("X_val",), and imbalanced-learn's is None.
    def __init__(self, steps: Any, *, transform_input: Any = None, memory: Any = None, verbose: bool = False) -> None:
        super().__init__(steps, transform_input=transform_input, memory=memory, verbose=verbose)

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Fit each step on the transformed and resampled output of the previous one.

        Parameters
        ----------
        X : array-like, sparse matrix or dataframe of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,), default=None
            The training labels.
        **params : dict
            Fit parameters of the steps, named ``step__parameter``. With metadata routing, they have no prefix, and are
            passed to the steps that request them.

        Returns
        -------
        self : Pipeline
            The fitted pipeline.
        """
        self._fit_steps("fit", X, y, params)
        return self

    @_require_final_step_method("transform", "fit_transform")
    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Fit the pipeline, and transform the resampled rows with the final step.

        Parameters
        ----------
        X : array-like, sparse matrix or dataframe of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,), default=None
            The training labels.
        **params : dict
            Fit parameters of the steps, as in `fit`.

        Returns
        -------
        array-like of shape (n_samples_new, n_features_out)
            The transformed rows.
        """
        return self._fit_steps("fit_transform", X, y, params)

    @available_if(lambda self: self[-1].fit_predict)
    def fit_predict(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Fit the pipeline, and predict the resampled rows with the final step's ``fit_predict``.

        Parameters
        ----------
        X : array-like, sparse matrix or dataframe of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,), default=None
            The training labels.
        **params : dict
            Fit parameters of the steps, as in `fit`.

        Returns
        -------
        ndarray of shape (n_samples_new,)
            The predictions.
        """
        return self._fit_steps("fit_predict", X, y, params)

    @_require_final_step_method("fit_resample")
    def fit_resample(self, X: Any, y: Any = None, **params: Any) -> tuple[Any, Any]:
        """Fit a pipeline that ends in a sampler, and set `sample_indices_` and `sample_weight_`.

        Parameters
        ----------
        X : array-like, sparse matrix or dataframe of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,), default=None
            The training labels.
        **params : dict
            Fit parameters of the steps, as in `fit`.

        Returns
        -------
        X_resampled : array-like, sparse matrix or dataframe of shape (n_samples_new, n_features_out)
            The transformed and resampled rows.
        y_resampled : array-like of shape (n_samples_new,)
            Their labels.
        """
        X, y, self.sample_indices_, self.sample_weight_ = self._fit_steps("fit_resample", X, y, params)
        return X, y

    predict = _make_delegating_method("predict")
    predict_proba = _make_delegating_method("predict_proba")
    predict_log_proba = _make_delegating_method("predict_log_proba")
    decision_function = _make_delegating_method("decision_function")
    score_samples = _make_delegating_method("score_samples")
    transform = _make_delegating_method("transform")
    inverse_transform = _make_delegating_method("inverse_transform")

    @_require_delegate_method("score")
    def score(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> float:
        """Transform the rows without resampling them, and score them with the final step.

        Parameters
        ----------
        X : array-like, sparse matrix or dataframe of shape (n_samples, n_features)
            The test rows.
        y : array-like of shape (n_samples,), default=None
            The true labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for the final step's ``score``.
        **params : dict
            Metadata for the steps that request it. Requires metadata routing.

        Returns
        -------
        float
            The final step's score.
        """
        return self._make_inference_pipeline().score(drop_weight_column(X), y, sample_weight, **params)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the columns that the transformers produce.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Names of the input columns.

        Returns
        -------
        ndarray of str
            Names of the output columns.
        """
        if input_features is not None:
            input_features = [name for name in input_features if name != WEIGHT_COLUMN]
        return self._make_inference_pipeline().get_feature_names_out(input_features)

    def get_metadata_routing(self) -> Any:
        """Return the metadata routing of the pipeline, including its samplers.

        Returns
        -------
        MetadataRouter
            The router, as scikit-learn defines it.
        """
        inference_pipeline = self._make_inference_pipeline()
        inference_pipeline.set_callbacks(*getattr(self, "_skl_callbacks", ()))  # they can request metadata too
        router = inference_pipeline.get_metadata_routing()
        for name, step in self.steps:
            if _is_sampler(step):
                mapping = MethodMapping()
                for caller in _FIT_METHODS:
                    mapping.add(caller=caller, callee=_get_routing_method_name(step))
                router.add(method_mapping=mapping, **{name: step})
        return router

    def _make_inference_pipeline(self) -> pipeline.Pipeline:
        """Return a scikit-learn pipeline that shares these steps, with "passthrough" in place of each sampler."""
        steps = [(name, "passthrough" if _is_sampler(step) else step) for name, step in self.steps]
        return pipeline.Pipeline(steps, transform_input=None)

    @with_callbacks
    def _fit_steps(self, method: str, X: Any, y: Any, params: dict[str, Any]) -> Any:
        """Fit the steps in order, and return the result of calling `method` on the final one.

        For "fit_resample", the result is (X, y, sample_indices, sample_weight).
        """
        self._check_steps()
        self.steps = list(self.steps)
        step_params = self._route_params("fit" if method == "fit_resample" else method, params)
        hook_params = step_params.pop(_CALLBACK_KEY, defaultdict(dict))
        root_context = self._init_callback_context(max_subtasks=len(self.steps))

        @contextmanager
        def run_task(step_index: int, X: Any, y: Any) -> Iterator[None]:
            name, step = self.steps[step_index]
            is_final = step_index == len(self.steps) - 1
            context = root_context.subcontext(task_name="fit-final-estimator" if is_final else f"fit-transform-{name}")
            propagation = context.propagate_callback_context(step) if isinstance(step, BaseEstimator) else nullcontext()
            with self._log_step_time(step_index), propagation, self._call_hooks(context, X, y, hook_params):
                yield

        with self._call_hooks(root_context, X, y, hook_params):
            return self._fit_each_step(method, X, y, params, step_params, run_task)

    @contextmanager
    def _call_hooks(self, context: CallbackContext, X: Any, y: Any, hook_params: _StepParams) -> Iterator[None]:
        """Call the callbacks' hooks for the task `context`, before and after the block."""
        context.call_on_fit_task_begin(estimator=self, X=X, y=y, metadata=hook_params["on_fit_task_begin"])
        yield
        context.call_on_fit_task_end(estimator=self, X=X, y=y, metadata=hook_params["on_fit_task_end"])

    def _fit_each_step(
        self,
        method: str,
        X: Any,
        y: Any,
        params: dict[str, Any],
        pending_params: dict[str, _StepParams],
        run_task: Callable[[int, Any, Any], AbstractContextManager[None]],
    ) -> Any:
        """Do the work of `_fit_steps`. `pending_params` are `params` by step, and `run_task` wraps each step's fit."""
        X, weights = self._split_weight_column(method, X, y)
        memory = check_memory(self.memory)
        is_caching = getattr(memory, "location", "unknown") is not None  # a custom cache may have no location
        final_index = len(self.steps) - 1
        sample_indices = np.arange(count_rows(X) or 0) if method == "fit_resample" else None
        identifiers: list[Hashable] = []

        for index, (name, step) in enumerate(self.steps):
            with run_task(index, X, y):
                if _is_passthrough(step):
                    continue
                step_params = self._transform_params(pending_params.pop(name), index, params)
                if index == final_index and not _is_sampler(step):
                    return _fit_final_step(step, method, X, y, weights, step_params)
                if isinstance(step, BaseSampler):
                    identifiers = identifiers + self._find_identifiers(X, index)
                    if identifiers:
                        step_params[_get_routing_method_name(step)]["identifiers"] = identifiers

                input_row_count = count_rows(X) or 0
                if is_caching and index < final_index:
                    step, X, y = memory.cache(_fit_step)(clone(step), X, y, step_params)
                else:
                    step, X, y = _fit_step(step, X, y, step_params)
                self.steps[index] = name, step

                if _is_sampler(step):
                    weights = weights_after(step, weights)
                    if sample_indices is not None:
                        step_indices = getattr(step, "sample_indices_", None)
                        sample_indices = None if step_indices is None else sample_indices[step_indices]
                    self._resample_params(step, input_row_count, pending_params)
                else:  # a transformer may reorder the columns, so only names remain valid
                    identifiers = [column for column in identifiers if isinstance(column, str)]
        return (X, y, sample_indices, weights) if method == "fit_resample" else X

    def _split_weight_column(self, method: str, X: Any, y: Any) -> tuple[Any, np.ndarray | None]:
        """Return `X` without its `cmote_weight` column, and the weights for the final step, if any."""
        if method == "fit_resample" and all(_is_sampler(step) or _is_passthrough(step) for _, step in self.steps):
            return X, None  # samplers return the column with the rows, and do not use it as a feature
        features = drop_weight_column(X)
        final_step = self.steps[-1][1]
        if features is X or y is None or not (hasattr(final_step, "predict") or _is_sampler(final_step)):
            return features, None
        return features, read_weight_column(open_table(X), EncodedLabels(y))

    def _find_identifiers(self, X: Any, step_index: int) -> list[Hashable]:
        """Return the identifier columns of `X`, the input of step `step_index`, if a later sampler needs them.

        They can no longer be detected after rows have been duplicated or removed.
        """
        later_steps = self.steps[step_index + 1 :]
        if not any(isinstance(step, BaseSampler) and step.needs_distances for _, step in later_steps):
            return []
        table = open_table(flatten_samples(X))
        return list(compress(table.column_names, infer_column_roles(table).is_identifier))

    def _route_params(self, method: str, params: dict[str, Any]) -> dict[str, _StepParams]:
        """Return the parameters of each step, assigned by metadata routing if it is enabled, and else by prefix."""
        routed: dict[str, _StepParams] = {
            name: defaultdict(dict) for name, step in self.steps if not _is_passthrough(step)
        }
        if get_config()["enable_metadata_routing"]:
            requested = process_routing(self, method, **params)
            if params:
                routed[_CALLBACK_KEY] = defaultdict(dict)
                for name, step_params in routed.items():
                    step_params.update({callee: dict(values) for callee, values in requested[name].items()})
            return routed
        if self.transform_input is not None:
            raise ValueError(
                "transform_input requires metadata routing. Call sklearn.set_config(enable_metadata_routing=True)."
            )
        for key, value in params.items():
            step_name, _, param_name = key.partition("__")
            if not param_name or step_name not in self.named_steps:
                raise ValueError(
                    f"Pipeline.fit does not accept the {key} parameter. Prefix it with a step name, as in "
                    f"{self.steps[-1][0]}__{param_name or key}, or enable metadata routing."
                )
            if step_name in routed:
                for callee in (*_FIT_METHODS, "fit_resample"):
                    routed[step_name][callee][param_name] = value
        return routed

    def _resample_params(self, sampler: Any, input_row_count: int, pending_params: dict[str, _StepParams]) -> None:
        """Resample, in place, the per-row parameters of the remaining steps to match the output of `sampler`."""
        for step_params in pending_params.values():
            for params in step_params.values():
                for name in find_per_row_params(params, input_row_count, exclude=self.transform_input or ()):
                    params[name] = take_rows(params[name], get_sample_indices(sampler, name))

    def _transform_params(self, step_params: _StepParams, step_index: int, all_params: dict[str, Any]) -> _StepParams:
        """Return `step_params`, after applying the preceding transformers in place to those in `transform_input`."""
        if not (step_index and self.transform_input):
            return step_params
        transformers = self._make_inference_pipeline()[:step_index]
        consumed_names = transformers.get_metadata_routing().consumes("transform", all_params)
        metadata = {name: all_params[name] for name in consumed_names}

        def transform_table(table: Any) -> Any:
            return transformers.transform(drop_weight_column(table), **metadata)

        for params in step_params.values():
            for name in params.keys() & set(self.transform_input):
                if isinstance(params[name], tuple):  # several validation sets
                    params[name] = tuple(map(transform_table, params[name]))
                elif params[name] is not None:
                    params[name] = transform_table(params[name])
        return step_params

    def _check_steps(self) -> None:
        """Raise a ValueError for an invalid step name, and a TypeError for a step that lacks the required methods."""
        names = [name for name, _ in self.steps]
        if not names:
            raise ValueError("The pipeline is empty. Please add steps.")
        for index, (name, step) in enumerate(self.steps):
            if names.count(name) > 1 or "__" in name or name in self.get_params(deep=False):
                raise ValueError(
                    "A step name must be unique, must not contain '__', and must not be a parameter of Pipeline; "
                    f"got {name!r}."
                )
            if _is_passthrough(step):
                continue
            if isinstance(step, type):
                raise TypeError(f"Step {name!r} is a class. Pass an instance: {step.__name__}().")
            if index == len(names) - 1:
                if not (hasattr(step, "fit") or _is_sampler(step)):
                    raise TypeError(
                        f"Last step of Pipeline should implement fit or be the string 'passthrough'; {step!r} does not."
                    )
            elif _contains_sampler(step):
                raise TypeError(f"Step {name!r} is a pipeline that contains samplers. Move its steps into this one.")
            elif _is_sampler(step) == hasattr(step, "transform"):
                raise TypeError(
                    "All intermediate steps should implement either transform or fit_resample, or be 'passthrough'; "
                    f"{step!r} does not."
                )

    @contextmanager
    def _log_step_time(self, step_index: int) -> Iterator[None]:
        """Print the duration of the block in scikit-learn's format, if `verbose` is set."""
        start_time = time.perf_counter()
        yield
        if self.verbose:
            description = f" (step {step_index + 1} of {len(self)}) Processing {self.steps[step_index][0]}"
            print(f"[Pipeline] {description:.>44}, total={time.perf_counter() - start_time:6.1f}s")


@inherit_docstring(Pipeline)
def make_pipeline(*steps: Any, memory: Any = None, transform_input: Any = None, verbose: bool = False) -> Pipeline:
    """Return a `Pipeline` whose steps are named after their classes, in lowercase.

    Parameters
    ----------
    *steps : estimator
        The transformers, samplers and final estimator, in order.

    Returns
    -------
    Pipeline
        The unfitted pipeline.

    Examples
    --------
    >>> from sklearn.svm import SVC
    >>> from cmote import SMOTE, make_pipeline
    >>> make_pipeline(SMOTE(), SVC())
    Pipeline(steps=[('smote', SMOTE()), ('svc', SVC())])
    """
    named_steps = pipeline.make_pipeline(*steps).steps
    return Pipeline(named_steps, memory=memory, transform_input=transform_input, verbose=verbose)


def _is_passthrough(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def _is_sampler(step: Any) -> bool:
    """Return whether `step` resamples its input."""
    if isinstance(step, Pipeline) and not _contains_sampler(step):
        return False  # even without samplers, it has fit_resample if it ends in "passthrough"
    return hasattr(step, "fit_resample")


def _contains_sampler(step: Any) -> bool:
    """Return whether `step` is a pipeline with a sampler among its steps."""
    return any(_is_sampler(inner_step) for _, inner_step in getattr(step, "steps", ()))


def _get_routing_method_name(sampler: Any) -> str:
    """Return the method name under which `sampler` requests metadata.

    scikit-learn routes to "fit_resample" only if imbalanced-learn has registered that method.
    """
    return "fit_resample" if hasattr(sampler, "set_fit_resample_request") else "fit"


def _fit_step(step: Any, X: Any, y: Any, params: _StepParams) -> tuple[Any, Any, Any]:
    """Fit a sampler or transformer, and return it together with its output X and y."""
    if _is_sampler(step):
        return step, *step.fit_resample(X, y, **params[_get_routing_method_name(step)])
    if hasattr(step, "fit_transform"):
        return step, step.fit_transform(X, y, **params["fit_transform"]), y
    return step, step.fit(X, y, **params["fit"]).transform(X, **params["transform"]), y


def _fit_final_step(step: Any, method: str, X: Any, y: Any, weights: np.ndarray | None, params: _StepParams) -> Any:
    """Call `method` on the final step with `weights`. A missing `fit_transform` is replaced by fit and transform."""
    if hasattr(step, method):
        return getattr(step, method)(X, y, **add_weight_params(step, weights, params[method]))
    return step.fit(X, y, **add_weight_params(step, weights, params["fit"])).transform(X, **params["transform"])
