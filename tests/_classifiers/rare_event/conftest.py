import pytest

from cmote import RareEventClassifier
from tests._classifiers.rare_event.tables import make_claims, make_three_classes


@pytest.fixture(scope="session")
def claims_model():
    """Shared by many tests, which must not modify it."""
    return RareEventClassifier(goal="top=10%", random_state=0).fit(*make_claims())


@pytest.fixture(scope="session")
def three_class_model():
    return RareEventClassifier(random_state=0).fit(*make_three_classes())
