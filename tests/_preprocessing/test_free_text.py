import numpy as np
import pandas as pd
import pytest

from cmote._preprocessing.free_text import find_text_columns
from cmote._tables.dispatch import open_table

WORDS = [start + end for start in "BDFGKLMNPRST" for end in ("anna", "erry", "illow", "oster", "unning")]


@pytest.mark.parametrize(
    ("name", "templates", "expected"),
    [
        ("title", ["{}", "{} {}", "{} {}", "{} {}", "{} of the {}"], True),
        ("remark", ["parcel from {} arrived {}"], True),
        ("customer", ["{} {}", "{} {} {}"], False),
        ("customer", ["{} {}", "{} van der {}", "{} {} de la {}"], False),
        ("site", ["12 {} Street, {} {}"], False),
        ("site", ["12 {} Street, {}", "12 {} Street, {} upon {}"], False),
        ("address_line_1", ["{} House, {} upon {}"], False),
        ("customer", ["{} {} {}"] * 5 + ["ann mary {}"], False),
        ("full_name", ["{} {} the third"], False),
    ],
)
def test_titles_are_free_text_but_names_and_addresses_are_not(name, templates, expected):
    rng = np.random.default_rng(0)
    values = [template.format(*rng.choice(WORDS, 3)) for template in rng.choice(templates, 400)]
    assert find_text_columns(open_table(pd.DataFrame({name: values})), "auto", np.ones(1, bool)).tolist() == [expected]
