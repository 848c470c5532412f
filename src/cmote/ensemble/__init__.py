"""Ensembles that fit each base estimator on a class-balanced sample."""

from cmote.ensemble._bagging import BalancedBaggingClassifier, EasyEnsembleClassifier
from cmote.ensemble._forest import BalancedRandomForestClassifier
from cmote.ensemble._weight_boosting import RUSBoostClassifier

__all__ = [
    "BalancedBaggingClassifier",
    "BalancedRandomForestClassifier",
    "EasyEnsembleClassifier",
    "RUSBoostClassifier",
]
