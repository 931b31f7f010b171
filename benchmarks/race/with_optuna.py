"""Optuna: TPE and the Hyperband pruner, in one process a core over a journal file."""

import multiprocessing
from pathlib import Path

import optuna
import torch
from optuna.storages.journal import JournalFileBackend, JournalStorage

from benchmarks.race.course import CORES, ETA, MAX_EPOCHS, REPORTS, SPACE, TRIALS, Heat
from benchmarks.race.plain_loop import PlainTraining, conclude


def open_study(heat, worker):
    return optuna.create_study(
        study_name=f"race-{heat.seed}",  # the pruner deals trials into brackets by it
        storage=JournalStorage(JournalFileBackend(f"{heat.scratch}/journal.log")),
        sampler=optuna.samplers.TPESampler(seed=heat.seed * CORES + worker),
        pruner=optuna.pruners.HyperbandPruner(min_resource=1, max_resource=REPORTS, reduction_factor=ETA),
        direction="maximize",
        load_if_exists=True,
    )


def work(heat, worker):
    def objective(trial):
        config = {name: trial.suggest_float(name, **bounds) for name, bounds in SPACE.items()}
        training = PlainTraining(heat, config, MAX_EPOCHS * heat.share)
        for report in range(1, REPORTS + 1):
            training.train_to_next_report()
            trial.report(accuracy := training.accuracy("validation"), report)
            if report < REPORTS and trial.should_prune():
                raise optuna.TrialPruned
        training.save(Path(heat.scratch, f"{trial.number}.pt"))
        return accuracy

    torch.manual_seed(heat.seed * CORES + worker)
    enough = optuna.study.MaxTrialsCallback(TRIALS, states=None)
    open_study(heat, worker).optimize(objective, callbacks=[enough])


def main():
    heat = Heat.from_arguments()
    study = open_study(heat, 0)
    with multiprocessing.get_context("fork").Pool(CORES) as pool:
        pool.starmap(work, [(heat, worker) for worker in range(CORES)])
    reports = sum(len(trial.intermediate_values) for trial in study.trials)
    conclude(heat, study.best_params, Path(heat.scratch, f"{study.best_trial.number}.pt"), reports)


if __name__ == "__main__":
    main()
