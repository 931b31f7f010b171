"""Optuna on runs of a thirtieth, and the same followed by cleanlab. They train in Tithe's own loop."""

import time
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.race.tasks import ETA, RUNGS, TRIALS
from tithe.data.dataset import Split, stratified_split
from tithe.data.device import DeviceData
from tithe.selectors.baselines import Full
from tithe.workers.errors import DivergedError
from tithe.workers.packs import run_together
from tithe.workers.recipe import Recipe
from tithe.workers.trainables.training import Training
from tithe.workers.trial import Controls, TrialContext

SHARE, FOLDS = 1 / 30, 5


class Rival:
    """Has the splits of Tithe's study, and trains on the rows that its finalists do."""

    def __init__(self, task, splits, seed, device):
        spare = [splits.guide.rows] if splits.guide_is_spare else []
        self.rows = np.sort(np.concatenate([splits.train.rows, *spare]))
        self.task, self.splits, self.seed, self.device = task, splits, seed, device
        self.rows_trained, self.started = 0, time.perf_counter()

    def data(self, rows, labels=None):
        examples = self.splits.train.examples
        examples = examples if labels is None else replace(examples, labels=labels)
        return DeviceData(
            replace(self.splits, train=Split(examples, rows), guide_is_spare=False), self.device
        )

    def begin(self, config, data, share=1.0, between_steps=None):
        task = self.task
        config = config | {"optimizer": task.optimizer, "batch_size": task.batch_size}
        model, augment = f"benchmarks.race.networks:{task.model}", task.data.get("augment", ())
        recipe = Recipe(model, config, Full(), round(share * task.epochs, 6), self.seed, augment=augment)
        return Training(config, TrialContext(recipe, data, controls=Controls(between_steps=between_steps)))

    def trained(self, config, data, between_steps=None):
        (training := self.begin(config, data, 1.0, between_steps)).train_until(self.task.epochs)
        self.rows_trained += training.trial.rows
        return training.device_model

    def result(self, model):
        """The test accuracy, and all that was spent so far."""
        accuracy = model.evaluate(model.data.test).accuracy
        return {
            "accuracy": accuracy,
            "rows": self.rows_trained,
            "seconds": time.perf_counter() - self.started,
        }

    def search(self):
        import optuna

        data = self.data(self.rows)

        def objective(trial):
            config = {name: trial.suggest_float(name, **bounds) for name, bounds in self.task.space.items()}
            training = self.begin(config, data, SHARE)
            try:
                for share in RUNGS:
                    training.train_until(round(share * training.trial.max_epochs, 6))
                    accuracy = training.device_model.evaluate(data.validation).accuracy
                    trial.report(accuracy, round(share / RUNGS[0]))
                    if share < 1 and trial.should_prune():
                        raise optuna.TrialPruned
            except DivergedError:
                return 0
            finally:
                self.rows_trained += training.trial.rows
            return accuracy

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        study = optuna.create_study(
            study_name=f"dirty-{self.seed}",
            direction="maximize",
            sampler=optuna.samplers.TPESampler(seed=self.seed),
            pruner=optuna.pruners.HyperbandPruner(1, round(1 / RUNGS[0]), ETA),
        )
        study.optimize(objective, TRIALS)
        return study.best_params

    def cleaned(self, config):
        """Return the rows that cleanlab keeps, and its doubt of every row, by cross-validation."""
        from cleanlab.filter import find_label_issues
        from cleanlab.rank import get_label_quality_scores

        labels, rng = self.splits.train.examples.labels[self.rows], np.random.default_rng(self.seed)
        chances, whole = np.zeros((len(labels), self.splits.info.classes)), self.data(self.rows).train
        folds, left = [], np.arange(len(labels))
        for count in range(FOLDS, 0, -1):
            fold, left = (left[each] for each in stratified_split(labels[left], len(left) // count, rng))
            folds.append(fold)

        def predict(fold, between_steps):
            model = self.trained(config, self.data(np.delete(self.rows, fold)), between_steps)
            chances[fold] = model.logits(whole, fold).double().softmax(dim=1).cpu().numpy()

        run_together([partial(predict, fold) for fold in folds], self.device)
        issues = find_label_issues(labels, chances, n_jobs=1)
        return self.rows[~issues], 1 - get_label_quality_scores(labels, chances)
