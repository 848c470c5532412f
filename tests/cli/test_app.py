import numpy as np
import pytest

from tests.data import YEAST_PATH


def test_input_error_is_one_line_unless_traceback_is_requested(run_command, monkeypatch):
    arguments = "resample", YEAST_PATH, "-o", "out.csv", "--ratio", 30
    assert run_command(*arguments)[2].count("\n") == 1
    monkeypatch.setenv("CMOTE_TRACEBACK", "1")
    with pytest.raises(ValueError, match="--ratio"):
        run_command(*arguments)


def test_unexpected_error_is_not_attributed_to_input(run_command, monkeypatch):
    monkeypatch.setattr("cmote.cli.resample.build_samplers", lambda *_: np.ones(2) + np.ones(3))
    exit_code, _, stderr = run_command("resample", YEAST_PATH, "-o", "out.csv")
    assert exit_code == 1
    assert "may be a bug in cmote. Set CMOTE_TRACEBACK=1" in stderr


@pytest.mark.parametrize(("output_name", "expected_exit_code"), [("out\x9b.csv", 0), ("out\x9b.unknown", 1)])
def test_summary_and_error_escape_control_characters(run_command, output_name, expected_exit_code):
    exit_code, stdout, stderr = run_command("resample", YEAST_PATH, "-m", "random", "-o", output_name)
    assert exit_code == expected_exit_code
    assert r"out\x9b" in stdout + stderr
    assert "\x9b" not in stdout + stderr
