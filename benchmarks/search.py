"""BOHB and DEHB on Fashion-MNIST through the service, on all the data and on GLISTER's 10%.

Resumable: studies are kept in --home, and a finished one is not run again.
"""

import argparse
import itertools

from benchmarks.common import hardware, print_table
from benchmarks.service import add_home_argument, benchmark_service
from tithe.reports.insights import insights

ALGORITHMS = ["bohb", "dehb"]
SELECTORS = ["glister", "full"]


def document(root, algorithm, selector, seed):
    return {
        "name": f"fashion-{algorithm}-{selector}-{seed}",
        "seed": seed,
        "data": {"source": "fashion-mnist", "root": root},
        "model": "cnn",
        "search": {
            "algorithm": algorithm,
            # The width is fixed, so that an arm cannot gain time by happening on smaller networks.
            "space": {
                "lr": {"low": 1e-3, "high": 0.3, "log": True},
                "momentum": {"low": 0.5, "high": 0.95},
                "weight_decay": {"low": 1e-5, "high": 3e-3, "log": True},
                "dropout": {"low": 0.0, "high": 0.6},
            },
            "trials": 30,
            "min_epochs": 1,
            "max_epochs": 9,
        },
        "subset": {"selector": selector, "fraction": 0.1}
        | ({"check": False} if selector == "glister" else {}),
        "final": {"top": 2, "epochs": 9, "race": False},
        "resources": {"cpus": 1, "gpus": 0, "parallel": 2},
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", help="a folder with the four files of Fashion-MNIST")
    parser.add_argument("--seed", type=int, default=10)
    parser.add_argument("--algorithms", nargs="+", default=ALGORITHMS)
    add_home_argument(parser)
    args = parser.parse_args()
    with benchmark_service(args.home) as run:
        results = {
            arm: run(document(args.root, *arm, args.seed))
            for arm in itertools.product(args.algorithms, SELECTORS)
        }
    rows = []
    for (algorithm, selector), (study, trials) in results.items():
        cost, full = study.cost, results[algorithm, "full"][0].cost
        saving = insights(study, trials, with_importance=False).saving
        rows.append(
            [
                algorithm,
                selector,
                f"{cost.search_seconds:.0f} s",
                f"{full.search_seconds / cost.search_seconds:.1f}x",
                f"{cost.selection_seconds / cost.worker_seconds:.0%}",
                f"{cost.wall_seconds:.0f} s",
                f"{full.wall_seconds / cost.wall_seconds:.1f}x",
                f"{saving.search:.1f}x, {saving.study:.1f}x" if saving else "",
                f"{study.final.test_accuracy:.2%}",
                f"{max(trial.worker.peak_memory_bytes for trial in trials) / 1e9:.2f} GB",
            ]
        )
    print(hardware("cpu"), "\n")
    header = ["Algorithm", "Subset", "Search", "Speed-up", "Selection", "Whole study", "Speed-up"]
    print_table([*header, "Estimated", "Test accuracy", "Largest worker"], rows)


if __name__ == "__main__":
    main()
