"""Resampling, method comparison and a deployable model for imbalanced tables."""

from cmote._version import __version__ as __version__
lazy from cmote import (
    base,
    combine,
    datasets,
    ensemble,
    evaluation,
    metrics,
    model_selection,
    over_sampling,
    pipeline,
    spark,
    under_sampling,
)
lazy from cmote._classifiers.c45.classifier import C45Classifier
lazy from cmote._classifiers.cost_sensitive_svc import CostSensitiveSVC
lazy from cmote._classifiers.covering import CoveringClassifier
lazy from cmote._classifiers.rare_event.classifier import RareEventClassifier, load_model
lazy from cmote._classifiers.resampled import ResampledClassifier
lazy from cmote._function_sampler import FunctionSampler
lazy from cmote._io.read import read_table
lazy from cmote.combine._cluster_ensemble import ClusterEnsembleSampler
lazy from cmote.combine._smote_cleaning import SMOTEENN, SMOTETomek
lazy from cmote.datasets import make_imbalance
lazy from cmote.ensemble._bagging import BalancedBaggingClassifier, EasyEnsembleClassifier
lazy from cmote.ensemble._forest import BalancedRandomForestClassifier
lazy from cmote.ensemble._weight_boosting import RUSBoostClassifier
lazy from cmote.errors import CmoteWarning
lazy from cmote.evaluation._audit import audit
lazy from cmote.evaluation._compare import compare
lazy from cmote.metrics._classification import (
    classification_report_imbalanced,
    geometric_mean_score,
    macro_averaged_mean_absolute_error,
    make_index_balanced_accuracy,
    sensitivity_score,
    sensitivity_specificity_support,
    specificity_score,
)
lazy from cmote.model_selection._instance_hardness import InstanceHardnessCV
lazy from cmote.over_sampling._adasyn import ADASYN
lazy from cmote.over_sampling._borderline_smote import BorderlineSMOTE
lazy from cmote.over_sampling._categorical_smote import SMOTEN, SMOTENC
lazy from cmote.over_sampling._cmote import CMOTE
lazy from cmote.over_sampling._cover_smote import CoverSMOTE
lazy from cmote.over_sampling._distance_smote import DistanceSMOTE
lazy from cmote.over_sampling._kmeans_smote import KMeansSMOTE
lazy from cmote.over_sampling._mwmote import MWMOTE
lazy from cmote.over_sampling._random_over_sampler import RandomOverSampler
lazy from cmote.over_sampling._smote import SMOTE
lazy from cmote.over_sampling._svm_smote import SVMSMOTE
lazy from cmote.pipeline import Pipeline, make_pipeline
lazy from cmote.under_sampling._cluster_centroids import ClusterCentroids
lazy from cmote.under_sampling._condensed_nearest_neighbour import CondensedNearestNeighbour
lazy from cmote.under_sampling._edited_nearest_neighbours import (
    AllKNN,
    EditedNearestNeighbours,
    RepeatedEditedNearestNeighbours,
)
lazy from cmote.under_sampling._importance_under_sampler import ImportanceUnderSampler
lazy from cmote.under_sampling._instance_hardness_threshold import InstanceHardnessThreshold
lazy from cmote.under_sampling._near_miss import NearMiss
lazy from cmote.under_sampling._neighbourhood_cleaning_rule import NeighbourhoodCleaningRule
lazy from cmote.under_sampling._one_sided_selection import OneSidedSelection
lazy from cmote.under_sampling._random_under_sampler import RandomUnderSampler
lazy from cmote.under_sampling._tomek_links import TomekLinks

__all__ = [
    "ADASYN",
    "CMOTE",
    "MWMOTE",
    "SMOTE",
    "SMOTEENN",
    "SMOTEN",
    "SMOTENC",
    "SVMSMOTE",
    "AllKNN",
    "BalancedBaggingClassifier",
    "BalancedRandomForestClassifier",
    "BorderlineSMOTE",
    "C45Classifier",
    "ClusterCentroids",
    "ClusterEnsembleSampler",
    "CmoteWarning",
    "CondensedNearestNeighbour",
    "CostSensitiveSVC",
    "CoverSMOTE",
    "CoveringClassifier",
    "DistanceSMOTE",
    "EasyEnsembleClassifier",
    "EditedNearestNeighbours",
    "FunctionSampler",
    "ImportanceUnderSampler",
    "InstanceHardnessCV",
    "InstanceHardnessThreshold",
    "KMeansSMOTE",
    "NearMiss",
    "NeighbourhoodCleaningRule",
    "OneSidedSelection",
    "Pipeline",
    "RUSBoostClassifier",
    "RandomOverSampler",
    "RandomUnderSampler",
    "RareEventClassifier",
    "RepeatedEditedNearestNeighbours",
    "ResampledClassifier",
    "SMOTETomek",
    "TomekLinks",
    "audit",
    "base",
    "classification_report_imbalanced",
    "combine",
    "compare",
    "datasets",
    "ensemble",
    "evaluation",
    "geometric_mean_score",
    "load_model",
    "macro_averaged_mean_absolute_error",
    "make_imbalance",
    "make_index_balanced_accuracy",
    "make_pipeline",
    "metrics",
    "model_selection",
    "over_sampling",
    "pipeline",
    "read_table",
    "sensitivity_score",
    "sensitivity_specificity_support",
    "spark",
    "specificity_score",
    "under_sampling",
]
