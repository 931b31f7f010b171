"""The default `mlp` study against scikit-learn's default HistGradientBoosting, on six public tables."""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import stats
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from benchmarks.common import RUNS, hardware, print_table, resumable
from tithe.settings import Home
from tithe.spec import parse_spec
from tithe.workers.study_data import load_splits

ADULT_COLUMNS = [
    *("age", "workclass", "fnlwgt", "education", "education-num", "marital-status", "occupation"),
    *("relationship", "race", "sex", "capital-gain", "capital-loss", "hours-per-week", "country", "income"),
]
TABLES = {
    "Titanic": {"source": "titanic-train.csv", "label": "Survived"},
    "Telco churn": {"source": "Telco-Customer-Churn.csv", "label": "Churn"},
    "Adult": {"source": "adult.data.gz", "label": "income", "columns": ADULT_COLUMNS},
    "Ames": {"source": "ames-train.csv", "label": "SalePrice", "task": "regression"},
    "Bike hires": {
        "source": "hour.csv",
        "label": "cnt",
        "task": "regression",
        "ignore": ["casual", "registered"],
    },
    "California housing": {"source": "housing.csv", "label": "median_house_value", "task": "regression"},
}
FIRST_SEED = 10  # the recipe was chosen on seeds 0 and 1


def document(folder, table, seed):
    data = TABLES[table] | {"source": str(Path(folder, TABLES[table]["source"]))}
    return {"data": data, "model": "mlp", "seed": seed}


def splits_of(folder, table, seed, home):
    return load_splits(parse_spec(document(folder, table, seed), Path(folder)), Home(Path(home)), "boosting")


def boosting_error(splits, seed, scored):
    """Fit to the training and guide rows, with categories and gaps as they are."""
    info, fitted = splits.info, (splits.train, splits.guide)
    regression = info.task == "regression"
    model = (HistGradientBoostingRegressor if regression else HistGradientBoostingClassifier)(
        categorical_features=["categories" in column for column in info.columns], random_state=seed
    )
    model.fit(
        np.concatenate([each.examples.inputs[each.rows] for each in fitted]),
        np.concatenate([each.labels for each in fitted]),
    )
    predicted = model.predict(scored.examples.inputs[scored.rows])
    if regression:
        return float(np.sqrt(np.mean((predicted - scored.labels) ** 2)))
    return 100 * float(np.mean(predicted != scored.labels))


def compare(folder, table, seed):
    with tempfile.TemporaryDirectory() as home:
        (spec := Path(home, "study.json")).write_text(json.dumps(document(folder, table, seed)))
        command = [sys.executable, "-m", "tithe", "run", str(spec), "--inline", "--json"]
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        run = subprocess.run(command, env=os.environ | {"TITHE_HOME": home}, check=True, capture_output=True)
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        study, splits = json.loads(run.stdout), splits_of(folder, table, seed, home)
        assert study["data"]["fingerprint"] == splits.fingerprint
        metrics, started = study["final"]["test_metrics"], time.process_time()
        return {
            "rows": sum(study["data"]["rows"].values()),
            "tithe": metrics["rmse"] if "rmse" in metrics else 100 * (1 - metrics["accuracy"]),
            "tithe_seconds": seconds,
            "boosting": boosting_error(splits, seed, splits.test),
            "boosting_seconds": time.process_time() - started,
        }


def summary(table, runs):
    mean = {key: statistics.mean(run[key] for run in runs) for key in runs[0]}
    changes = [(run["tithe"] - run["boosting"]) / mean["boosting"] for run in runs]
    margin = stats.t.ppf(0.975, len(runs) - 1) * stats.sem(changes) if len(runs) > 1 else float("nan")
    digits, unit = 0 if mean["boosting"] > 1000 else 1, "" if "task" in TABLES[table] else "%"
    return [
        table,
        f"{mean['rows']:,.0f}",
        *(f"{mean[key]:,.{digits}f}{unit}" for key in ("tithe", "boosting")),
        f"{statistics.mean(changes):+.1%} ± {margin:.1%}",
        f"{mean['tithe_seconds']:.0f} s",
        f"{mean['boosting_seconds']:.1f} s",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda name: str(Path(name).resolve()), help="with the tables' files")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    args = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    runs = [(args.folder, table, FIRST_SEED + each) for each in range(args.seeds) for table in args.tables]
    results = resumable(RUNS / "boosting.jsonl", compare, runs, processes=1)
    print(hardware("cpu"), "\n")
    print_table(
        ["Table", "Rows", "Tithe", "Boosting", "Change in error", "Tithe's CPU time", "Boosting's"],
        [summary(table, [results[run] for run in runs if run[1] == table]) for table in args.tables],
    )


if __name__ == "__main__":
    main()
