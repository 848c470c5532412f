"""Samplers that remove rows, either to reach a target class size or to clean the class boundary."""

from cmote.under_sampling._cluster_centroids import ClusterCentroids
from cmote.under_sampling._condensed_nearest_neighbour import CondensedNearestNeighbour
from cmote.under_sampling._edited_nearest_neighbours import (
    AllKNN,
    EditedNearestNeighbours,
    RepeatedEditedNearestNeighbours,
)
from cmote.under_sampling._importance_under_sampler import ImportanceUnderSampler
from cmote.under_sampling._instance_hardness_threshold import InstanceHardnessThreshold
from cmote.under_sampling._near_miss import NearMiss
from cmote.under_sampling._neighbourhood_cleaning_rule import NeighbourhoodCleaningRule
from cmote.under_sampling._one_sided_selection import OneSidedSelection
from cmote.under_sampling._random_under_sampler import RandomUnderSampler
from cmote.under_sampling._tomek_links import TomekLinks

__all__ = [
    "AllKNN",
    "ClusterCentroids",
    "CondensedNearestNeighbour",
    "EditedNearestNeighbours",
    "ImportanceUnderSampler",
    "InstanceHardnessThreshold",
    "NearMiss",
    "NeighbourhoodCleaningRule",
    "OneSidedSelection",
    "RandomUnderSampler",
    "RepeatedEditedNearestNeighbours",
    "TomekLinks",
]
