"""Borderline-SMOTE followed by an SVM that down-weights rows whose neighbors belong to other classes."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.svm import SVC

from cmote._neighbors.distance import PointSet
from cmote._neighbors.query import find_k_neighbors, split_into_blocks
from cmote._preprocessing.feature_space import FeatureSpace
from cmote._preprocessing.input_mixin import TableInputMixin
from cmote._preprocessing.one_hot_embedding import OneHotEmbedding
from cmote._tables.dispatch import open_table
from cmote._tables.source import InMemorySource
from cmote._utils.docstrings import inherit_docstring
from cmote._utils.parallel import ThreadPool
from cmote._utils.param_validation import COUNT, POSITIVE, TableParamsMixin, method, one_of, setting, validate_params
from cmote.over_sampling._borderline_smote import BorderlineSMOTE


@method
class CostSensitiveSVC(ClassifierMixin, TableInputMixin, TableParamsMixin, BaseEstimator):
    """RBF support vector classifier with Borderline-SMOTE and per-row misclassification costs.

    This is a reconstruction, from one sentence of the CMOTE paper, of the baseline that it credits to Tao et al. The
    classes are balanced with `BorderlineSMOTE`. Each row then has the cost ``C * (1 + s) / (k_neighbors + 1)``, where
    ``s`` of its `k_neighbors` nearest neighbors have the same class. The SVM uses the samplers' distance space.

    Parameters
    ----------
    C : float, default=1.0
        The regularization parameter of `SVC`. Larger values regularize less.
    gamma : {"scale", "auto"} or float, default="scale"
        The RBF kernel coefficient of `SVC`.
    k_neighbors : int, default=5
        The number of neighbors, both for interpolation in `BorderlineSMOTE` and for the costs.
    m_neighbors : int, default=10
        The number of neighbors that `BorderlineSMOTE` uses to decide whether a row is borderline.

    Attributes
    ----------
    svc_ : SVC
        The fitted support vector classifier. It predicts indices into `classes_`.
    costs_ : ndarray of shape (n_resampled,)
        The factor of `C` for each row of the oversampled training set.
    space_ : FeatureSpace
        The fitted encoding and scaling of the columns.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names seen in `fit`. Defined only if they are all strings.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [4], [8], [9]], ["ok"] * 5 + ["fault"] * 2
    >>> CostSensitiveSVC(random_state=0).fit(X, y).predict([[1], [10]]).tolist()
    ['ok', 'fault']
    """

    C: float = setting(1.0, POSITIVE)
    gamma: float | str = setting("scale", one_of("scale", "auto") | POSITIVE)
    k_neighbors: int = setting(5, COUNT)
    m_neighbors: int = setting(10, COUNT)

    def fit(self, X: Any, y: Any) -> Self:
        """Oversample the training rows, compute their costs and fit the SVM.

        Parameters
        ----------
        X : array-like, sparse matrix or dataframe of shape (n_samples, n_features)
            Training rows, which may have categorical columns and missing values.
        y : array-like of shape (n_samples,)
            Class labels.

        Returns
        -------
        self
            The fitted classifier.
        """
        validate_params(self)
        table, labels = self._validate_training_data(X, y)
        thread_pool = ThreadPool(self.n_jobs)
        params = self.get_params()
        self.svc_ = SVC(C=params.pop("C"), gamma=params.pop("gamma"))
        X_resampled, class_codes = BorderlineSMOTE(**params).fit_resample(table.native, labels.codes)
        resampled_table = open_table(X_resampled)
        source = InMemorySource(table, labels, thread_pool)
        self.space_ = space = FeatureSpace.fit(
            source, table, self.categorical_features, self.carry, self.scale, for_new_rows=True, keep=self.keep
        )

        row_indices = np.arange(resampled_table.row_count)
        neighbor_count = min(self.k_neighbors, resampled_table.row_count - 1)
        points = PointSet(space.encode_for_search(resampled_table.to_values(space.encodings)), row_indices, row_indices)
        blocks = split_into_blocks(points, thread_pool)
        neighbor_indices = find_k_neighbors(space.metric, points, blocks, neighbor_count, thread_pool).ids
        same_class_counts = (class_codes[neighbor_indices] == class_codes[:, None]).sum(axis=1)
        self.costs_ = (1 + same_class_counts) / (neighbor_count + 1)
        self._embedding = OneHotEmbedding(space, points.values)
        self._format_template = points.values[:0].copy()  # records whether the training rows were dense or sparse
        self.svc_.fit(self._embedding.transform(points.values), class_codes, sample_weight=self.costs_)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict the class of each row.

        Parameters
        ----------
        X : array-like, sparse matrix or dataframe of shape (n_samples, n_features)
            Rows with the columns of `fit`, in the same order.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predicted labels.
        """
        coordinates = self._embed_rows(X)
        return self.classes_[self.svc_.predict(coordinates)]

    @inherit_docstring(predict)
    def decision_function(self, X: Any) -> np.ndarray:
        """Evaluate the decision function of the SVM.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            The decision scores. With two classes, one score per row, which is positive for ``classes_[1]``.
        """
        coordinates = self._embed_rows(X)
        return self.svc_.decision_function(coordinates)

    def _embed_rows(self, X: Any) -> Any:
        """Validate `X` and return it in the Euclidean coordinates that `svc_` was fitted on."""
        values = self._validate_against_space(X).to_values(self.space_.encodings)
        return self._embedding.transform(self.space_.encode_new_rows(values, self._format_template))
