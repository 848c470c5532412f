"""The data and the resampling call that the container tests share."""

from cmote import SMOTE
from tests.data import make_blobs

X, y = make_blobs((3000, 60), 2)
ROW_COUNT = len(y)


def resample(table, labels=y, sampler_class=SMOTE, **params):
    """Return the resampled table, and the seed indices and partner indices of its synthetic rows."""
    sampler = sampler_class(random_state=0, **params)
    resampled, _ = sampler.fit_resample(table, labels)
    seeds, partners = sampler.parents_.T
    return resampled, seeds, partners
