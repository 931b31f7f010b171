"""Installs Tithe from a wheel and from a git URL, beside NumPy 2 and with no compiler, and runs studies.

Its argument is an environment, which is made from this Python unless it exists, and keeps what is installed.
The git URL gives the last commit.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROGRAMS = ("bash", "env", "git", "sh")  # all that is on the path, beside the environment
DEFAULT_STUDY = """
import tithe
study = tithe.run({"data": "digits", "model": "mlp"})
assert len(tithe.load(study.export("winner")).classes) == 10
print(study.final.test_accuracy)
"""


def check_installs(environment, work):
    if not environment.exists():
        venv.create(environment, with_pip=True)
    (work / "bin").mkdir()
    for name in PROGRAMS:
        (work / "bin" / name).symlink_to(shutil.which(name))
    path = os.pathsep.join([str(environment / "bin"), str(work / "bin")])
    assert not any(shutil.which(name, path=path) for name in ("cc", "gcc", "clang"))
    unwanted = ("TITHE_", "RAY_", "PYTHON", "CC", "CXX")
    variables = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
    variables |= {"PATH": path, "TITHE_HOME": str(work / "home")}

    def run(*command, status=0):
        done = subprocess.run(command, cwd=work, env=variables, stdout=subprocess.PIPE, text=True)
        assert done.returncode == status, f"{command} ended with {done.returncode}: {done.stdout}"
        return done.stdout.strip()

    def version(name):
        return run("python", "-c", f"import importlib.metadata as m; print(m.version({name!r}))")

    pip = ("python", "-m", "pip", "--quiet")
    run(*pip, "install", "--no-compile", "numpy>=2")
    numpy = version("numpy")
    run(*pip, "wheel", "--no-deps", ROOT)
    for name in ("digits.yaml", "mnist-bohb.yaml"):
        shutil.copy(ROOT / "examples" / name, work)
    for source in (*work.glob("tithe-*.whl"), f"git+{ROOT.as_uri()}"):
        run(*pip, "uninstall", "--yes", "tithe")
        run(*pip, "install", "--no-compile", source)
        assert version("numpy") == numpy, "the install replaced NumPy"
        accuracy = json.loads(run("tithe", "run", "digits.yaml", "--json"))["final"]["test_accuracy"]
        assert accuracy > 0.9
        print(f"{source}: the demo's test accuracy is {accuracy:.3f}", flush=True)
    accuracy = float(run("python", "-c", DEFAULT_STUDY))
    assert accuracy > 0.9
    assert "pip install 'tithe[bohb]'" in run("tithe", "check", "mnist-bohb.yaml", "--json", status=2)
    versions = [f"{name} {version(name)}" for name in ("numpy", "pyarrow", "pandas", "torch")]
    print(f"The default study's is {accuracy:.3f}, on {run('python', '--version')}, {', '.join(versions)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        check_installs(Path(sys.argv[1] if sys.argv[1:] else f"{folder}/environment").resolve(), Path(folder))
