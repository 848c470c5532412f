"""A seed gives the recorded rows. To accept an intended change, run `python -m tests.test_recorded_results`."""

import hashlib
import json
from functools import cache
from pathlib import Path

import pytest

import cmote

EXAMPLES_DIRECTORY = Path(__file__).parents[1] / "examples"
RECORDING_PATH = Path(__file__).with_name("recorded_results.json")
# Samplers that fit a scikit-learn estimator are absent, because their results depend on its version.
OVERSAMPLERS = ["CMOTE", "CoverSMOTE", "SMOTE", "BorderlineSMOTE", "ADASYN", "DistanceSMOTE", "SMOTEENN"]
UNDERSAMPLERS = ["RandomUnderSampler", "NearMiss", "TomekLinks", "AllKNN", "OneSidedSelection"]
CASES = [
    f"{table} {sampler} {rules}"
    for table in ("yeast", "payments")
    for sampler in OVERSAMPLERS + UNDERSAMPLERS
    for rules in (("auto", "none") if sampler in OVERSAMPLERS else ("auto",))
]


@cache
def read_example(name):
    return cmote.read_table(EXAMPLES_DIRECTORY / f"{name}.csv")


def compute_digest(case):
    table, sampler_name, rules = case.split()
    sampler = getattr(cmote, sampler_name)(random_state=0, rules=None if rules == "none" else rules)
    X, y = sampler.fit_resample(*read_example(table))
    return hashlib.sha256(repr((X.rows(), y.to_list())).encode()).hexdigest()[:16]


@pytest.mark.parametrize("case", CASES)
def test_sampler_reproduces_recorded_rows(case):
    assert compute_digest(case) == json.loads(RECORDING_PATH.read_text())[case]


if __name__ == "__main__":
    RECORDING_PATH.write_text(json.dumps({case: compute_digest(case) for case in CASES}, indent=2) + "\n")
