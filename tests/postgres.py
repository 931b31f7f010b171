"""A real PostgreSQL of the tests' own."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.processes import eventually


def postgres_folder():
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def postgres(host="127.0.0.1", port=None):
    """Gives its URL, with the password."""
    tools, port, password = postgres_folder(), port or free_port(), secrets.token_hex(16)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        user = {"user": "nobody", "cwd": folder} if os.getuid() == 0 else {}  # it refuses to run as root
        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, "nobody")
        options = [
            "-U",
            "tithe",
            "-E",
            "UTF8",
            "--no-sync",
            "--auth=scram-sha-256",
            f"--pwfile={folder}/password",
        ]
        subprocess.run(
            [tools / "initdb", f"{folder}/data", *options], check=True, capture_output=True, **user
        )
        with Path(folder, "data/pg_hba.conf").open("a") as rules:
            rules.write("host all all samenet scram-sha-256\n")
        command = [
            tools / "postgres",
            "-D",
            f"{folder}/data",
            "-h",
            host,
            "-p",
            str(port),
            "-k",
            folder,
            "-F",
        ]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, **user) as server:
            try:
                address, variables = (
                    ["-h", host, "-p", str(port), "-U", "tithe"],
                    os.environ | {"PGPASSWORD": password},
                )
                eventually(
                    lambda: (
                        not subprocess.run(
                            [tools / "createdb", *address, "tithe"], env=variables, capture_output=True
                        ).returncode
                    ),
                    60,
                )
                yield f"postgresql://tithe:{password}@{host}:{port}/tithe"
            finally:
                server.send_signal(signal.SIGINT)
