"""What a search of a cell space, or by a supernet, takes where its spec is silent."""

from typing import Any

from tithe.models.cell_spaces import Family
from tithe.spec.search import ChoiceSearch, OverCells
from tithe.spec.study import StudySpec

# How each space's authors train a finished architecture.
FINAL_RECIPES: dict[Family, dict[str, Any]] = {
    "nas-bench-201": {"lr": 0.1, "nesterov": True, "weight_decay": 5e-4, "batch_size": 256},
    "darts": {
        "lr": 0.025,
        "weight_decay": 3e-4,
        "batch_size": 96,
        "clip_norm": 5.0,
        "cutout": 0.5,
        "drop_path": 0.2,
        "auxiliary": 0.4,
    },
}

# By family and by whether trials get a GPU.
_SEARCH_KEYS = ("channels", "cells", "repeats", "epochs", "tune_epochs", "playoff_epochs")
_SEARCH = {
    ("nas-bench-201", False): (8, 1, 6, 8, 1, 5),
    ("nas-bench-201", True): (16, 5, 4, 100, 5, 10),
    ("darts", False): (8, 3, 2, 10, 1, 5),
    ("darts", True): (16, 8, 4, 50, 5, 10),
}
_OVER_CHOICES = {"repeats": 3, "epochs": 10, "tune_epochs": 1, "playoff_epochs": 2}
_FINAL = {  # channels, cells, epochs
    ("nas-bench-201", False): (16, 1, 12),
    ("nas-bench-201", True): (16, 5, 200),
    ("darts", False): (16, 5, 12),
    ("darts", True): (36, 20, 100),
}


def default_augmentation(source: str) -> list[Any]:
    """Return a cell search's augmentation for a source."""
    return ["crop"] if source in ("digits", "mnist") else ["crop", "flip"]  # a mirrored digit is no digit


def sized_for(spec: StudySpec, gpu: bool) -> StudySpec:
    """The spec with every size settled. Those that it already gives are kept."""
    if isinstance(spec.search, ChoiceSearch):
        return _with_sizes(spec, _OVER_CHOICES)
    if not isinstance(spec.search, OverCells):
        return spec
    spec = _with_sizes(spec, dict(zip(_SEARCH_KEYS, _SEARCH[spec.network, gpu], strict=True)))
    channels, cells, epochs = _FINAL[spec.network, gpu]
    final = {
        "config": {"channels": channels, "cells": cells} | spec.final.config,
        "epochs": spec.final.epochs or epochs,
    }
    return spec.model_copy(update={"final": spec.final.model_copy(update=final)})


def _with_sizes(spec: StudySpec, defaults: dict[str, int]) -> StudySpec:
    sizes = {key: value for key, value in defaults.items() if getattr(spec.search, key, None) == "auto"}
    return spec.model_copy(update={"search": spec.search.model_copy(update=sizes)})
