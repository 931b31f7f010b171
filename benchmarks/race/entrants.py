"""Each entrant as a command of its own, timed from its start to its exit."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

from benchmarks.race.tasks import CORES, Entry
from tithe.executors.local_ray import private_environment
from tithe.spec import parse_spec
from tithe.workers.study_data import load_splits

ROOT = Path(__file__).parents[2]
PACE, FULL = "No search", "Optuna"  # the first is timed beside every other run
PEERS = {
    PACE: ("with_no_search", 1.0),
    FULL: ("with_optuna", 1.0),
    "Optuna, the recipe": ("with_optuna", 1.0),
    "Optuna, a tenth": ("with_optuna", 1 / 10),
    "Optuna, a thirtieth": ("with_optuna", 1 / 30),
    "Optuna, GP": ("with_optuna_gp", 1 / 30),
    "One epoch": ("with_one_epoch", 1.0),
    "Ray Tune": ("with_ray_tune", 1.0),
}
RAY_TUNES_TASKS = ("fashion", "housing")
STUDIES = {"Tithe": {}, "Tithe, 3x": {"trials": 40}, "Tithe, 10x": {"trials": 120}, "Tithe, the recipe": {}}


def timed(command, environment):
    started = time.perf_counter()
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, cwd=ROOT)
    if ended.returncode:
        sys.exit(f"{command} failed:\n{ended.stdout[-1000:]}\n{ended.stderr[-3000:]}")
    return time.perf_counter() - started, ended.stdout


def study_document(entry, search=None):
    """All that is not the task's own is left to Tithe's defaults."""
    task = entry.task
    document = {"seed": entry.seed, "objective": task.objective, "code": str(ROOT)}
    document["resources"] = {"gpus": 0, "parallel": CORES}
    space = task.space | {"batch_size": task.batch_size, "optimizer": task.optimizer}
    if entry.name == "shakespeare":
        document["train"], space["text"] = "benchmarks.race.characters:train", entry.path
    else:
        sources = {
            "fashion": {"source": "fashion-mnist", "root": entry.path},
            "banking": {"source": "benchmarks.race.words:load", "version": "1"},
        }
        document["data"] = sources.get(entry.name, {"source": entry.path}) | task.data
        document["model"] = f"benchmarks.race.networks:{task.model}"
        space |= {"schedule": "linear"} if entry.recipe else {}
    return document | {"search": {"space": space, "max_epochs": task.epochs} | (search or {})}


def run_study(entry, search, home):
    (spec := Path(entry.scratch, "study.json")).write_text(json.dumps(study_document(entry, search)))
    command = [sys.executable, "-m", "tithe", "run", str(spec), "--json"]
    seconds, output = timed(command, os.environ | {"TITHE_HOME": str(home.root)})
    final, cost = (json.loads(output)[key] for key in ("final", "cost"))
    score = final["metrics"]["test_loss"] if entry.name == "shakespeare" else final["test_score"]
    config = {name: final["config"][name] for name in entry.task.space}
    return {"error": entry.task.error(score), "config": config, "cost": cost, "seconds": seconds}


def run_peer(entry, module, home):
    command = [sys.executable, "-m", f"benchmarks.race.{module}", json.dumps(asdict(entry))]
    seconds, output = timed(command, private_environment(home) | {"OMP_NUM_THREADS": "1"})
    return json.loads(output.splitlines()[-1]) | {"seconds": seconds}


def run_entrant(name, task, path, seed, home):
    """Decoding the data is nobody's time."""
    module, share = PEERS.get(name, (None, 1.0))
    with tempfile.TemporaryDirectory() as scratch:
        entry = Entry(task, path, seed, scratch, share, recipe=name.endswith("the recipe"))
        if (spec := parse_spec(study_document(entry), ROOT)).data:
            Path(scratch, "splits.pickle").write_bytes(pickle.dumps(load_splits(spec, home, "race")))
        return run_peer(entry, module, home) if module else run_study(entry, STUDIES[name], home)
