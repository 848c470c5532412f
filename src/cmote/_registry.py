"""The samplers by the names that `--method` and `compare` accept. Importing this module imports none of them."""

from importlib import import_module
from typing import Any

lazy from cmote.base import BaseSampler

# Samplers that add rows, including those that also remove some.
OVER_SAMPLERS = {
    "cmote": "CMOTE",
    "cover": "CoverSMOTE",
    "smote": "SMOTE",
    "borderline": "BorderlineSMOTE",
    "adasyn": "ADASYN",
    "smotenc": "SMOTENC",
    "smoten": "SMOTEN",
    "svm": "SVMSMOTE",
    "kmeans": "KMeansSMOTE",
    "smote-tomek": "SMOTETomek",
    "smote-enn": "SMOTEENN",
    "mwmote": "MWMOTE",
    "distance": "DistanceSMOTE",
    "cluster-ensemble": "ClusterEnsembleSampler",
    "random": "RandomOverSampler",
}
# Samplers that reduce the number of rows.
UNDER_SAMPLERS = {
    "importance": "ImportanceUnderSampler",
    "random-under": "RandomUnderSampler",
    "near-miss": "NearMiss",
    "hardness": "InstanceHardnessThreshold",
    "centroids": "ClusterCentroids",
    "tomek": "TomekLinks",
    "enn": "EditedNearestNeighbours",
    "repeated-enn": "RepeatedEditedNearestNeighbours",
    "all-knn": "AllKNN",
    "cleaning-rule": "NeighbourhoodCleaningRule",
    "condensed": "CondensedNearestNeighbour",
    "one-sided": "OneSidedSelection",
}
METHODS = OVER_SAMPLERS | UNDER_SAMPLERS


def resolve_method_name(name: str) -> str:
    """Return the key in METHODS for a method name or class name, ignoring case, hyphens and underscores."""
    normalized = name.casefold().replace("-", "").replace("_", "")
    for method_name, class_name in METHODS.items():
        aliases = method_name.replace("-", ""), class_name.casefold(), class_name.casefold().removesuffix("sampler")
        if normalized in aliases:
            return method_name
    raise ValueError(f"Unknown method {name!r}. The methods are {', '.join(METHODS)}.")


def get_sampler_class(name: str) -> type[BaseSampler]:
    """Import and return the sampler class for a method name or class name."""
    return getattr(import_module("cmote"), METHODS[resolve_method_name(name)])


def make_sampler(name: str, **params: Any) -> BaseSampler:
    """Return the named sampler, constructed with `params`."""
    return get_sampler_class(name)(**params)
