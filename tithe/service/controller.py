"""A running controller: the store, the launcher and the HTTP server, started and stopped together."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import uvicorn
from filelock import FileLock, Timeout

from tithe.errors import TitheError
from tithe.executors.cluster import Cluster, shown_address, users_ray_token
from tithe.executors.local_ray import local_ray
from tithe.service.api import create_app
from tithe.service.launcher import SERVICE, Launcher, check_shared, fail_abandoned
from tithe.settings import Settings
from tithe.store.schema import connect, migrate
from tithe.store.studies import Store

STOP_WAIT_SECONDS = 5


@dataclass(frozen=True)
class Controller:
    """Where a running controller and its Ray listen, and its store."""

    url: str
    ray_url: str | None
    store: Store


@contextmanager
def running_controller(
    settings: Settings,
    token: str,
    owner: str = SERVICE,
    host: str = "127.0.0.1",
    port: int = 0,
    ray_address: str | None = None,
    launching: bool = True,
) -> Iterator[Controller]:
    """Run a controller. Several can share a home, each launching only the studies that it owns."""
    home = settings.paths
    home.create()
    with ExitStack() as stack:
        if owner != SERVICE:
            stack.callback(home.lock(owner).unlink, missing_ok=True)
        try:
            stack.enter_context(FileLock(home.lock(owner), timeout=0))
        except Timeout:
            raise TitheError(f"another `tithe serve` is already using {home.root}") from None
        listener = stack.enter_context(_listen(host, port))
        engine = connect(settings)
        stack.callback(engine.dispose)
        migrate(engine)
        store = Store(engine)
        for study in store.open_studies():
            fail_abandoned(store, settings, study)
        ray_url, wake = (
            _launch(stack, store, settings, owner, ray_address) if launching else (None, lambda: None)
        )
        app = create_app(store, settings.storage_root, token, owner, wake)
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2))
        _start(stack, threading.Thread(target=server.run, args=([listener],), daemon=True))
        stack.callback(setattr, server, "should_exit", True)

        address, port = listener.getsockname()[:2]
        address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
        yield Controller(f"http://{f'[{address}]' if ':' in address else address}:{port}", ray_url, store)


def _launch(
    stack: ExitStack, store: Store, settings: Settings, owner: str, ray_address: str | None
) -> tuple[str, Callable[[], None]]:
    """The Ray dashboard's URL, and a way to wake the launcher."""
    cluster = (
        Cluster(ray_address, users_ray_token())
        if ray_address
        else stack.enter_context(local_ray(settings.paths))
    )
    # A wrong address, token or set-up is refused now, not at the first study.
    check_shared(cluster.nodes(), settings)
    store.dashboard = lambda: shown_address(settings.dashboard_url or cluster.url)
    launcher = Launcher(store, cluster, settings, owner)
    _start(stack, threading.Thread(target=launcher.run, daemon=True))
    stack.callback(launcher.stop)
    return shown_address(cluster.url), launcher.wake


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
