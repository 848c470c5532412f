"""The estimator tags that scikit-learn and imbalanced-learn read from a sampler, without importing the latter."""

from dataclasses import dataclass, field

from sklearn import utils


@dataclass
class _InputTags(utils.InputTags):
    dataframe: bool = True


@dataclass
class _SamplerTags:
    sample_indices: bool = True


@dataclass
class _Tags(utils.Tags):
    sampler_tags: _SamplerTags = field(default_factory=_SamplerTags)


def make_sampler_tags() -> utils.Tags:
    """Return the tags of a sampler that accepts sparse matrices, missing values and strings."""
    input_tags = _InputTags(sparse=True, allow_nan=True, string=True)
    return _Tags("sampler", utils.TargetTags(required=True), input_tags=input_tags)
