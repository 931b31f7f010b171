"""What each built-in model is called and reads. Free of torch, so specs can be checked without it."""

from dataclasses import dataclass
from typing import Any

from tithe.hyperparameters import Setting, proportion, whole_number


@dataclass(frozen=True)
class BuiltinModel:
    builder: str
    settings: dict[str, Setting]
    space: dict[str, Any]


_TRAINING_SPACE = {
    "lr": {"low": 3e-3, "high": 0.2, "log": True},
    "weight_decay": {"low": 1e-5, "high": 3e-3, "log": True},
    "dropout": {"low": 0.0, "high": 0.5},
}

BUILTIN_MODELS = {
    "cnn": BuiltinModel(
        builder="tithe.models.networks:cnn",
        settings={
            "blocks": whole_number(2, 1, 6),
            "channels": whole_number(16, 1, 1024),
            "hidden": whole_number(128, 1, 16_384),
            "dropout": proportion(0.2),
        },
        space=_TRAINING_SPACE
        | {"channels": {"choices": [8, 16, 24]}, "hidden": {"low": 32, "high": 256, "log": True}},
    ),
    "mlp": BuiltinModel(
        builder="tithe.models.networks:mlp",
        settings={
            "layers": whole_number(2, 0, 32),
            "hidden": whole_number(256, 1, 16_384),
            "dropout": proportion(0.1),
        },
        space=_TRAINING_SPACE
        | {"layers": {"low": 1, "high": 3}, "hidden": {"low": 32, "high": 512, "log": True}},
    ),
}


def settings_of(model: str) -> dict[str, Setting]:
    """Empty for a user's model, which may read any key."""
    return BUILTIN_MODELS[model].settings if model in BUILTIN_MODELS else {}
