"""Every overlay, against a real kube-apiserver. No pod runs."""

import json
import os
import secrets
import subprocess
from contextlib import ExitStack

import pytest

from tests.cluster.manifests import OVERLAYS, built, pod_templates, prepared, variables
from tests.postgres import free_port
from tests.processes import eventually


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    folder, token = tmp_path_factory.mktemp("kubernetes"), secrets.token_hex(16)
    etcd, peers, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", folder / "key"], check=True)
    servers = [
        [
            "etcd",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peers}",
        ],
        [
            *(
                "kube-apiserver",
                f"--etcd-servers={etcd}",
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
            ),
            *(
                f"--secure-port={port}",
                "--cert-dir=.",
                "--token-auth-file=tokens",
                "--endpoint-reconciler-type=none",
            ),
            *(
                "--service-account-key-file=key",
                "--service-account-signing-key-file=key",
                "--service-account-issuer=test",
            ),
        ],
    ]

    def call(*arguments, given=None):
        access = [f"--server=https://127.0.0.1:{port}", f"--token={token}", "--insecure-skip-tls-verify"]
        command = ["kubectl", "--kubeconfig=/dev/null", f"--cache-dir={folder}/cache", *access, *arguments]
        return subprocess.run(command, input=given and json.dumps(given), capture_output=True, text=True)

    with ExitStack() as stack:
        for command in servers:
            server = stack.enter_context(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))
            stack.callback(server.kill)
        eventually(lambda: call("get", "--raw=/readyz").stdout == "ok")
        assert call("apply", "--server-side", "-f", os.environ["RAYCLUSTER_CRD"]).returncode == 0
        eventually(
            lambda: call("wait", "--for=condition=established", "crd/rayclusters.ray.io").returncode == 0
        )
        yield call


@pytest.mark.parametrize("name", OVERLAYS)
def test_an_overlay_and_its_pods_are_admitted_at_the_restricted_level(kubectl, tmp_path, name):
    overlay = prepared(tmp_path) / name
    applied = kubectl("apply", "--server-side", "--validate=strict", "--warnings-as-errors", "-k", overlay)
    assert applied.returncode == 0, applied.stderr
    kubectl("create", "serviceaccount", "default", "-n", "tithe")
    objects = built(overlay)

    def admit(spec):
        pod = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": "probe", "namespace": "tithe"},
            "spec": spec,
        }
        return kubectl("create", "--dry-run=server", "-f", "-", given=pod)

    for part, template in pod_templates(objects).items():
        spec, (container,) = template["spec"], template["spec"]["containers"]
        assert variables(container, objects)
        spec.setdefault("volumes", [{"name": "data", "emptyDir": {}}])  # a StatefulSet's claim
        if part == "head":  # the operator adds this one
            security = objects["RayCluster", "tithe-ray"]["spec"]["autoscalerOptions"]["securityContext"]
            spec["containers"].append(
                {"name": "autoscaler", "image": container["image"], "securityContext": security}
            )
        assert container["image"] != "tithe"
        assert (answer := admit(spec)).returncode == 0, answer.stderr
        assert "violates PodSecurity" in admit(spec | {"securityContext": {}}).stderr
