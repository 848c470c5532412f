import numpy as np
import pandas as pd
from scipy.special import expit

from cmote import RareEventClassifier


def test_code_regression_separates_the_effects_of_codes_that_occur_together():
    """Most rows of a customer have the same shop, so each one's target rate includes the effect of the other."""
    rng = np.random.default_rng(0)
    customers = rng.integers(150, size=3000)
    shops = np.where(rng.random(3000) < 0.7, customers % 30, rng.integers(30, size=3000))
    y = rng.random(3000) < expit(rng.normal(size=150)[customers] + 1.5 * rng.normal(size=30)[shops] - 2.5)
    X = pd.DataFrame({"customer": customers.astype(str), "shop": shops.astype(str)})
    model = RareEventClassifier(random_state=0, n_jobs=1, keep=["customer", "shop"]).fit(X, y)
    scores = {learner.name: learner.roc_auc for learner in model.validation_.learners}
    assert max(scores, key=scores.get) == "code regression"
