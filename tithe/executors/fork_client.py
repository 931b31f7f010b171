"""Has a fork server run a command, with this process's streams and variables, and exits as the fork does.

It is run through a link beside the server's socket. It imports little, since every fork waits for it.
"""

import json
import os
import signal
import socket
import sys


def main() -> None:
    """Send this command line, and pass SIGTERM on. The server kills the fork if this process dies."""
    folder = os.getcwd()  # noqa: PTH109 (pathlib is slow to import)
    command = {"arguments": sys.argv[1:], "variables": dict(os.environ), "folder": folder, "pid": os.getpid()}
    with socket.socket(socket.AF_UNIX) as server, server.makefile() as answers:
        server.connect(f"{sys.argv[0]}.socket")
        socket.send_fds(server, [b" "], [0, 1, 2])
        server.sendall(f"{json.dumps(command)}\n".encode())
        pid = int(answers.readline())
        signal.signal(signal.SIGTERM, lambda number, _: os.kill(pid, number))
        sys.exit(int(answers.readline() or 1))


if __name__ == "__main__":
    main()
