"""The methods of `RareEventClassifier` that evaluate and document a fitted model."""

from os import PathLike
from typing import Any

from sklearn.utils.validation import check_is_fitted

from cmote._classifiers.rare_event.evaluation import ModelEvaluation, evaluate_model
from cmote._classifiers.rare_event.summary import summarize_model
from cmote._io.atomic_write import write_html
from cmote._tables.labels import EncodedLabels
from cmote.fitting import validate_sample_weight
lazy from cmote._reporting.model_report import render_model_report


class EvaluationMixin:
    """Adds `evaluate` and `write_report` to a `RareEventPredictor` that is also a scikit-learn estimator."""

    def evaluate(
        self: Any, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None
    ) -> ModelEvaluation:
        """Measure the performance on labeled rows that were not used in `fit`, and compare it with `scores_`.

        Parameters
        ----------
        X : array-like, sparse matrix or dataframe of shape (n_samples, n_features)
            The rows, as for `predict`. A `cmote_weight` column is multiplied into the sample weights.
        y : array-like of shape (n_samples,)
            Their true labels, which must include positive and negative rows.
        sample_weight : array-like of shape (n_samples,), default=None
            The number of rows that each row represents.
        groups : column name or array-like of shape (n_samples,), default=None
            Group labels. In the intervals, a group counts as one row. By default, the group column of `fit` is used
            if `X` has it.
        time : column name or array-like of shape (n_samples,), default=None
            Dates or numbers, for the scores by period. By default, the time column of `fit` is used if `X` has it,
            and otherwise the first date feature.

        Returns
        -------
        ModelEvaluation
            The `scores`, `expected_scores`, `changes`, `curves`, `periods` and `drift`, with the methods `to_json`
            and `write_report`.

        Examples
        --------
        >>> from sklearn.datasets import make_classification
        >>> from cmote import RareEventClassifier
        >>> X, y = make_classification(1000, weights=[0.9], class_sep=2, random_state=1)
        >>> model = RareEventClassifier(random_state=0).fit(X[:500], y[:500])
        >>> model.evaluate(X[500:], y[500:]).scores["roc_auc"].value > 0.9
        True
        """
        check_is_fitted(self)
        weights = validate_sample_weight(sample_weight, len(EncodedLabels(y).codes))
        return evaluate_model(self, X, y, weights, groups, time)

    def write_report(self: Any, path: str | PathLike[str], *, title: str = "", force: bool = False) -> None:
        """Write the self-contained HTML report of `cmote fit --report`, also for a loaded model.

        It shows the expected scores, a table of thresholds, the validation folds, the learners and a logistic
        baseline, the excluded columns, and the version, seed and data hash.

        Parameters
        ----------
        path : str or path-like
            The output file.
        title : str, default=""
            Name of the dataset, shown in the heading.
        force : bool, default=False
            Whether to replace an existing file. If False, an existing file raises FileExistsError.
        """
        check_is_fitted(self)
        write_html(path, render_model_report(summarize_model(self), title), force)
