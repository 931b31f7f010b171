"""What the Ray job that runs a study is made of."""

import shlex
from importlib.metadata import version
from typing import Any

from tithe.executors.cluster import DRIVER_VARIABLES, INSTALL_SECONDS, Cluster
from tithe.settings import Settings
from tithe.spec import StudySpec
from tithe.store.schema import database_url


def driver_command(
    spec: StudySpec, settings: Settings, cluster: Cluster, study_id: str, attempt: int, gpus: float
) -> str:
    """The job's shell command. Only the driver is told where the store is, and not its password."""
    # Ray puts the environment with the study's packages first on the PATH.
    python = [*(["python", "-P"] if spec.packages else cluster.python), "-m"]
    driver = [*python, "tithe.executors.ray_driver", study_id, str(attempt), str(gpus)]
    if settings.database_url:
        url = database_url(settings)._replace(password=None).render_as_string()
        driver = ["env", f"TITHE_DATABASE_URL={url}", *driver]
    keeper = [*python, "tithe.executors.job_log", study_id, str(attempt)]
    return shlex.join(["bash", "-o", "pipefail", "-c", f"{shlex.join(driver)} 2>&1 | {shlex.join(keeper)}"])


def runtime_environment(spec: StudySpec, settings: Settings, cluster: Cluster) -> dict[str, Any]:
    """The job's variables and packages. Whoever can see Ray's jobs can read them, so none is a secret."""
    variables = {"TITHE_STORAGE": settings.storage_root} | DRIVER_VARIABLES
    if cluster.private or not settings.database_url:
        variables["TITHE_HOME"] = str(settings.paths.root)
    environment: dict[str, Any] = {"env_vars": cluster.job_variables | variables}
    if spec.packages:
        held = [f"{name}=={version(name).partition('+')[0]}" for name in ("numpy", "torch")]
        environment["pip"] = {"packages": [*spec.packages, *held], "pip_check": False}
        environment["config"] = {"setup_timeout_seconds": INSTALL_SECONDS}
    return environment
