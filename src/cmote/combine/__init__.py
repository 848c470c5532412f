"""Samplers that combine oversampling with the removal of rows."""

from cmote.combine._cluster_ensemble import ClusterEnsembleSampler
from cmote.combine._smote_cleaning import SMOTEENN, SMOTETomek

__all__ = ["SMOTEENN", "ClusterEnsembleSampler", "SMOTETomek"]
