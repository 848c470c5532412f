import subprocess
import sys

import cmote
import cmote.evaluation


def test_package_exports_compare_and_audit():
    assert cmote.evaluation.compare is cmote.compare
    assert cmote.evaluation.audit is cmote.audit


def test_importing_package_does_not_import_scikit_learn():
    script = "import sys, cmote.evaluation; assert 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
