"""A running controller: the store, the launcher and the HTTP server, started and stopped together."""

import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

import uvicorn
from filelock import FileLock, Timeout

from tithe.errors import TitheError
from tithe.executors.cluster import Cluster, shown_address, users_ray_token
from tithe.executors.local_ray import LocalRay
from tithe.service.api import create_app
from tithe.service.launcher import SERVICE, Launcher, check_shared, fail_abandoned
from tithe.settings import Settings
from tithe.store.schema import connect, migrate
from tithe.store.studies import Store
from tithe.tracking.mirror import Mirror

STOP_WAIT_SECONDS = 5


@dataclass(frozen=True)
class Controller:
    """Where a running controller and its Ray listen, its store, and its mirror to MLflow."""

    url: str
    ray_url: str | None
    store: Store
    mirror: Mirror


@contextmanager
def running_controller(
    settings: Settings,
    token: str,
    name: str = SERVICE,
    host: str = "127.0.0.1",
    port: int = 0,
    ray_address: str | None = None,
    launching: bool = True,
    local_ray: LocalRay | None = None,
) -> Iterator[Controller]:
    """Run a controller. Several can share a home, each launching only the studies that it took.

    Without a `ray_address` it uses `local_ray`, which may be starting already, or else a new one.
    """
    home = settings.paths
    home.create()
    with ExitStack() as stack:
        if name != SERVICE:
            stack.callback(home.lock(name).unlink, missing_ok=True)
        try:
            stack.enter_context(FileLock(home.lock(name), timeout=0))
        except Timeout:
            raise TitheError(f"another `tithe serve` is already using {home.root}") from None
        listener = stack.enter_context(_listen(host, port))
        engine = connect(settings)
        stack.callback(engine.dispose)
        migrate(engine)
        store = Store(engine)
        for study in store.open_studies():
            fail_abandoned(store, settings, study)
        cluster = (
            Cluster(ray_address, users_ray_token())
            if ray_address
            else stack.enter_context(closing(local_ray or LocalRay(home)))
        )
        launcher = Launcher(store, cluster, settings, name)
        mirror = stack.enter_context(closing(Mirror(store, settings, name, shared=name == SERVICE)))
        threading.Thread(target=mirror.run, daemon=True).start()

        def wake() -> None:
            launcher.wake()
            mirror.wake()

        app = create_app(store, settings.storage_root, token, name, wake)
        ray_url = _launch(stack, store, settings, cluster, launcher) if launching else None
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2))
        _start(stack, threading.Thread(target=server.run, args=([listener],), daemon=True))
        stack.callback(setattr, server, "should_exit", True)

        address, port = listener.getsockname()[:2]
        address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
        url = f"http://{f'[{address}]' if ':' in address else address}:{port}"
        yield Controller(url, ray_url, store, mirror)


def _launch(stack: ExitStack, store: Store, settings: Settings, cluster: Cluster, launcher: Launcher) -> str:
    """Start the launcher once Ray is ready, and return the Ray dashboard's URL."""
    cluster.revive()
    # A wrong address, token or set-up is refused now, not at the first study.
    check_shared(cluster.nodes(), settings)
    store.dashboard = lambda: shown_address(settings.dashboard_url or cluster.url)
    _start(stack, threading.Thread(target=launcher.run, daemon=True))
    stack.callback(launcher.stop)
    return shown_address(cluster.url)


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise TitheError(f"cannot listen on {host} port {port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _start(stack: ExitStack, thread: threading.Thread) -> None:
    thread.start()
    stack.callback(thread.join, STOP_WAIT_SECONDS)
