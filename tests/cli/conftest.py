import signal
import sys

import pytest

from cmote.cli import main


@pytest.fixture
def run_command(monkeypatch, capsys, tmp_path):
    """Return a function that runs the command in an empty directory, and returns (exit code, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["cmote", *map(str, arguments)])
        with pytest.raises(SystemExit) as system_exit:
            main()
        return system_exit.value.code or 0, *capsys.readouterr()

    return run_command
