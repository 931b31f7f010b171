"""Trials an hour for small models: plain PyTorch, Tithe's loop, its packs, and one model batched by vmap."""

import argparse
import time
from functools import partial

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from benchmarks.common import hardware, noise_data, print_table
from tithe.hyperparameters import with_defaults
from tithe.models.build import build_model
from tithe.models.catalog import settings_of
from tithe.selectors.baselines import Full
from tithe.workers.graphs import GraphedStep
from tithe.workers.packs import run_together
from tithe.workers.recipe import Recipe
from tithe.workers.trainables import training
from tithe.workers.trial import Controls, TrialContext
from tithe.workers.tuning import prepare_process

CONFIG = {"optimizer": "adamw", "batch_size": 128}
MODELS = {  # each one's name, configuration and inputs' shape
    "`mlp`": ("mlp", CONFIG, (8, 8, 1)),
    "`mlp`, 32 wide": ("mlp", CONFIG | {"hidden": 32}, (8, 8, 1)),
    "`cnn`": ("cnn", CONFIG, (28, 28, 1)),
}
ROWS, PACK = 12_800, 8


def network(title, data):
    name, config, _ = MODELS[title]
    return build_model(name, with_defaults(config, settings_of(name)), data.info).to(data.device)


def train_plainly(forward, parameters, data, epochs, graph=None):
    """With float32 rows on the device, a fused optimiser and no wait for the device."""
    inputs, labels = next(data.train.batches(np.arange(ROWS), ROWS))
    optimizer = torch.optim.AdamW(parameters, fused=True, capturable=bool(graph))

    def step(rows):
        optimizer.zero_grad()
        outputs = forward(inputs[rows])
        cross_entropy(outputs, labels[rows].repeat(len(outputs) // len(rows))).backward()
        optimizer.step()

    for _ in range(epochs):
        for rows in torch.randperm(ROWS, device=data.device).split(CONFIG["batch_size"]):
            graph.run(step, rows) if graph else step(rows)


def plain(title, data, epochs):
    model = network(title, data)
    train_plainly(model, model.parameters(), data, epochs)


def batched(title, data, epochs):
    """At its best: all members have one learning rate and the same batches, and none is validated."""
    models = [network(title, data) for _ in range(PACK)]
    state = torch.func.stack_module_state(models)
    call = torch.func.vmap(partial(torch.func.functional_call, models[0]), (0, None), randomness="different")
    graph = GraphedStep() if data.device.type == "cuda" else None
    train_plainly(lambda rows: call(state, rows).flatten(0, 1), state[0].values(), data, epochs, graph)


def alone(title, data, epochs, between_steps=None):
    """A whole job: it builds the model, records its graph, trains and validates."""
    recipe = Recipe(*MODELS[title][:2], Full(), epochs, seed=0)
    training.run(recipe.config, TrialContext(recipe, data, controls=Controls(between_steps=between_steps)))


def packed(title, data, epochs):
    run_together([partial(alone, title, data, epochs)] * PACK, data.device)


ARMS = {"Plain": (plain, 1), "Tithe": (alone, 1), "Tithe, packed": (packed, PACK), "vmap": (batched, PACK)}


def trials_an_hour(arm, title, data, epochs):
    run, trials = ARMS[arm]
    run(title, data, 1)
    started = time.perf_counter()
    run(title, data, epochs)
    if data.device.type == "cuda":
        torch.cuda.synchronize()
    return 3600 * trials / (time.perf_counter() - started)


def compare_packs(device):
    rows = []
    for title, (*_, shape) in MODELS.items():
        data = noise_data(ROWS, shape, device)
        for epochs in (2, 20) if device.type == "cuda" else (1,):
            base, *rates = (trials_an_hour(arm, title, data, epochs) for arm in ARMS)
            steps = epochs * ROWS // CONFIG["batch_size"]
            rows.append([f"{title}, {steps:,} steps", f"{base:,.0f}", *(f"{x / base:.1f}x" for x in rates)])
    print_table(["Trials an hour", *ARMS], rows)


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    prepare_process(threads=1)
    kind = "cuda" if torch.cuda.is_available() else "cpu"
    print(hardware(kind), "\n")
    compare_packs(torch.device(kind))


if __name__ == "__main__":
    main()
