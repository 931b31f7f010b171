"""What each built-in model is called and reads. Free of torch, so specs can be checked without it."""

from dataclasses import dataclass
from typing import Any

from tithe.hyperparameters import Setting, amount, one_of, proportion, whole_number
from tithe.models import notation
from tithe.models.cell_spaces import BENCH_EDGES, CONV3, DARTS_EDGES, SEP3, Family


@dataclass(frozen=True)
class BuiltinModel:
    """A built-in model's builder, settings and default search spaces."""

    builder: str
    settings: dict[str, Setting]
    sgd_space: dict[str, Any]  # around the keys' own defaults
    recipe: dict[str, Any] | None = None  # a better space, whose centre is a good configuration


def _architecture(family: Family, default: str) -> Setting:
    def objection(value: Any) -> str | None:
        try:
            notation.read(family, str(value))
        except ValueError as error:
            return str(error)
        return None

    return Setting(default, object, objection)


_ALL_CONVOLUTIONS = notation.write("nas-bench-201", [(edge, CONV3) for edge in BENCH_EDGES])
_ALL_SEPARABLE = notation.write("darts", [(edge, SEP3) for edge in DARTS_EDGES if edge.source < 2])

_OPTIMIZER_SPACE = {
    "lr": {"low": 3e-3, "high": 0.2, "log": True},
    "weight_decay": {"low": 1e-5, "high": 3e-3, "log": True},
}
_TRAINING_SPACE = _OPTIMIZER_SPACE | {"dropout": {"low": 0.0, "high": 0.5}}
_MUON = {"optimizer": "muon", "schedule": "linear", "lr": {"low": 4e-3, "high": 0.02, "log": True}}

BUILTIN_MODELS = {
    "cnn": BuiltinModel(
        builder="tithe.models.networks:cnn",
        settings={
            "blocks": whole_number(2, 1, 6),
            "channels": whole_number(16, 1, 1024),
            "hidden": whole_number(128, 1, 16_384),
            "dropout": proportion(0.2),
        },
        sgd_space=_TRAINING_SPACE
        | {"channels": {"choices": [8, 16, 24]}, "hidden": {"low": 32, "high": 256, "log": True}},
        recipe=_MUON
        | {
            "weight_decay": {"low": 0.2, "high": 1.5, "log": True},
            "dropout": {"low": 0.0, "high": 0.2},
            "batch_size": 128,
        },
    ),
    "plain-cnn": BuiltinModel(
        builder="tithe.models.networks:plain_cnn", settings={}, sgd_space=_OPTIMIZER_SPACE
    ),
    "mlp": BuiltinModel(
        builder="tithe.models.networks:mlp",
        settings={
            "layers": whole_number(2, 0, 32),
            "hidden": whole_number(256, 1, 16_384),
            "dropout": proportion(0.1),
            "activation": one_of("relu", "silu"),
            "embedding": whole_number(0, 0, 256),
        },
        sgd_space=_TRAINING_SPACE
        | {"layers": {"low": 1, "high": 3}, "hidden": {"low": 32, "high": 512, "log": True}},
        recipe=_MUON
        | {
            # Short runs favour less of both, and a full training then overfits a noisy table.
            "weight_decay": {"low": 0.2, "high": 0.8, "log": True},
            "dropout": {"low": 0.05, "high": 0.2},
            "batch_size": 256,
            "hidden": 128,
            "activation": "silu",
            "embedding": 4,
        },
    ),
    "nas-bench-201": BuiltinModel(
        builder="tithe.models.cell_networks:bench_network",
        settings={
            "architecture": _architecture("nas-bench-201", _ALL_CONVOLUTIONS),
            "channels": whole_number(16, 2, 256),
            "cells": whole_number(1, 1, 50),
        },
        sgd_space=_OPTIMIZER_SPACE,
    ),
    "darts": BuiltinModel(
        builder="tithe.models.cell_networks:darts_network",
        settings={
            "architecture": _architecture("darts", _ALL_SEPARABLE),
            "channels": whole_number(16, 2, 256),
            "cells": whole_number(5, 3, 50),
            "drop_path": proportion(0.0),
            "auxiliary": amount(0.0),
        },
        sgd_space=_OPTIMIZER_SPACE,
    ),
}


def settings_of(model: str) -> dict[str, Setting]:
    """Return a built-in model's settings. A user's model has none, and may read any key."""
    return BUILTIN_MODELS[model].settings if model in BUILTIN_MODELS else {}
