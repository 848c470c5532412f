import os
import subprocess
import sys

import pytest

from cmote._io.atomic_write import write_atomically


def test_killed_process_preserves_existing_output(write_file):
    script = (
        "import os, sys; from cmote._io.atomic_write import write_atomically\n"
        "with write_atomically(sys.argv[1], True) as temporary_path: temporary_path.write_text('new'); os._exit(9)"
    )
    existing_path = write_file("old")
    assert subprocess.run([sys.executable, "-c", script, existing_path]).returncode == 9
    assert existing_path.read_text() == "old"


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_new_file_has_default_permissions_and_replaced_file_keeps_its_own(write_file, tmp_path):
    default_path = write_file("", "default")
    private_path = write_file("old", "private")
    private_path.chmod(0o600)
    for path in tmp_path / "new", private_path:
        with write_atomically(path, force=True) as temporary_path:
            temporary_path.write_text("new")
    assert (tmp_path / "new").stat().st_mode == default_path.stat().st_mode
    assert private_path.read_text() == "new"
    assert private_path.stat().st_mode & 0o777 == 0o600
