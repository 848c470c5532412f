"""Samplers that add synthetic or duplicated rows to the smaller classes."""

from cmote.over_sampling._adasyn import ADASYN
from cmote.over_sampling._borderline_smote import BorderlineSMOTE
from cmote.over_sampling._categorical_smote import SMOTEN, SMOTENC
from cmote.over_sampling._cmote import CMOTE
from cmote.over_sampling._cover_smote import CoverSMOTE
from cmote.over_sampling._distance_smote import DistanceSMOTE
from cmote.over_sampling._kmeans_smote import KMeansSMOTE
from cmote.over_sampling._mwmote import MWMOTE
from cmote.over_sampling._random_over_sampler import RandomOverSampler
from cmote.over_sampling._smote import SMOTE
from cmote.over_sampling._svm_smote import SVMSMOTE

__all__ = [
    "ADASYN",
    "CMOTE",
    "MWMOTE",
    "SMOTE",
    "SMOTEN",
    "SMOTENC",
    "SVMSMOTE",
    "BorderlineSMOTE",
    "CoverSMOTE",
    "DistanceSMOTE",
    "KMeansSMOTE",
    "RandomOverSampler",
]
