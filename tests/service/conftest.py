import socket
import threading

import httpx
import pytest
import uvicorn

from tithe.service.api import create_app
from tithe.store.studies import Store


@pytest.fixture
def http(either_engine, home):
    """The admin's client of a real HTTP server with no launcher behind it."""
    server = uvicorn.Server(
        uvicorn.Config(
            create_app(Store(either_engine), str(home.root), "secret", "test", lambda: None),
            log_level="error",
        )
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with httpx.Client(
            base_url=url, headers={"Authorization": "Bearer secret"}, trust_env=False
        ) as client:
            yield client
        server.should_exit = True
        thread.join()
