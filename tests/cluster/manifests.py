"""The overlays as Kustomize builds them, from a copy with secrets of its own."""

import base64
import shutil
import subprocess

from ruamel.yaml import YAML

from tests.specs import ROOT

OVERLAYS = sorted(path.name for path in (ROOT / "k8s/overlays").iterdir())


def prepared(folder, store_secret="PGPASSWORD=unused\n"):
    copy = shutil.copytree(ROOT / "k8s", folder / "k8s", ignore=shutil.ignore_patterns("*.secret"))
    subprocess.run([copy / "make-secrets"], check=True)
    (copy / "overlays/gpu-external/store.secret").write_text(store_secret)
    return copy / "overlays"


def built(overlay):
    objects = YAML(typ="safe").load_all(subprocess.check_output(["kubectl", "kustomize", overlay]))
    return {(each["kind"], each["metadata"]["name"]): each for each in objects}


def variables(container, objects):
    """What the kubelet would give it."""

    def secret(name):
        return {
            key: base64.b64decode(value).decode() for key, value in objects["Secret", name]["data"].items()
        }

    found = {}
    for source in container.get("envFrom", []):
        named = source.get("configMapRef")
        found |= objects["ConfigMap", named["name"]]["data"] if named else secret(source["secretRef"]["name"])
    for variable in container.get("env", []):
        reference = variable.get("valueFrom", {}).get("secretKeyRef")
        found[variable["name"]] = (
            secret(reference["name"])[reference["key"]] if reference else variable["value"]
        )
    return found


def pod_templates(objects):
    ray = objects["RayCluster", "tithe-ray"]["spec"]
    templates = {"head": ray["headGroupSpec"]["template"], "worker": ray["workerGroupSpecs"][0]["template"]}
    return templates | {
        name: each["spec"]["template"]
        for (kind, name), each in objects.items()
        if kind in ("Deployment", "StatefulSet")
    }
