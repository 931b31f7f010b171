"""What Tithe costs beside the training: starting, ending, and the waits between trials."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

from benchmarks.common import REPEATS, hardware, print_table
from benchmarks.service import benchmark_service
from benchmarks.small_images import add_folder_arguments
from tithe.records.trials import Trial

DATA = "fashion-mnist"
TITHE = [sys.executable, "-m", "tithe"]
IDLE_SECONDS = 3  # before a submission, as a service that has been running for a while has had
TWO_RUNS = """
import json, sys, time, tithe
first = tithe.run(sys.argv[1])
between = time.time()
second = tithe.run(sys.argv[1])
ended = time.time()
trials = [[trial.model_dump(mode="json") for trial in study.trials()] for study in (first, second)]
print(json.dumps([between, ended, trials]))
"""


def study_document(folder):
    """Short trials, so that overhead shows, and the default algorithm."""
    space = {"lr": {"low": 0.01, "high": 0.1, "log": True}, "channels": 8, "hidden": 128, "batch_size": 128}
    return {
        "data": {"source": DATA, "root": folder, "resize": 14},
        "model": "cnn",
        "search": {"space": space, "trials": 12, "max_epochs": 2},
        "final": {"top": 1, "epochs": 1},
        "resources": {"gpus": 0, "parallel": 2},
    }


def overheads(began, ended, trials):
    """Seconds to the first trial, from the last trial to the end, of both, and between search trials."""
    spans = defaultdict(list)
    for trial in sorted(trials, key=lambda trial: trial.started_at):
        start = trial.started_at.timestamp()
        spans[trial.worker.pid].append((start, start + trial.seconds, trial.phase))
    before = min(start for each in spans.values() for start, _, _ in each) - began
    after = ended - max(end for each in spans.values() for _, end, _ in each)
    gaps = [b[0] - a[1] for each in spans.values() for a, b in pairwise(each) if b[2] == "search"]
    return before, after, before + after, statistics.median(gaps)


def timed(command):
    began = time.time()
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL).stdout
    return began, time.time(), output


def by_command(spec):
    began, ended, output = timed([*TITHE, "run", spec, "--json"])
    shown = json.loads(timed([*TITHE, "show", json.loads(output)["id"], "--trials", "--json"])[2])
    return overheads(began, ended, map(Trial.model_validate, shown["trials"]))


def from_python(spec):
    """A script's first call, from the script's start, and its second."""
    began, _, output = timed([sys.executable, "-c", TWO_RUNS, spec])
    between, ended, studies = json.loads(output)
    first, second = (map(Trial.model_validate, trials) for trials in studies)
    return overheads(began, between, first), overheads(between, ended, second)


def on_a_service(home, document):
    found = []
    with benchmark_service(home) as run:
        for repeat in range(REPEATS):
            time.sleep(IDLE_SECONDS)
            study, trials = run(document | {"name": f"overhead {repeat}"})
            found.append(overheads(study.created_at.timestamp(), time.time(), trials))
    return found


def command_seconds(*arguments):
    runs = (timed([*TITHE, *arguments]) for _ in range(REPEATS))
    return statistics.median(ended - began for began, ended, _ in runs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_folder_arguments(parser, [DATA])
    document = study_document(getattr(parser.parse_args(), DATA))
    print(hardware("cpu"), "\n")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # pip compiles what it installs, unless told not to
    with tempfile.TemporaryDirectory() as home:
        os.environ["TITHE_HOME"] = home
        (spec := Path(home, "study.json")).write_text(json.dumps(document))
        by_command(spec)  # it decodes the images, and leaves the modules compiled
        runs = {"`tithe run`": [by_command(spec) for _ in range(REPEATS)]}
        runs["A script's first `tithe.run`"], runs["Its second"] = zip(
            *(from_python(spec) for _ in range(REPEATS)), strict=True
        )
        runs["A running service"] = on_a_service(Path(home), document)
        answers = [f"{command_seconds(*arguments):.2f} s" for arguments in (["--help"], ["check", spec])]
    rows = [
        [name, *(f"{statistics.median(column):.2f} s" for column in zip(*found, strict=True))]
        for name, found in runs.items()
    ]
    print_table(["Started by", "To the first trial", "After the last", "In all", "Between trials"], rows)
    print_table(["tithe --help", "tithe check"], [answers])


if __name__ == "__main__":
    main()
