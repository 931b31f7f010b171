import json
import subprocess
import sys

from tests.processes import environment
from tests.specs import ROOT


def test_the_wheel_runs_a_study_outside_the_checkout_and_needs_no_server_to_resume_and_export(tmp_path, home):
    """Its dependencies are this environment's."""
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, ROOT], check=True)
    subprocess.run(
        [*pip, "install", "--no-deps", "--no-index", "-t", tmp_path / "site", *tmp_path.glob("*.whl")],
        check=True,
    )
    (tmp_path / "work").mkdir()
    for name in ("selectors", "types", "statistics", "safetensors"):  # no library may take these for the real
        (tmp_path / f"work/{name}.py").write_text("raise SystemExit('the wrong module')")
    (tmp_path / "work/net.py").write_text(
        "import tithe, torch\n"
        "def build(config, data):\n"
        "    print('using', tithe.__file__, flush=True)\n"
        "    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 10))\n"
    )
    search = "{trials: 1, max_epochs: 3, space: {lr: {low: 0.01, high: 0.1}}}"
    (tmp_path / "work/study.yaml").write_text(f"data: digits\nmodel: net:build\nsearch: {search}\n")

    def tithe(*arguments):
        variables = environment(home, PYTHONPATH=str(tmp_path / "site"))
        command = [tmp_path / "site/bin/tithe", *arguments, "--json"]
        return json.loads(subprocess.check_output(command, cwd=tmp_path / "work", env=variables))

    study = tithe("run", "study.yaml")
    assert study["final"]["test_accuracy"] > 0.8
    entries = tithe("logs", study["id"], "--trial", "0")["items"]
    assert any(f"using {tmp_path}/site/tithe" in entry["message"] for entry in entries)
    assert tithe("resume", study["id"], "--trials", "1", "--inline")["progress"]["configurations"] == 2
    assert {"out/model.pt2", "out/report.html"} <= set(tithe("export", study["id"], "out")["files"])
