import subprocess
import sys

from tests.specs import ROOT


def test_a_command_that_reads_no_spec_imports_neither_its_models_nor_numpy():
    script = "import sys, tithe.cli.app; assert not {'numpy', 'tithe.spec.study'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
