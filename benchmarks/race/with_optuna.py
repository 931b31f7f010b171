"""Optuna: TPE and the Hyperband pruner, in one process a core over a journal file."""

import multiprocessing
from pathlib import Path

import optuna
import torch
from optuna.storages.journal import JournalFileBackend, JournalStorage

from benchmarks.race.plain_loop import PlainTraining, conclude
from benchmarks.race.setup import CORES, ETA, MAX_EPOCHS, REPORTS, SPACE, TRIALS, Entry


def open_study(entry, worker):
    return optuna.create_study(
        study_name=f"race-{entry.seed}",  # the pruner deals trials into brackets by it
        storage=JournalStorage(JournalFileBackend(f"{entry.scratch}/journal.log")),
        sampler=optuna.samplers.TPESampler(seed=entry.seed * CORES + worker),
        pruner=optuna.pruners.HyperbandPruner(min_resource=1, max_resource=REPORTS, reduction_factor=ETA),
        direction="maximize",
        load_if_exists=True,
    )


def work(entry, worker):
    def objective(trial):
        config = {name: trial.suggest_float(name, **bounds) for name, bounds in SPACE.items()}
        training = PlainTraining(entry, config, MAX_EPOCHS * entry.share)
        for report in range(1, REPORTS + 1):
            training.train_to_next_report()
            trial.report(accuracy := training.accuracy("validation"), report)
            if report < REPORTS and trial.should_prune():
                raise optuna.TrialPruned
        training.save(Path(entry.scratch, f"{trial.number}.pt"))
        return accuracy

    torch.manual_seed(entry.seed * CORES + worker)
    enough = optuna.study.MaxTrialsCallback(TRIALS, states=None)
    open_study(entry, worker).optimize(objective, callbacks=[enough])


def main():
    entry = Entry.from_arguments()
    study = open_study(entry, 0)
    with multiprocessing.get_context("fork").Pool(CORES) as pool:
        pool.starmap(work, [(entry, worker) for worker in range(CORES)])
    reports = sum(len(trial.intermediate_values) for trial in study.trials)
    conclude(entry, study.best_params, Path(entry.scratch, f"{study.best_trial.number}.pt"), reports)


if __name__ == "__main__":
    main()
