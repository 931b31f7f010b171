"""Whether subsets rank configurations as all the data does, with the race's network and space. Resumable."""

import argparse
from pathlib import Path

import numpy as np
import torch
from scipy.stats import kendalltau

from benchmarks.common import RUNS, hardware, print_table, resumable
from benchmarks.race.tasks import SGD_SPACE
from benchmarks.small_images import add_folder_arguments, small_splits
from tithe.data.device import DeviceData
from tithe.search.searchers.encoding import Encoding
from tithe.seeding import derive_seed, stream
from tithe.selectors.baselines import Full, Random
from tithe.selectors.glister import Glister
from tithe.spec import parse_spec
from tithe.workers.errors import DivergedError
from tithe.workers.recipe import Recipe
from tithe.workers.trainables.training import Training

DATA, CONFIGURATIONS, SEED, MAX_EPOCHS = "fashion-mnist", 30, 10, 10
NETWORK = {"channels": 8, "hidden": 128, "batch_size": 128}
ARMS = {
    "All the data": Full(),
    "All the data, another seed": Full(),
    "GLISTER, 10%": Glister(),
    "GLISTER, 20%": Glister(0.2),
    "Random, 10%": Random(),
}


def configurations():
    spec = parse_spec({"data": "digits", "model": "cnn", "search": {"space": SGD_SPACE | NETWORK}}, Path())
    encoding = Encoding(spec.search)
    return list(map(encoding.decode, stream(SEED).random((CONFIGURATIONS, len(encoding.axes)))))


def accuracies(folder, arm):
    data, found = DeviceData(small_splits(DATA, folder, SEED), torch.device("cpu")), []
    for number, config in enumerate(configurations()):
        recipe = Recipe("cnn", config, ARMS[arm], MAX_EPOCHS, derive_seed(arm, number), derive_seed(arm))
        try:
            training = Training.of(recipe, data)
            training.train_until(MAX_EPOCHS)
            found.append(100 * training.device_model.evaluate(data.validation).accuracy)
        except DivergedError:
            found.append(0)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_folder_arguments(parser, [DATA])
    folder = getattr(parser.parse_args(), DATA)
    results = resumable(RUNS / "ranking.jsonl", accuracies, [(folder, arm) for arm in ARMS])
    first, second, *subsets = map(np.array, results.values())
    ceiling, truth = kendalltau(first, second).statistic, (first + second) / 2
    rows = [["All the data, one seed against the other", f"{ceiling:.2f}", "", ""]]
    for name, scores in zip(list(ARMS)[2:], subsets, strict=True):
        tau = np.mean([kendalltau(scores, full).statistic for full in (first, second)])
        rows.append(
            [name, f"{tau:.2f}", f"{tau / ceiling:.0%}", f"{truth.max() - truth[scores.argmax()]:.2f}"]
        )
    print(hardware("cpu"), "\n")
    print_table(["Ranking", "Kendall's tau", "Share of that", "Points that its first choice loses"], rows)


if __name__ == "__main__":
    main()
