"""What the Ray job that runs a study is made of."""

import shlex
import sys
from importlib.metadata import version
from typing import Any

from tithe.executors.cluster import Cluster
from tithe.settings import Settings
from tithe.spec import StudySpec
from tithe.store.schema import database_url

INSTALL_SECONDS = 1800


def driver_command(study_id: str, attempt: int, gpus: float, own_packages: bool) -> str:
    # Ray puts the environment with the study's packages first on the PATH.
    python = ["python" if own_packages else sys.executable, "-P", "-m"]
    driver = [*python, "tithe.executors.ray_driver", study_id, str(attempt), str(gpus)]
    keeper = [*python, "tithe.executors.job_log", study_id, str(attempt)]
    return shlex.join(["bash", "-o", "pipefail", "-c", f"{shlex.join(driver)} 2>&1 | {shlex.join(keeper)}"])


def runtime_environment(spec: StudySpec, settings: Settings, cluster: Cluster) -> dict[str, Any]:
    """Whoever can see Ray's jobs can read this, so it holds no secret."""
    variables = {"TITHE_STORAGE": settings.storage_root, "RAY_DEDUP_LOGS": "0"}
    if settings.database_url:
        variables["TITHE_DATABASE_URL"] = database_url(settings)._replace(password=None).render_as_string()
    if cluster.private or not settings.database_url:
        variables["TITHE_HOME"] = str(settings.paths.root)
    environment: dict[str, Any] = {"env_vars": cluster.job_variables | variables}
    if spec.packages:
        held = [f"{name}=={version(name).partition('+')[0]}" for name in ("numpy", "torch")]
        environment["pip"] = {"packages": [*spec.packages, *held], "pip_check": False}
        environment["config"] = {"setup_timeout_seconds": INSTALL_SECONDS}
    return environment
