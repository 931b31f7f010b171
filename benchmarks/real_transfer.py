"""What `search.learn_from` saves on California housing, after the table and the space have grown."""

import argparse
import statistics
import tempfile
from pathlib import Path

import pandas

from benchmarks.common import print_table
from tithe.cli.local import private_client
from tithe.executors.inline import run_inline
from tithe.settings import Settings

SPACE = {
    "lr": {"low": 1e-4, "high": 0.3, "log": True},
    "momentum": {"low": 0.0, "high": 0.95},
    "weight_decay": {"low": 1e-6, "high": 0.1, "log": True},
    "hidden": 64,
    "batch_size": 128,
}
GROWN = SPACE | {"layers": {"low": 1, "high": 3}}
ARMS = [("cold", 20), ("cold", 3), ("warm", 3)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=lambda text: str(Path(text).resolve()), help="California housing's CSV")
    parser.add_argument("--seeds", type=int, nargs="+", default=[100, 101, 102])
    args, results = parser.parse_args(), {arm: [] for arm in ARMS}
    with (
        tempfile.TemporaryDirectory() as home,
        private_client(settings := Settings(home=home), launching=False) as (client, controller),
    ):

        def run(source, seed, **search):
            data = {"source": source, "label": "median_house_value", "task": "regression"}
            study = client.submit(
                {"data": data, "model": "mlp", "seed": seed, "search": search | {"max_epochs": 10}}
            )
            run_inline(controller.store, settings, study.id)
            searched = (each for each in client.trials(study.id) if each.phase == "search")
            return client.study(study.id), sum(each.length for each in searched) / 10

        for seed in args.seeds:
            pandas.read_csv(args.table).sample(frac=1 / 3, random_state=seed).to_csv(
                part := f"{home}/{seed}.csv", index=False
            )
            earlier, _ = run(part, seed + 1000, space=SPACE)
            for start, trials in ARMS:
                learn_from = [earlier.id] if start == "warm" else []
                study, cost = run(args.table, seed, space=GROWN, trials=trials, learn_from=learn_from)
                results[start, trials].append((cost, study.final.test_score))
    rows = []
    for arm, own in results.items():
        costs, errors = zip(*own, strict=True)
        each = ", ".join(f"{error:,.0f}" for error in errors)
        rows.append([*arm, f"{statistics.mean(costs):.2f}", f"{statistics.mean(errors):,.0f}", each])
    print_table(["Start", "Trials", "Search, in trainings", "Test RMSE", "By seed"], rows)


if __name__ == "__main__":
    main()
