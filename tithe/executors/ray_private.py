"""All that Tithe uses of Ray's private API. The version's upper bound in pyproject.toml guards it."""

import argparse
import json
import os
import resource
import runpy
import shlex
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ray import _raylet
from ray._private import node, parameter, ray_constants, services, utils
from ray._private.resource_isolation_config import ResourceIsolationConfig
from ray._private.runtime_env.context import RuntimeEnvContext
from ray._raylet import setproctitle  # type: ignore[attr-defined]
from ray.core.generated.common_pb2 import Language  # type: ignore[attr-defined]

__all__ = ["LocalNode", "run_worker", "setproctitle", "start_iteration"]

OPEN_FILES = 65536  # the limit that ray.init and `ray start` ask for
AGENT_PORTS = ("METRICS_AGENT_PORT_NAME", "METRICS_EXPORT_PORT_NAME", "DASHBOARD_AGENT_LISTEN_PORT_NAME")


class LocalNode(node.Node):
    """A Ray that can run beside others on this machine. What only its dashboard needs starts on demand."""

    def __init__(self, scratch: Path, worker_script: Path | None) -> None:
        """Start it. `worker_script` takes the place of the script that Ray starts each worker with."""
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES)), hard))
        self._agent_gate = _hold_back_agent(scratch)
        options = parameter.RayParams(
            temp_dir=str(scratch),
            setup_worker_path=str(worker_script) if worker_script else None,
            dashboard_port=0,  # type: ignore[arg-type]
            dashboard_agent_listen_port=0,  # with the usual, fixed port, a second local Ray would run no job
            no_monitor=True,
            include_log_monitor=False,  # type: ignore[arg-type]
            resource_isolation_config=ResourceIsolationConfig(enable_resource_isolation=False),
        )
        # The dashboard of any other kind of cluster tells Ray's makers that its telemetry is off.
        super().__init__(options, head=True, shutdown_at_exit=False, ray_init_cluster=True)
        self.start_log_monitor()  # last, when its imports take no CPU from the others'
        # Without this file, a job's driver is pointed at whichever Ray on the machine is found first.
        utils.write_ray_address(self.gcs_address, str(scratch))

    def start_api_server(self, **_: Any) -> None:
        """Leave the dashboard for later, and tell the raylet not to wait for the agent's ports."""
        for port in AGENT_PORTS:
            _raylet.persist_port(self._session_dir, self._node_id, getattr(_raylet, port), -1)  # type: ignore[attr-defined]

    def start_dashboard(self) -> int | None:
        """Start the dashboard and its agent, and return its port. None if it failed."""
        os.write(self._agent_gate, b"\n")
        super().start_api_server(include_dashboard=True, raise_on_failure=False)
        if not self.webui_url:
            return None
        self.start_monitor()  # for the page on the cluster's resources
        return int(self.webui_url.rpartition(":")[2])

    def totals(self) -> tuple[float, float]:
        """Its CPUs and its GPUs."""
        resources = self.get_resource_and_label_spec()
        return resources.num_cpus, resources.num_gpus

    def job_variables(
        self, job: str, runtime_env: Mapping[str, Any], metadata: Mapping[str, str]
    ) -> dict[str, str]:
        """The variables that make a driver this job's, as a job supervisor sets them."""
        names = {"job_submission_id": job, "job_name": job}
        config = {"runtime_env": runtime_env, "metadata": {**names, **metadata}}
        return {"RAY_ADDRESS": self.gcs_address, "RAY_JOB_CONFIG_JSON_ENV_VAR": json.dumps(config)}

    def job_log(self, job: str) -> Path:
        """Where the dashboard looks for a job's output."""
        return Path(self.get_logs_dir_path(), f"job-driver-{job}.log")

    def record_job(self, job: str, fields: Mapping[str, Any]) -> None:
        """Have the dashboard list a job, with these fields of Ray's JobInfo."""
        key, info = f"_ray_internal_job_info_{job}", json.dumps({**fields, "driver_node_id": self.node_id})
        self.get_gcs_client().internal_kv_put(
            key.encode(), info.encode(), True, ray_constants.KV_NAMESPACE_JOB
        )


def _hold_back_agent(scratch: Path) -> int:
    """Make the raylet's dashboard agent wait for a line, and return the descriptor to write it to."""
    os.mkfifo(gate := scratch / "agent-gate")
    (script := scratch / "agent.sh").write_text(f'read -r line < {shlex.quote(str(gate))} && exec "$@"\n')
    usual = services._build_python_executable_command_memory_profileable

    def command(component: str, *arguments: Any, **options: Any) -> list[str]:
        waiting = ["sh", str(script)] if component == ray_constants.PROCESS_TYPE_DASHBOARD_AGENT else []
        return [*waiting, *usual(component, *arguments, **options)]

    services._build_python_executable_command_memory_profileable = command
    return os.open(gate, os.O_RDWR)


def run_worker(arguments: list[str], afresh: bool) -> None:
    """Do what Ray's setup_worker.py does with these arguments, but keep this process's modules.

    The worker starts `afresh` if asked, and if it has packages, which are in another Python environment.
    """
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--serialized-runtime-env-context", dest="context", default="{}")
    parser.add_argument("--language")
    options, sys.argv = parser.parse_known_args(arguments)
    context = RuntimeEnvContext.deserialize(options.context or "{}")
    if afresh or context.command_prefix or context.py_executable != sys.executable:
        context.exec_worker(sys.argv, Language.Value("PYTHON"))
    utils.update_envs(context.env_vars)
    runpy.run_path(sys.argv[0], run_name="__main__")


def start_iteration(scheduler_controller: Any, trial: Any, *arguments: Any) -> None:
    """Have Tune call a held trial's `train` with arguments. It has no public way to do either."""
    tune = scheduler_controller._tune_controller
    tune._schedule_trial_task(
        trial, "train", arguments, on_result=tune._on_training_result, on_error=tune._trial_task_failure
    )
