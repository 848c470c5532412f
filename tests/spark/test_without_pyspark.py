import subprocess
import sys


def test_missing_pyspark_raises_import_error_with_install_command():
    script = "import sys; sys.modules['pyspark'] = None; import cmote.spark; cmote.spark.resample(None, 'y', None)"
    last_line = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr.splitlines()[-1]
    assert last_line == "ImportError: cmote.spark requires PySpark: pip install 'cmote[spark]'"
