"""Where the ranks of a job find each other, and the network interface that they talk over."""

import ipaddress
import os
import socket
import tempfile
from urllib.parse import urlsplit

from torch.distributed import FileStore, Store, TCPStore  # type: ignore[attr-defined]

INTERFACE_VARIABLES = ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME")


class Rendezvous:
    """A store that lasts as long as this object: a private file on loopback, and otherwise a server."""

    def __init__(self, host: str) -> None:
        if ipaddress.ip_address(host).is_loopback:
            self._folder = tempfile.TemporaryDirectory(prefix="tithe-ranks-")
            self.address = f"{self._folder.name}/store"
            return
        family, name = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
        listener = socket.create_server((host, 0), family=family)  # torch's own listens on every interface
        port = listener.getsockname()[1]
        self._server = TCPStore(
            host, port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach()
        )
        self.address = f"tcp://{name}:{port}"


def connect(address: str, host: str) -> Store:
    """Open a rendezvous' store, and have this process's collectives use the interface that has `host`."""
    if not address.startswith("tcp://"):
        loopback = next(name for _, name in socket.if_nameindex() if name in ("lo", "lo0"))
        os.environ.update(dict.fromkeys(INTERFACE_VARIABLES, loopback))
        return FileStore(address)
    import psutil  # a single machine needs only torch

    for name, addresses in psutil.net_if_addrs().items():
        if any(each.address == host for each in addresses):  # gloo would go by the host's name
            os.environ.setdefault("GLOO_SOCKET_IFNAME", name)
    url = urlsplit(address)
    assert url.hostname
    assert url.port
    return TCPStore(url.hostname, url.port)
