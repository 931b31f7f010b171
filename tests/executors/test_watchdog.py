"""The watchdog, on real processes that all run at once."""

import os
import subprocess
import sys

import pytest

WORKER = """
import ctypes, os, re, signal, time
from tithe.executors.watchdog import limited_to

def compute_holding_the_gil(seconds):
    signal.signal(signal.SIGALRM, lambda *_: os._exit(0))
    signal.alarm(seconds)
    re.match("(a+)+b", "a" * 99)

def trouble():
    {}

with limited_to(1):
    pass
with limited_to(float("{}")):
    trouble()
"""
STOP, DEADLOCK = "os.kill(os.getpid(), signal.SIGSTOP); time.sleep(999)", "ctypes.PyDLL(None).sleep(999)"
CASES = {
    "stopped": (STOP, "inf", "frozen"),
    "deadlocked": (DEADLOCK, "inf", "frozen"),
    "stopped past its limit": (STOP, 1, "time limit"),
    "computing past its limit": ("compute_holding_the_gil(999)", 1, "time limit"),
    "waiting for a child that holds its stderr": ("os.system('sleep 99')", 1, "time limit"),
    "computing": ("compute_holding_the_gil(6)", "inf", None),
    "waiting": ("time.sleep(6)", "inf", None),
}


@pytest.fixture(scope="module")
def workers():
    variables = os.environ | {"TITHE_SILENT_SECONDS": "3"}
    started = {
        name: subprocess.Popen(
            [sys.executable, "-c", WORKER.format(*case[:2])], env=variables, stderr=subprocess.PIPE, text=True
        )
        for name, case in CASES.items()
    }
    yield started
    for worker in started.values():
        worker.kill()


@pytest.mark.parametrize("name", CASES)
def test_a_worker_is_killed_with_its_stack_only_if_it_is_frozen_or_late(workers, name):
    _, output = workers[name].communicate(timeout=60)
    if reason := CASES[name][2]:
        assert (workers[name].returncode < 0, reason in output, "in trouble" in output) == (True, True, True)
    else:
        assert (workers[name].returncode, output) == (0, "")
