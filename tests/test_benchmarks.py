"""The benchmarks take too long to run here, but they must keep up with the code that they measure."""

import importlib
import re
import sys

import pytest
import torch

from benchmarks import gpu, nas, ranking
from benchmarks.race.entrants import study_document
from benchmarks.race.report import frame_of, paired_ratio
from benchmarks.race.tasks import TASKS, Entry
from tests.specs import ROOT
from tithe.spec import parse_spec

COMMANDS = set(re.findall(r"python -m (benchmarks\.\w+)(.*)", (ROOT / "docs/benchmarks.md").read_text()))


@pytest.mark.parametrize(("name", "arguments"), sorted(COMMANDS))
def test_a_documented_command_exists_and_has_its_options(name, arguments, monkeypatch, capsys):
    module = importlib.import_module(name)
    module = importlib.import_module(f"{name}.__main__") if hasattr(module, "__path__") else module
    monkeypatch.setattr(sys, "argv", [name, "--help"])
    with pytest.raises(SystemExit, match="0"):
        module.main()
    assert set(re.findall(r"--[\w-]+", arguments)) <= set(re.findall(r"--[\w-]+", capsys.readouterr().out))


@pytest.mark.parametrize("name", TASKS)
def test_the_races_studies_are_valid_and_train_for_as_long_as_its_peers(name, tmp_path):
    (path := tmp_path / "data.csv").touch()
    document = study_document(Entry(name, str(tmp_path if name == "fashion" else path), 0, ""))
    assert parse_spec(document, tmp_path).final.epochs == TASKS[name].epochs


def test_the_races_ratios_are_paired_by_task_and_seed_and_allow_for_the_machines_pace():
    runs = [
        {"entrant": name, "task": task, "seed": seed, "seconds": size * factor * pace, "pace": size * pace}
        for name, factor, pace in (("Tithe", 1, 1), ("Optuna", 5, 2))
        for task, size in (("fashion", 1), ("cifar", 30))
        for seed in range(3)
    ]
    ratios, pairs = paired_ratio(frame_of(runs[1:]), "Optuna", "Tithe", "seconds")
    assert (list(ratios), pairs) == (pytest.approx([5, 5, 5]), 5)


def test_the_ranking_benchmark_draws_its_configurations():
    assert len({each["lr"] for each in ranking.configurations()}) == ranking.CONFIGURATIONS


def test_a_single_architecture_search_runs(tmp_path, home):
    document = nas.document("digits", 0, {}, {"epochs": 1, "tune_epochs": 0})
    document["data"]["resize"] = 8
    architecture, _seconds = nas.single_search(home.root, document)
    assert architecture.count("~") == 6


def test_the_gpu_benchmarks_search_runs_on_a_cpu_when_small(monkeypatch, capsys):
    monkeypatch.setitem(gpu.supernet.FULL_SIZE, gpu.SPACE, {"channels": 2, "cells": 1})
    gpu.time_search(torch.device("cpu"), 100, epochs=2, tune_epochs=0, plain_step=500)
    assert "| 1000 s |" in capsys.readouterr().out
