"""Build hook that runs `cmote warmup`, and puts the compiled kernels into the wheel or the editable checkout."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PRECOMPILED_PATH = "cmote/_precompiled"
TIMEOUT_SECONDS = 600
# The dependencies that the warm-up does not import. Installing them for the build would only cost time.
UNUSED_DEPENDENCIES = {"chardet", "jinja2", "matplotlib", "polars", "pyarrow", "python-calamine", "xlsxwriter"}


class WarmupHook(BuildHookInterface):
    def dependencies(self):
        requirements = self.metadata.core.dependencies_complex.items()
        return [text for text, requirement in requirements if requirement.name not in UNUSED_DEPENDENCIES]

    def initialize(self, version, build_data):
        source_directory = Path(self.root, "src")
        output_directory = source_directory / PRECOMPILED_PATH
        shutil.rmtree(output_directory, ignore_errors=True)
        try:
            with tempfile.TemporaryDirectory() as cache_directory:
                environment = os.environ | {"NUMBA_CACHE_DIR": cache_directory}
                command = [sys.executable, "-m", "cmote", "warmup"]
                subprocess.run(command, cwd=source_directory, env=environment, timeout=TIMEOUT_SECONDS, check=True)
                shutil.copytree(cache_directory, output_directory)
        except (OSError, subprocess.SubprocessError) as error:
            self.app.display_warning(f"cmote: kernels will be compiled on first use, because warm-up failed: {error}")
        build_data["artifacts"].append(f"src/{PRECOMPILED_PATH}")
