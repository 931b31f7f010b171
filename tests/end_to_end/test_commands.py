"""The commands that a newcomer types first, and what they leave behind."""

import ipaddress
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil
import pytest

from tests.postgres import free_port
from tests.processes import TITHE, command_line, environment, eventually, living, serving, tithe
from tests.specs import ROOT, TESTS
from tithe.executors.local_ray import private_environment
from tithe.executors.ray_host import kill_descendants

SMALL = "data: digits\nmodel: cnn\nsearch: {trials: 3, min_epochs: 2, max_epochs: 6}\nfinal: {top: 1}\n"


def test_check_shows_the_budget_and_starts_nothing(tmp_path, home):
    (tmp_path / "study.yaml").write_text(SMALL)
    home.root.rename(tmp_path / "moved")
    assert "3 @ 2 -> 1 @ 6" in tithe(home, "check", tmp_path / "study.yaml").stdout
    assert json.loads(tithe(home, "check", tmp_path / "study.yaml", "--json").stdout)["epochs"] == 10
    (tmp_path / "study.yaml").write_text("data: digits\nsearch: {algorithm: darts-pt, channels: 6}")
    assert re.search(r"channels +6 +6\s+cells +1 +5", tithe(home, "check", tmp_path / "study.yaml").stdout)
    assert not home.root.exists()


@pytest.mark.parametrize("command", ["check", "run", "submit"])
def test_a_bad_spec_gives_status_2_and_its_mistakes(tmp_path, home, command):
    (tmp_path / "study.yaml").write_text("data: digits\nmodel: cnm\nseed: -1")
    finished = tithe(home, command, tmp_path / "study.yaml", "--json")
    assert finished.returncode == 2
    assert [problem["path"] for problem in json.loads(finished.stdout)["problems"]] == ["seed", "model"]
    assert "did you mean cnn?" in finished.stderr


def test_the_controller_does_not_import_torch():
    script = "import sys, tithe.cli.app, tithe.cli.local; print({'torch', 'ray'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def visit_job(link, home):
    """Ask what the dashboard's page of a running job does."""
    url, _, name = link.partition("/#/jobs/")
    token = {"Authorization": f"Bearer {(home.root / 'ray/token').read_text()}"}
    with httpx.Client(base_url=url, headers=token, timeout=120, trust_env=False) as dashboard:
        eventually(lambda: dashboard.get(f"/api/jobs/{name}").json()["driver_info"])
        job = dashboard.get(f"/api/jobs/{name}").json()
        assert (job["status"], job["metadata"]) == ("RUNNING", {"study": "gated"})
        log = {"node_id": job["driver_node_id"], "filename": f"job-driver-{name}.log"}
        eventually(lambda: "gated, launch 1" in dashboard.get("/api/v0/logs/file", params=log).text, 60)
        eventually(lambda: "worker of gated" in dashboard.get("/logical/actors").text, 60)
    assert httpx.get(f"{url}/api/jobs/{name}", trust_env=False).status_code == 401


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_local_run_and_its_dashboard_keep_to_loopback_and_leave_nothing_running(tmp_path, home):
    """strace ends only when every process that it follows has."""
    space = {"gate": str(tmp_path / "gate"), "lr": {"choices": [0.02, 0.05]}}
    spec = {"data": "digits", "model": "user_models:troubled", "code": str(TESTS), "search": {"space": space}}
    (tmp_path / "study.json").write_text(json.dumps(spec | {"name": "gated"}))
    tracing = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-e",
        "trace=bind,connect,sendto",
        "-o",
        tmp_path / "trace",
    ]
    command = [*tracing, *TITHE, "run", tmp_path / "study.json", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment(home), **pipes) as run:
        try:
            link = next(line.split()[-1] for line in run.stderr if line.startswith("Ray dashboard"))
            visit_job(link, home)
        finally:
            (tmp_path / "gate").touch()
            output, errors = run.communicate(timeout=300)
    assert run.returncode == 0, output + errors
    assert json.loads(output)["final"]["test_accuracy"] > 0.9
    used = re.findall(
        r'port=htons\((\d+)\).*?(?:inet_addr\(|AF_INET6, )"([^"]+)"', (tmp_path / "trace").read_text()
    )
    assert len(used) > 10
    addresses = {(port, ipaddress.ip_address(address.removeprefix("::ffff:"))) for port, address in used}
    assert {(port, address) for port, address in addresses if not address.is_loopback} == set()


