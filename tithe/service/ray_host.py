"""The process that holds a local Ray. It prints the dashboard's URL, and ends Ray when its stdin closes.

The pipe closes however the controller ends, SIGKILL included.
"""

import ctypes
import os
import shutil
import sys
import tempfile
import threading
import time
import traceback
from contextlib import suppress
from functools import partial
from typing import NoReturn

import psutil

EXIT_WAIT_SECONDS = 10
PR_SET_CHILD_SUBREAPER = 36


def kill_descendants(root: psutil.Process) -> None:
    """Until none is left, since one may start another in between. Nothing in Ray needs saving."""
    deadline = time.monotonic() + EXIT_WAIT_SECONDS
    while (found := list(filter(_alive, root.children(recursive=True)))) and time.monotonic() < deadline:
        for process in found:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        while any(map(_alive, found)) and time.monotonic() < deadline:
            time.sleep(0.01)


def _alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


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
    if sys.platform == "linux":  # the children of a killed process then come here, where they can be found
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    kill_descendants(psutil.Process())
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    main()
