"""NAS-Bench-201 on CIFAR-10 at a CPU size: single searches by selector and subset size, and whole studies.

The table of accuracies is opened only after every search has ended. Resumable: results are kept in --home.
"""

import argparse
import csv
import hashlib
import json
import multiprocessing
import statistics
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.common import hardware, print_table
from benchmarks.service import add_home_argument, benchmark_service
from tithe.models.cell_spaces import CONV3
from tithe.models.notation import BENCH_FORM
from tithe.records.jobs import Job
from tithe.selectors.base import LocalSolver
from tithe.settings import Home
from tithe.spec import parse_spec
from tithe.spec.cell_defaults import sized_for
from tithe.store.files import Files
from tithe.workers.runner import JobRunner

SEEDS = range(100, 105)
FEWER_SEEDS = SEEDS[:2]
STUDY_SEEDS = range(200, 203)
METHODS = {  # subset, search, seeds
    "All the data": ({"selector": "full"}, {}, FEWER_SEEDS),
    "Random, fixed": ({"selector": "random", "refresh": "never"}, {}, SEEDS),
    "Random, redrawn": ({"selector": "random"}, {}, SEEDS),
    "Facility location": ({"selector": "facility-location"}, {}, SEEDS),
    "Entropy": ({"selector": "entropy"}, {}, SEEDS),
    "GradMatch": ({"selector": "gradmatch"}, {}, SEEDS),
    "GLISTER": ({}, {}, SEEDS),
    "GLISTER, largest alpha": ({}, {"discretise": "largest-alpha"}, SEEDS),
}
FRACTIONS = {0.01: SEEDS, 0.02: SEEDS, 0.05: SEEDS, 0.1: SEEDS, 0.2: SEEDS, 0.5: FEWER_SEEDS}


def document(folder, seed, subset, search):
    return {
        "name": f"cifar10-nas-{seed}",
        "seed": seed,
        "data": {"source": folder, "resize": 16, "validation": 0.5},
        "search": {"algorithm": "darts-pt", "space": "nas-bench-201"} | search,
        "subset": subset,
        "final": {"top": 0},
        "resources": {"cpus": 1, "gpus": 0, "parallel": 2},
    }


def single_search(folder, spec_document):
    """The job that a study's first repeat runs, on one core. Its time includes all selection."""
    spec = sized_for(parse_spec(spec_document, Path.cwd()), gpu=False)
    identity = repr((spec.seed, spec.data, spec.subset, spec.search.epochs, spec.search.method()))
    kept = folder / "searches" / f"{hashlib.sha256(identity.encode()).hexdigest()[:16]}.json"
    if not kept.exists():
        job = Job(0, "search", 0, {}, "supernet", spec.search.epochs, spec.search.epochs)
        files = Files(kept.with_suffix(""))
        files.create()
        outcome = JobRunner(spec, Home(folder), files, "single", gpus=0).run(job, LocalSolver())
        if outcome.failure:
            raise RuntimeError(outcome.error)
        kept.parent.mkdir(exist_ok=True)
        kept.write_text(json.dumps([outcome.architecture, outcome.seconds]))
    return json.loads(kept.read_text())


def run_searches(pool, args, arms):
    started = {
        name: [
            pool.apply_async(single_search, (args.home, document(args.data, seed, *arm))) for seed in seeds
        ]
        for name, (*arm, seeds) in arms.items()
    }
    return {name: [result.get() for result in results] for name, results in started.items()}


def summary(results, table):
    scores = [table[architecture] for architecture, _ in results]
    return (
        statistics.mean(scores),
        statistics.stdev(scores),
        statistics.mean(seconds for _, seconds in results),
    )


def print_results(heading, arms, table, full_seconds):
    rows = []
    for name, results in arms.items():
        mean, deviation, seconds = summary(results, table)
        rows.append(
            [
                name,
                f"{mean:.2f} ± {deviation:.2f}",
                f"{seconds:.0f} s",
                f"{full_seconds / seconds:.1f}x",
                len(results),
            ]
        )
    print_table([heading, "Table accuracy", "Time", "Speed-up", "Seeds"], rows)


def plot_sizes(by_size, table, baselines, path):
    figure = Figure(figsize=(6, 3.4), layout="constrained")
    axes = figure.subplots()
    means, _, seconds = zip(*(summary(results, table) for results in by_size.values()), strict=True)
    axes.plot(list(by_size), means, marker="o", label="mean")
    points = [
        (share, table[architecture]) for share, results in by_size.items() for architecture, _ in results
    ]
    axes.scatter(*zip(*points, strict=True), s=10, alpha=0.5, label="one search")
    for name, style in [("Every edge a 3x3 convolution", "--"), ("Median cell", ":")]:
        axes.axhline(baselines[name], color="grey", linestyle=style, label=name.lower())
    axes.set(
        xscale="log", xlabel="Subset, and one search's time on one core", ylabel="NAS-Bench-201 accuracy (%)"
    )
    axes.set_xticks(
        list(by_size), [f"{share:.0%}\n{each:.0f} s" for share, each in zip(by_size, seconds, strict=True)]
    )
    axes.minorticks_off()
    axes.legend(fontsize="small")
    figure.savefig(path, dpi=120)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a folder with CIFAR-10 as Parquet files")
    parser.add_argument("table", type=Path, help="a CSV of NAS-Bench-201 with the columns arch and cifar10")
    parser.add_argument("--plot", type=Path, default="docs/subset-size.png")
    add_home_argument(parser)
    args = parser.parse_args()
    with benchmark_service(args.home) as run:
        studies = [run(document(args.data, seed, {}, {}))[0] for seed in STUDY_SEEDS]
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        by_method = run_searches(pool, args, METHODS)
        sizes = {share: ({"fraction": share}, {}, seeds) for share, seeds in FRACTIONS.items()}
        by_size = run_searches(pool, args, sizes) | {1: by_method["All the data"]}

    with args.table.open(newline="") as file:
        table = {row["arch"]: float(row["cifar10"]) for row in csv.DictReader(file)}
    baselines = {
        "Median cell": statistics.median(table.values()),
        "Every edge a 3x3 convolution": table[BENCH_FORM.format(*[CONV3] * 6)],
        "Best cell": max(table.values()),
    }
    found = [(study.best.architecture, study.cost.wall_seconds) for study in studies]
    *_, full_seconds = summary(by_size[1], table)
    print(hardware("cpu"), "\n")
    print_results("One search", by_method, table, full_seconds)
    print_table(
        ["No search", "Table accuracy"], [[name, f"{score:.2f}"] for name, score in baselines.items()]
    )
    print_results(
        "GLISTER at", {f"{share:.0%}": results for share, results in by_size.items()}, table, full_seconds
    )
    rows = [
        [seed, f"{table[cell]:.2f}", f"{seconds:.0f} s", cell]
        for seed, (cell, seconds) in zip(STUDY_SEEDS, found, strict=True)
    ]
    mean, _, seconds = summary(found, table)
    print_table(
        ["Whole study", "Table accuracy", "Time", "Cell"],
        [*rows, ["Mean", f"{mean:.2f}", f"{seconds:.0f} s", ""]],
    )
    plot_sizes(by_size, table, baselines, args.plot)


if __name__ == "__main__":
    main()
