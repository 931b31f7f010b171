"""A running controller: the store, the launcher and the HTTP server, started and stopped together."""

import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import uvicorn
from filelock import FileLock, Timeout

from tithe.errors import TitheError
from tithe.service.api import create_app
from tithe.service.cluster import Cluster, users_ray_token
from tithe.service.launcher import SERVICE, Launcher
from tithe.service.local_ray import local_ray
from tithe.service.schema import connect, migrate
from tithe.service.store import Store
from tithe.settings import Home

STOP_WAIT_SECONDS = 5


@dataclass(frozen=True)
class Controller:
    url: str
    ray_url: str


@contextmanager
def running_controller(
    home: Home,
    token: str,
    owner: str = SERVICE,
    host: str = "127.0.0.1",
    port: int = 0,
    ray_address: str | None = None,
) -> Iterator[Controller]:
    """Several controllers can share a home, each launching only the studies that it owns."""
    with ExitStack() as stack:
        if owner != SERVICE:
            stack.callback(home.lock(owner).unlink, missing_ok=True)
        try:
            stack.enter_context(FileLock(home.lock(owner), timeout=0))
        except Timeout:
            raise TitheError(f"another `tithe serve` is already using {home.root}") from None
        listener = stack.enter_context(_listen(host, port))
        engine = connect(home)
        stack.callback(engine.dispose)
        migrate(engine)
        store = Store(engine)

        cluster = (
            Cluster(ray_address, users_ray_token()) if ray_address else stack.enter_context(local_ray(home))
        )
        cluster.nodes()  # a wrong address or token is refused now, not at the first study
        launcher = Launcher(store, cluster, home, owner)
        _start(stack, threading.Thread(target=launcher.run, daemon=True))
        stack.callback(launcher.stop)

        app = create_app(store, home, token, owner, launcher.wake)
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2))
        _start(stack, threading.Thread(target=server.run, args=([listener],), daemon=True))
        stack.callback(setattr, server, "should_exit", True)

        address, port = listener.getsockname()[:2]
        address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
        yield Controller(f"http://{f'[{address}]' if ':' in address else address}:{port}", cluster.url)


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
