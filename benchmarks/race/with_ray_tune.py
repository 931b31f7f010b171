"""Stock Ray Tune: TuneBOHB and HyperBandForBOHB, over a checkpointing Trainable on reused actors."""

from pathlib import Path

import ray
import torch
from ray import tune
from ray.tune.schedulers import HyperBandForBOHB
from ray.tune.search.bohb import TuneBOHB

from benchmarks.race.plain_loop import PlainTraining, conclude
from benchmarks.race.tasks import CORES, ETA, RUNGS, TRIALS, Entry

REPORTS = round(1 / RUNGS[0])


class Trainable(tune.Trainable):
    def setup(self, config, entry):
        self.entry = entry
        torch.manual_seed(entry.seed)
        self.reset_config(config)

    def reset_config(self, config):
        self.training = PlainTraining(self.entry, config)
        return True

    def step(self):
        return self.training.train_to((self.iteration + 1) / REPORTS).scores()

    def save_checkpoint(self, folder):
        self.training.save(Path(folder, "state.pt"))

    def load_checkpoint(self, folder):
        self.training.restore(Path(folder, "state.pt"))


def main():
    entry = Entry.from_arguments()
    ray.init(address="local", num_cpus=CORES, include_dashboard=False, log_to_driver=False)
    results = tune.Tuner(
        tune.with_parameters(Trainable, entry=entry),
        param_space={
            name: (tune.loguniform if bounds["log"] else tune.uniform)(bounds["low"], bounds["high"])
            for name, bounds in entry.task.space.items()
        },
        tune_config=tune.TuneConfig(
            metric="error",
            mode="min",
            search_alg=TuneBOHB(seed=entry.seed, max_concurrent=2 * CORES),
            scheduler=HyperBandForBOHB(max_t=REPORTS, reduction_factor=ETA, stop_last_trials=False),
            num_samples=TRIALS,
            reuse_actors=True,
        ),
        run_config=tune.RunConfig(
            storage_path=entry.scratch, stop={"training_iteration": REPORTS}, verbose=0
        ),
    ).fit()
    ray.shutdown()
    best = results.get_best_result()
    conclude(entry, best.config, Path(best.checkpoint.path, "state.pt"))


if __name__ == "__main__":
    main()
