"""Each entrant as a command of its own, timed from its start to its exit."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

from benchmarks.race.plain_loop import load
from benchmarks.race.setup import CORES, ETA, MAX_EPOCHS, MIN_EPOCHS, NETWORK, SPACE, TRIALS, Entry
from tithe.executors.local_ray import private_environment
from tithe.search.schedulers.brackets import plan_brackets
from tithe.settings import Home
from tithe.spec import StudySpec

PEERS = {
    "Optuna": ("with_optuna", 1.0),
    "Ray Tune": ("with_ray_tune", 1.0),
    "Optuna, a tenth": ("with_optuna", 0.1),
    "Ray Tune, a tenth": ("with_ray_tune", 0.1),
}
FULL = {"subset": {"selector": "full"}}
STUDIES = {
    "Tithe": {},
    "Tithe, random": {"subset": {"selector": "random"}},
    "Tithe, full": FULL,
    "Tithe, full, a tenth": FULL
    | {"search": {"min_epochs": 1, "max_epochs": 1}, "final": {"epochs": round(0.9 * MAX_EPOCHS)}},
}


def timed(command, environment):
    started = time.perf_counter()
    ended = subprocess.run(command, env=environment, capture_output=True, text=True)
    if ended.returncode:
        sys.exit(f"{command} failed:\n{ended.stderr[-3000:]}")
    return time.perf_counter() - started, ended.stdout


def run_peer(module, entry, home):
    command = [sys.executable, "-m", f"benchmarks.race.{module}", json.dumps(asdict(entry))]
    seconds, output = timed(command, private_environment(home) | {"OMP_NUM_THREADS": "1"})
    return json.loads(output.splitlines()[-1]) | {"seconds": seconds}


def study_document(entry, changes):
    search = {"space": SPACE | NETWORK, "trials": TRIALS, "eta": ETA}
    search |= {"min_epochs": MIN_EPOCHS, "max_epochs": MAX_EPOCHS} | changes.get("search", {})
    common = {"model": "cnn", "resources": {"gpus": 0, "parallel": CORES}}
    own = {"data": entry.section, "seed": entry.seed, "search": search}
    return common | changes | own


def run_study(changes, entry, home):
    spec = Path(entry.scratch, "study.json")
    spec.write_text(json.dumps(study_document(entry, changes)))
    command = [sys.executable, "-m", "tithe", "run", str(spec), "--json"]
    seconds, output = timed(command, os.environ | {"TITHE_HOME": str(home.root)})
    study = json.loads(output)
    scores = {split: study["final"][f"{split}_accuracy"] for split in ("validation", "test")}
    spec = StudySpec.model_validate(study["spec"])
    epochs = sum(bracket.epochs for bracket in plan_brackets(spec.search)) * spec.subset.fraction
    return scores | {
        "config": study["final"]["config"],
        "search_epochs": epochs,
        "cost": study["cost"],
        "seconds": seconds,
    }


def run_entrant(name, data, seed, folders, home, full_size):
    """Decoding the images is nobody's time."""
    home = Home(home.resolve())
    home.create()
    module, share = PEERS.get(name, (None, 1.0))
    with tempfile.TemporaryDirectory() as scratch:
        entry = Entry(data, folders[data], seed, str(home.root), scratch, share, full_size)
        load.__wrapped__(entry)
        return run_peer(module, entry, home) if module else run_study(STUDIES[name], entry, home)
