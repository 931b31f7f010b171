"""What the service costs beside the training: idle workers, start-up, and the commands' own time."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

from benchmarks.common import hardware, median_seconds, print_table
from benchmarks.race.entrants import study_document
from benchmarks.race.setup import Entry
from benchmarks.service import benchmark_service
from benchmarks.small_images import add_folder_arguments

DATA = "fashion-mnist"
# Hyperband makes the same choices however many workers it has, so both studies do the same work.
SEARCH = {
    "search": {"algorithm": "hyperband", "min_epochs": 3, "max_epochs": 27},
    "final": {"top": 0},
}


def command_seconds(*arguments):
    command = [sys.executable, "-m", "tithe", *arguments]
    return median_seconds(
        lambda: subprocess.run(command, check=True, capture_output=True), torch.device("cpu")
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_folder_arguments(parser, [DATA])
    document = study_document(Entry(DATA, getattr(parser.parse_args(), DATA), 10, "", ""), SEARCH)
    print(hardware("cpu"), "\n")
    with tempfile.TemporaryDirectory() as home:
        (spec := Path(home, "study.json")).write_text(json.dumps(document))
        answers = [f"{command_seconds(*arguments):.2f} s" for arguments in (["--help"], ["check", str(spec)])]
        with benchmark_service(Path(home)) as run:
            studies = {
                count: run(document | {"resources": {"gpus": 0, "parallel": count}}) for count in (1, 2)
            }
    rows = []
    for workers, (study, trials) in studies.items():
        cost, first = study.cost, min(trial.started_at for trial in trials) - study.created_at
        rows.append(
            [
                workers,
                f"{first.total_seconds():.1f} s",
                f"{cost.search_seconds:.1f} s",
                f"{studies[1][0].cost.search_seconds / cost.search_seconds:.2f}x",
                f"{cost.worker_seconds / (workers * cost.search_seconds):.0%}",
            ]
        )
    print_table(["Workers", "To the first trial", "Search", "Speed-up", "Busy"], rows)
    print_table(["tithe --help", "tithe check"], [answers])


if __name__ == "__main__":
    main()
