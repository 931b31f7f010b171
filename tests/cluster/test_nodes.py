import subprocess
import sys

from tests.specs import ROOT


def test_a_study_spans_nodes_and_outlives_one(tmp_path):
    """In namespaces of its own, so it has no route out, and all that it starts ends with it."""
    isolated = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    subprocess.run(
        [*isolated, sys.executable, "-m", "tests.cluster.rehearsal", tmp_path], cwd=ROOT, check=True
    )
