"""What `search.learn_from` saves, on TaskSet's recorded curves (Metz et al., 2020). Resumable.

An earlier study of one task is followed by studies of another. For an unrelated task, the first one's axes
are shuffled and mirrored. Between the recorded configurations, randomised trees interpolate the curves.
"""

import argparse
import functools
import itertools
import statistics
from pathlib import Path

import numpy as np
import pandas
from sklearn.ensemble import ExtraTreesRegressor
from threadpoolctl import threadpool_limits

from benchmarks.common import RUNS, print_table, resumable
from tithe.records.measurements import Measurement
from tithe.records.trials import Outcome
from tithe.search.findings import findings
from tithe.search.schedulers.study import StudyScheduler
from tithe.search.searchers.encoding import Encoding
from tithe.search.simulator import simulate
from tithe.spec import parse_spec
from tithe.spec.plan import make_plan

RANGES = {  # as the configurations were drawn
    "learning_rate": (1e-8, 10),
    "one_minus_beta1": (1e-4, 1),
    "one_minus_beta2": (1e-6, 1),
    "epsilon": (1e-10, 1e3),
    "l1": (1e-8, 10),
    "l2": (1e-8, 10),
    "linear_decay": (1e-7, 1e-4),
    "exponential_decay": (1e-6, 1e-3),
}
SPACE = {
    name: {"low": low, "high": high, "log": True, "type": "float"} for name, (low, high) in RANGES.items()
}
# The earlier study's has two keys fixed, and has narrower rates.
EARLIER_SPACE = SPACE | {
    "learning_rate": SPACE["learning_rate"] | {"low": 1e-6, "high": 1},
    "linear_decay": 3e-6,
}
EARLIER_SPACE |= {"exponential_decay": 3e-5}
EPOCHS, WORST_LOSS, TASKS, WORKERS = 50, 1.0, 4, 2
EARLIER_TRIALS = 40
ARMS = [
    *(("cold", trials) for trials in (2, 10, 20, 40)),
    *(("related", trials) for trials in (2, 10, 20)),
    *(("unrelated", trials) for trials in (20, 40)),
]


def plan_of(space, trials, seed):
    search = {"space": space, "trials": trials, "max_epochs": EPOCHS}
    document = {"data": "digits", "model": "a:b", "objective": "loss", "search": search, "seed": seed}
    return make_plan(parse_spec(document | {"final": {"top": 1}}, Path.cwd()), None, gpu=False)


ENCODING = Encoding(plan_of(SPACE, 1, 0).search)


@functools.cache
def curves(path, task):
    """A function from a point to its curve."""
    table = pandas.read_csv(path)
    table = table[table.task == sorted(set(table.task))[task]]
    losses = (
        table.pivot(index="config", columns="epoch", values="loss").fillna(WORST_LOSS).clip(upper=WORST_LOSS)
    )
    configs = table[table.epoch == 0].eval("one_minus_beta1 = 1 - beta1\none_minus_beta2 = 1 - beta2")
    points = [ENCODING.encode(each) for each in configs.sort_values("config").to_dict("records")]
    trees = ExtraTreesRegressor(20, random_state=0).fit(np.array(points), losses.to_numpy()).estimators_
    return lambda point: np.mean([each.predict(point[None].astype("f"), False)[0] for each in trees], axis=0)


def run_study(plan, curve_at):
    def run(job):
        length = job.epochs * (job.fraction or 1)
        loss = np.interp(length, range(EPOCHS + 1), curve_at(ENCODING.encode(job.config)))
        return Outcome(measurements=[Measurement({"loss": float(loss)}, job.epochs)], seconds=length)

    return simulate(StudyScheduler(plan), run, WORKERS)


def compare(path, source, target, seed):
    """For each arm, the search's cost in trainings and the winner's last loss."""
    with threadpool_limits(1):
        source_curve, target_curve = curves(path, source), curves(path, target)
        rng, plan = np.random.default_rng(seed), plan_of(EARLIER_SPACE, EARLIER_TRIALS, 1000 + seed)
        axes, mirrored = rng.permutation(len(SPACE)), rng.random(len(SPACE)) < 0.5
        sources = {
            "related": source_curve,
            "unrelated": lambda point: source_curve(abs(mirrored - point[axes])),
        }
        earlier = {kind: [findings(run_study(plan, curve), plan)] for kind, curve in sources.items()}
        results = []
        for kind, trials in ARMS:
            plan = plan_of(SPACE, trials, seed).model_copy(update={"earlier": earlier.get(kind, [])})
            *search, final = run_study(plan, target_curve)
            results.append((sum(each.length for each in search) / EPOCHS, final.validation_score))
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", help="TaskSet's curves as a CSV, with a row for each task, config and epoch")
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--seeds", type=int, default=5, help="for each of the 12 ordered pairs of tasks")
    parser.add_argument("--processes", type=int, default=2)
    args = parser.parse_args()
    pairs = list(itertools.permutations(range(TASKS), 2)) * args.seeds
    runs = [(args.table, *pair, seed) for seed, pair in enumerate(pairs, args.first_seed)]
    costs, losses = np.array(
        list(resumable(RUNS / "transfer.jsonl", compare, runs, args.processes).values())
    ).T
    rows = []
    for (kind, trials), cost, own in zip(ARMS, costs, losses, strict=True):
        rows.append([kind, trials, f"{cost.mean():.2f}", f"{own.mean():.3f}"])
        for cold in (20, 40):
            gaps = own - losses[ARMS.index(("cold", cold))]
            rows[-1].append(f"{gaps.mean():+.3f} ± {statistics.stdev(gaps) / len(gaps) ** 0.5:.3f}")
    header = [
        "Start",
        "Trials",
        "Search, in trainings",
        "Winner's loss",
        "Against cold, 20",
        "Against cold, 40",
    ]
    print_table(header, rows)


if __name__ == "__main__":
    main()
