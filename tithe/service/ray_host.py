"""The process that holds a local Ray. It prints the dashboard's URL, and ends Ray when its stdin closes.

The pipe closes however the controller ends, SIGKILL included.
"""

import os
import shutil
import sys
import tempfile
import threading
import traceback
from contextlib import suppress
from functools import partial
from typing import NoReturn

import psutil

EXIT_WAIT_SECONDS = 10


def kill_descendants(root: psutil.Process) -> None:
    """Freeze them all first, so that none can start another in between. Nothing in Ray needs saving."""
    frozen: set[psutil.Process] = set()
    while found := set(root.children(recursive=True)) - frozen:
        for process in found:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
        frozen |= found
    for process in frozen:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(list(frozen), timeout=EXIT_WAIT_SECONDS)


def start_ray(scratch: str, report: int) -> None:
    try:
        import ray
        from ray._private import parameter

        # ray.init has no option for the job agent's fixed port, without which a second local Ray runs no job.
        parameter.RayParams = partial(parameter.RayParams, dashboard_agent_listen_port=0)  # type: ignore[misc,assignment]
        context = ray.init(address="local", include_dashboard=True, log_to_driver=False, _temp_dir=scratch)
        os.write(report, f"http://{context.dashboard_url}\n".encode())
    except Exception:
        traceback.print_exc()
        os.write(report, b"\n")
    threading.Event().wait()  # Ray's daemons die with the thread that started them


def main() -> NoReturn:
    report = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    # Not under TITHE_HOME or TMPDIR: Ray's socket paths must stay under about 100 characters.
    scratch = tempfile.mkdtemp(prefix="tithe-", dir="/tmp")
    threading.Thread(target=start_ray, args=(scratch, report), daemon=True).start()
    sys.stdin.read()
    kill_descendants(psutil.Process())
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    main()
