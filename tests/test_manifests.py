"""What the image, Compose and Kubernetes files name must exist in the product."""

import re
from importlib.metadata import version

import typer.main
from ray.scripts.scripts import start
from ruamel.yaml import YAML

from tests.specs import ROOT
from tithe.cli.app import app
from tithe.service.api import create_app
from tithe.settings import DEFAULT_PORT, Settings

DEPLOYMENT_FILES = [*ROOT.glob("k8s/**/*.yaml"), ROOT / "docker/Dockerfile", ROOT / "docker/compose.yaml"]


def documents(name):
    return list(YAML(typ="safe").load_all(ROOT / name))


def serve_options(command):
    assert command[0] == "tithe"
    return typer.main.get_command(app).commands[command[1]].make_context("serve", command[2:]).params


def test_the_controllers_command_port_and_probes_exist():
    deployment, service = documents("k8s/base/controller.yaml")
    (container,), (ray,) = (
        deployment["spec"]["template"]["spec"]["containers"],
        documents("k8s/base/ray.yaml"),
    )
    options = serve_options(container["command"])
    assert options["ray_address"] == f"http://{ray['metadata']['name']}-head-svc:8265"
    assert container["ports"] == [
        {"name": service["spec"]["ports"][0]["targetPort"], "containerPort": options["port"]}
    ]
    assert (
        container["startupProbe"]["periodSeconds"] * container["startupProbe"]["failureThreshold"]
        > options["wait"]
    )
    routes = {getattr(route, "path", None) for route in create_app(None, "", "", "", None).routes}
    assert {
        container[f"{kind}Probe"]["httpGet"]["path"] for kind in ("startup", "readiness", "liveness")
    } <= routes
    assert {"ports": [{"port": options["port"]}]} in documents("k8s/base/network-policies.yaml")[1]["spec"][
        "ingress"
    ]


def test_the_image_and_compose_file_start_the_controller():
    (command,) = re.findall(r"^CMD (.*)", (ROOT / "docker/Dockerfile").read_text(), re.M)
    assert serve_options(YAML(typ="safe").load(command))["port"] == DEFAULT_PORT
    assert documents("docker/compose.yaml")[0]["services"]["tithe"]["ports"] == [
        f"127.0.0.1:{DEFAULT_PORT}:{DEFAULT_PORT}"
    ]


def test_rays_version_and_options_are_those_installed():
    spec = documents("k8s/base/ray.yaml")[0]["spec"]
    assert spec["rayVersion"] == version("ray")
    assert spec["headGroupSpec"]["rayStartParams"]["num-cpus"] == "0"
    known = {name for option in start.params for name in option.opts}
    for group in (spec["headGroupSpec"], *spec["workerGroupSpecs"]):
        assert {f"--{name}" for name in group["rayStartParams"]} <= known


def test_every_tithe_variable_is_a_setting_that_takes_its_value(monkeypatch):
    text = "\n".join(path.read_text() for path in DEPLOYMENT_FILES)
    named = set(re.findall(r"(?<!\{)TITHE_(\w+)", text))
    assert {"STORAGE", "DATABASE_URL", "TOKEN"} <= named
    assert named <= {name.upper() for name in Settings.model_fields}
    given = re.findall(r"""(?<!\{)TITHE_(\w+)(?:=|: |, value: |\n +value: )"?([^\s$\]"}]+)""", text)
    assert len(given) >= 4
    for name, value in given:
        monkeypatch.setenv(f"TITHE_{name}", value)
        assert name.lower() in Settings().model_fields_set