@pytest.mark.parametrize(
    ("stop", "status", "state"),
    [(signal.SIGINT, 130, "cancelled"), (signal.SIGKILL, -signal.SIGKILL, "failed")],
)
def test_a_stopped_run_leaves_nothing_running(service, tmp_path, stop, status, state):
    """It runs beside a `tithe serve` with the same home and a Ray of its own."""
    space = {"trouble": "hang", "mark": str(tmp_path / "begun")}
    spec = {"data": "digits", "model": "user_models:troubled", "code": str(TESTS), "search": {"space": space}}
    (tmp_path / "study.json").write_text(json.dumps(spec))
    command = [*TITHE, "run", tmp_path / "study.json"]
    with subprocess.Popen(command, env=environment(service.home), start_new_session=True) as run:
        try:
            eventually((tmp_path / "begun").exists)
            study_id = next(service.client.studies()).id
            started = psutil.Process(run.pid).children(recursive=True)
            listening = [each.laddr.ip for process in living(started) for each in listeners(process)]
            assert service.client.study(study_id).state == "running"
            assert any(f"trial 0 of {study_id}" in command_line(each) for each in started)
        finally:
            os.killpg(run.pid, stop)  # the whole group, as a terminal does
    assert run.returncode == status
    assert {address.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}
    eventually(lambda: not living(started), seconds=30 if stop == signal.SIGKILL else 0)
    study, trials = service.ended(study_id)
    assert (study.state, trials[0].attempt) == (state, 1)  # its first driver found the right Ray


def listeners(process):
    try:
        return [each for each in process.net_connections() if each.status == psutil.CONN_LISTEN]
    except psutil.NoSuchProcess:
        return []


def readme_curl(service):
    """Run the README's own commands, changing only the port."""
    (script,) = (
        block
        for block in re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
        if "curl" in block
    )
    script = script.replace("http://127.0.0.1:8484", service.url).replace("~/.tithe", str(service.home.root))
    variables = environment(service.home, no_proxy="127.0.0.1")
    answer = subprocess.run(["sh", "-ec", script], cwd=ROOT, env=variables, capture_output=True, check=True)
    return service.ended(json.loads(answer.stdout)["id"])[0]


def test_the_readmes_curl_works_on_the_built_in_ray(service):
    assert readme_curl(service).final.test_accuracy > 0.95


@contextmanager
def started_by_hand(home):
    port = free_port()
    variables = private_environment(home)
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:  # short, for the sake of Ray's sockets
        options = [
            "--port=0",
            f"--dashboard-port={port}",
            "--dashboard-agent-listen-port=0",
            f"--temp-dir={scratch}",
        ]
        command = [Path(sys.executable).with_name("ray"), "start", "--head", "--block", *options]
        with subprocess.Popen(
            command, env=variables | {"PYTHONUNBUFFERED": "1"}, stdout=subprocess.PIPE, text=True
        ) as ray:
            try:
                assert any("Ray runtime started" in line for line in ray.stdout)
                yield f"http://127.0.0.1:{port}", variables["RAY_AUTH_TOKEN_PATH"]
            finally:
                kill_descendants(psutil.Process(ray.pid))
                ray.kill()


@pytest.mark.slow
def test_a_study_runs_on_a_ray_from_ray_start(home, tmp_path_factory):
    with started_by_hand(home) as (dashboard, token_path):
        refused = tithe(home, "serve", "--port", "0", "--ray-address", dashboard)
        assert (refused.returncode, "refused the token" in refused.stderr) == (2, True)
        with serving(
            tmp_path_factory.mktemp("own"), "--ray-address", dashboard, RAY_AUTH_TOKEN_PATH=token_path
        ) as service:
            search = {"trials": 2, "max_epochs": 2}
            spec = {"data": "digits", "model": "mlp", "search": search, "final": {"top": 0}}
            assert service.run(spec | {"resources": {"parallel": 1}})[0].fulfilled
            assert not service.process.children()
