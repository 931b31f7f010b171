"""An upgrade of a cluster must take effect, and only Tithe's own limits may end a wait."""

import re
import tomllib

from tests.specs import ROOT
from tests.test_manifests import DEPLOYMENT_FILES, documents
from tithe.executors.cluster import INSTALL_SECONDS
from tithe.executors.local_ray import private_environment


def test_every_image_is_tagged_with_this_version_and_a_new_one_replaces_rays_pods():
    text = "\n".join(path.read_text() for path in [*DEPLOYMENT_FILES, ROOT / "docs/kubernetes.md"])
    tags = re.findall(r"(?:newTag: |image: tithe:|-t tithe:|REGISTRY/tithe:)([^\s}]+)", text)
    assert len(tags) >= 6
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert {tag.partition("-")[0] for tag in tags} == {version}
    assert documents("k8s/base/ray.yaml")[0]["spec"]["upgradeStrategy"] == {"type": "Recreate"}


def test_ray_waits_longer_for_a_job_to_start_than_tithe_does_for_its_packages(home):
    (settings,) = documents("k8s/base/kustomization.yaml")[0]["configMapGenerator"]
    for variables in (dict(each.split("=") for each in settings["literals"]), private_environment(home)):
        assert int(variables["RAY_JOB_START_TIMEOUT_SECONDS"]) > INSTALL_SECONDS
