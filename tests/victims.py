"""Finding the parts of a running service, among its own descendants, and killing or freezing them."""

from contextlib import suppress

import psutil

from tests.processes import command_line, eventually, living

TITLES = {
    "worker": "ray::TitheTrial",
    "actor": "ray::SelectionActor",
    "driver": "-m tithe.executors.ray_driver",
    "raylet": "raylet/raylet",
}


def parts(service, kind):
    if kind == "controller":
        return [service.process]
    family = living(service.process.children(recursive=True))
    if kind == "everything":
        return [service.process, *family]
    lines = {process: command_line(process) for process in family}
    own = {process: line for process, line in lines.items() if TITLES[kind] in line}
    if kind == "driver":  # and not the shells around it
        return [process for process, line in own.items() if "pipefail" not in line]
    return list(own)


def kill(service, kind, choose=lambda found: found):
    """Whether there was one to kill. A service that dies of it is started again."""
    family = parts(service, "everything")
    victims = choose(found) if (found := parts(service, kind)) else []
    for victim in victims:
        with suppress(psutil.NoSuchProcess):
            victim.kill()
    if kind in ("controller", "everything"):
        eventually(lambda: not living(family), seconds=60)
        service.start()
    return bool(victims)


def freeze(service, *kinds):
    """Whether there was one to stop. It returns once the service has got rid of them."""
    victims = [victim for kind in kinds for victim in parts(service, kind)]
    for victim in victims:
        with suppress(psutil.NoSuchProcess):
            victim.suspend()
    eventually(lambda: not living(victims))
    return bool(victims)
