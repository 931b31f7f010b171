"""Whole studies on wrong, skewed and clean labels, against Optuna and cleanlab, with no Ray. Resumable."""

import argparse
import functools
import json
import logging
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy import stats
from sklearn.metrics import average_precision_score

from benchmarks.common import RUNS, hardware, print_table, resumable
from benchmarks.dirty.cases import CASES, NETWORKS, write_case
from benchmarks.dirty.rivals import Rival
from benchmarks.dirty.stopwatch import Stopwatch
from tithe.executors.inline import run_inline
from tithe.settings import Settings
from tithe.spec import parse_spec
from tithe.store.files import MODEL, study_files
from tithe.store.names import LABEL_REVIEW
from tithe.store.schema import connect, migrate
from tithe.store.studies import Store
from tithe.workers.study_data import load_splits

ROOT = Path(__file__).parents[2]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
DATA = {
    "fashion": "a folder with Fashion-MNIST's four files",
    "cifar": "a folder with CIFAR-10 as Parquet",
    "cifar10n": "CIFAR-10N's labels for those rows, as CSV",
    "bikes": "the hourly bike hires' CSV",
    "banking": "a folder with Banking77's train.csv and test.csv",
}


def run_study(spec, settings):
    """Return a default study's result, and its doubt of each source row that it lists."""
    migrate(engine := connect(settings))
    store, started = Store(engine), time.perf_counter()
    with Stopwatch() as on_labels:
        run_inline(store, settings, study_id := store.add(spec, "benchmark").id)
    seconds, study, trials = time.perf_counter() - started, store.get(study_id), store.all_trials(study_id)
    assert study.state == "succeeded", study.error
    review = json.loads(study_files(settings.storage_root, study_id).read(f"{MODEL}/{LABEL_REVIEW}"))
    rows = sum(trial.measurements[-1].rows for trial in trials if trial.succeeded)
    result = {"accuracy": study.final.test_accuracy, "rows": rows, "seconds": seconds}
    result |= {"found": bool(study.wrong_labels), "corrected": bool(study.final.corrected_for)}
    added = on_labels.seconds + study.cost.selection_seconds
    added += sum(trial.seconds for trial in trials if trial.origin == "corrected")
    result["added"] = added / (seconds - added)
    return result, {each["row"]: each["score"] for each in review["suspects"]}


def compare(paths, number, seed):
    logging.disable(logging.INFO)
    case = CASES[number]
    task = NETWORKS[case.network]
    with tempfile.TemporaryDirectory() as folder:
        data, true = write_case(case, paths, seed, folder)
        space = task.space | {"optimizer": task.optimizer, "batch_size": task.batch_size}
        document = {"seed": seed, "data": data, "model": f"benchmarks.race.networks:{task.model}"}
        document |= {"objective": "accuracy", "search": {"space": space, "max_epochs": task.epochs}}
        spec, settings = parse_spec(document, ROOT), Settings(home=Path(folder, "home"))
        settings.paths.create()
        splits = load_splits(spec, settings.paths, "benchmark")  # decoding is nobody's time
        results = {}
        results["Tithe"], doubts = run_study(spec, settings)
        rival = Rival(task, splits, seed, torch.device(DEVICE))
        config, rows = rival.search(), rival.rows
        results["Optuna"] = rival.result(rival.trained(config, rival.data(rows)))
        if (wrong := splits.train.examples.labels[rows] != true[rows]).any():
            kept, theirs = rival.cleaned(config)
            results["cleanlab"] = rival.result(rival.trained(config, rival.data(kept)))
            results["cleanlab"]["ranking"] = average_precision_score(wrong, theirs)
            ours = np.array([doubts.get(row, 0) for row in rows])
            results["Tithe"]["ranking"] = average_precision_score(wrong, ours)
            listed = theirs >= np.sort(theirs)[-np.count_nonzero(ours)]
            results["cleanlab"]["list"] = average_precision_score(wrong, theirs * listed)
            results["Clean"] = rival.result(rival.trained(config, rival.data(rows, true)))
    return results


def lead(differences):
    """The mean in points, and half of its 95% interval."""
    margin = (
        stats.t.ppf(0.975, len(differences) - 1) * stats.sem(differences) if len(differences) > 1 else np.nan
    )
    return f"{100 * differences.mean():+.1f} ± {100 * margin:.1f}"


def print_report(results, timed):
    accuracies, rankings, costs = [], [], []
    for number in dict.fromkeys(number for number, _ in results):
        runs = pd.json_normalize([each for (own, _), each in results.items() if own == number])
        means, plain, noisy = runs.mean(), runs["Optuna.accuracy"], "cleanlab.rows" in runs
        leads = [
            lead(runs[f"{name}.accuracy"] - plain) if name == "Tithe" or noisy else ""
            for name in ("Tithe", "cleanlab", "Clean")
        ]
        accuracies.append([CASES[number].title, f"{100 * plain.mean():.1f}", *leads])
        if noisy:
            keys = ("Tithe.ranking", "cleanlab.ranking", "cleanlab.list")
            rankings.append([CASES[number].title, *(f"{means[key]:.3f}" for key in keys)])
        unit = "seconds" if timed else "rows"
        ratios = [
            f"{means[f'Tithe.{unit}'] / means[key]:.2f}" if (key := f"{name}.{unit}") in runs else ""
            for name in ("Optuna", "cleanlab")
        ]
        counts = [f"{runs[f'Tithe.{key}'].sum()} of {len(runs)}" for key in ("found", "corrected")]
        costs.append([CASES[number].title, *counts, f"{means['Tithe.added']:.1%}", *ratios])
    print_table(["Case", "Optuna", "Tithe", "With cleanlab", "Clean labels"], accuracies)
    print_table(["Average precision", "Tithe's list", "cleanlab, all rows", "cleanlab, as many"], rankings)
    spent = ["Time added by labels and selection", f"Its {unit} over Optuna's", "Over cleanlab's"]
    print_table(["Case", "Tried a correction", "Kept it", *spent], costs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, meaning in DATA.items():
        parser.add_argument(name, type=lambda text: str(Path(text).resolve()), help=meaning)
    parser.add_argument("--seeds", type=int, nargs="+", default=[21, 22, 23, 24, 25])
    parser.add_argument(
        "--cases", type=int, nargs="+", default=range(len(CASES)), help="by their rows, from 0"
    )
    parser.add_argument(
        "--processes", type=int, default=2, help="with more than two, rows count, not seconds"
    )
    args = parser.parse_args()
    run = functools.partial(compare, {name: getattr(args, name) for name in DATA})
    runs = [(number, seed) for seed in args.seeds for number in args.cases]
    results = resumable(RUNS / f"dirty-{DEVICE}.jsonl", run, runs, args.processes)
    print(hardware(DEVICE), "\n")
    print_report(results, timed=args.processes <= 2)


if __name__ == "__main__":
    from benchmarks.dirty.__main__ import main as by_name  # so that other processes can import `compare`

    by_name()
