"""Optuna, in one process a core over a journal file: TPE with the Hyperband pruner, or its GPSampler."""

import math
import multiprocessing
from pathlib import Path

import optuna
import torch
from optuna.storages.journal import JournalFileBackend, JournalStorage

from benchmarks.race.plain_loop import PlainTraining, conclude, load
from benchmarks.race.tasks import CORES, ETA, RUNGS, TRIALS, Entry

GP_TRIALS, GP_RANDOM_TRIALS = 24, 6


def open_study(entry, worker, gaussian):
    seed = entry.seed * CORES + worker
    return optuna.create_study(
        study_name=f"race-{entry.seed}",  # the pruner deals trials into brackets by it
        storage=JournalStorage(JournalFileBackend(f"{entry.scratch}/journal.log")),
        sampler=optuna.samplers.GPSampler(seed=seed, n_startup_trials=GP_RANDOM_TRIALS)
        if gaussian
        else optuna.samplers.TPESampler(seed=seed),
        pruner=optuna.pruners.HyperbandPruner(1, round(1 / RUNGS[0]), ETA),
        load_if_exists=True,
    )


def work(entry, worker, gaussian):
    def objective(trial):
        config = {name: trial.suggest_float(name, **bounds) for name, bounds in entry.task.space.items()}
        training = PlainTraining(entry, config, entry.share)
        if gaussian:  # the loss ranks short runs best, and its logarithm suits a Gaussian process
            return math.log(min(training.train_to().scores()["loss"], 10))
        for share in RUNGS:
            trial.report(error := training.train_to(share).scores()["error"], round(share / RUNGS[0]))
            if share < 1 and trial.should_prune():
                raise optuna.TrialPruned
        training.save(Path(entry.scratch, f"{trial.number}.pt"))
        return error

    torch.manual_seed(entry.seed * CORES + worker)
    enough = optuna.study.MaxTrialsCallback(GP_TRIALS if gaussian else TRIALS, states=None)
    open_study(entry, worker, gaussian).optimize(objective, callbacks=[enough])


def main(gaussian=False):
    entry = Entry.from_arguments()
    study = open_study(entry, 0, gaussian)
    load(entry)
    with multiprocessing.get_context("fork").Pool(CORES) as pool:
        pool.starmap(work, [(entry, worker, gaussian) for worker in range(CORES)])
    trained = Path(entry.scratch, f"{study.best_trial.number}.pt")
    conclude(entry, study.best_params, trained if entry.share == 1 else None)


if __name__ == "__main__":
    main()
