import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.processes import eventually, living

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has fork servers")

SERVER = """
import os, sys
from pathlib import Path
from tithe.executors.fork_server import ForkServer

seen = []
server = ForkServer(Path(sys.argv[1]))
os.environ["SERVERS_OWN"] = "1"
print(flush=True)
server.serve(lambda arguments: exec(arguments[0], globals()))
"""
WITH_A_CHILD = """
import subprocess, time
print(os.getpid(), subprocess.Popen(["sleep", "600"]).pid, flush=True)
time.sleep(600)
"""


@pytest.fixture
def server():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # short, for the socket's sake
        script = Path(folder, "python")
        with subprocess.Popen([sys.executable, "-c", SERVER, script], stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            process.command = [sys.executable, script]
            yield process
            process.kill()


def test_each_fork_has_its_clients_surroundings_and_nothing_of_earlier_forks(server, tmp_path):
    code = (
        "seen.append(input());"
        "print(seen, os.getcwd(), os.getenv('WORD'), os.getenv('SERVERS_OWN'), os.nice(0));"
        "sys.exit(3)"
    )
    for word in ("first", "second"):
        options = {"cwd": tmp_path, "env": {"WORD": word}, "capture_output": True, "text": True}
        ended = subprocess.run(["nice", "-n", "19", *server.command, code], input=word, **options)
        assert (ended.returncode, ended.stdout) == (3, f"['{word}'] {tmp_path} {word} None 19\n")


@pytest.mark.parametrize(
    ("victim", "number", "status"),
    [("fork", signal.SIGKILL, 137), ("client", signal.SIGTERM, 143), ("client", signal.SIGKILL, -9)],
)
def test_a_fork_its_children_and_its_client_end_together(server, victim, number, status):
    with subprocess.Popen([*server.command, WITH_A_CHILD], stdout=subprocess.PIPE) as client:
        family = [psutil.Process(int(pid)) for pid in client.stdout.readline().split()]
        eventually(lambda: "sleep" in family[1].name())
        os.kill(family[0].pid if victim == "fork" else client.pid, number)
    assert client.returncode == status
    eventually(lambda: not living(family), seconds=10)
    assert subprocess.run([*server.command, "pass"]).returncode == 0
