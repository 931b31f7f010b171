"""A local Ray's dashboard address. The dashboard takes seconds of CPU to start, so its first visitor does."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress

LOOPBACK = "127.0.0.1"
USUAL_PORTS = range(8265, 8316)  # those that Ray tries


class DashboardRelay:
    """Listens on loopback, and passes each connection on to the dashboard."""

    def __init__(self, start: Callable[[], int | None]) -> None:
        """`start` starts the dashboard and returns its port, or None if it failed."""
        self._start, self._listener = start, _listen()
        self.url = f"http://{LOOPBACK}:{self._listener.getsockname()[1]}"

    def serve(self) -> None:
        """Take connections for ever. Ray's daemons die with the thread that started them."""
        port = None
        while True:
            with suppress(ConnectionError):
                visitor, _ = self._listener.accept()
                if port := port or self._start():
                    threading.Thread(target=_relay, args=(visitor, port), daemon=True).start()
                else:
                    visitor.close()


def _listen() -> socket.socket:
    for port in USUAL_PORTS:
        with suppress(OSError):
            return socket.create_server((LOOPBACK, port))
    return socket.create_server((LOOPBACK, 0))


def _relay(visitor: socket.socket, port: int) -> None:
    with visitor, suppress(OSError), socket.create_connection((LOOPBACK, port)) as dashboard:
        answering = threading.Thread(target=_copy, args=(dashboard, visitor), daemon=True)
        answering.start()
        _copy(visitor, dashboard)
        answering.join()


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while received := source.recv(2**16):
            target.sendall(received)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)
