"""Building a model from its name and configuration."""

from collections.abc import Callable
from typing import Any

from torch import nn

from tithe.data.dataset import DataInfo
from tithe.errors import TitheError
from tithe.hyperparameters import ARCHITECTURE, Config
from tithe.models.catalog import BUILTIN_MODELS, settings_of
from tithe.models.choices import choose, recording
from tithe.user_code import find_function


def build_model(name: str, config: Config, data: DataInfo) -> nn.Module:
    """Build a built-in model, or the user's `module:function` with the options that `config` chooses."""
    return _as_configured(build_with_choices(name, config, data), config)


def build_from(builder: Callable[..., Any], config: Config, data: DataInfo) -> nn.Module:
    """As `build_model`, from the user's function itself. Exports hold this function's name."""
    return _as_configured(builder(config, data), config)


def build_with_choices(name: str, config: Config, data: DataInfo) -> nn.Module:
    """Build a model, and leave each Choice in it."""
    if name in BUILTIN_MODELS and (data.kind == "structured" or len(data.target_shape) > 1):
        needs = "takes one input" if data.kind == "structured" else "gives a vector for each row"
        raise TitheError(f"{name} {needs}; give a model of your own, as module:function")
    if name in BUILTIN_MODELS and data.tokens:
        raise TitheError(f"{name} cannot read token ids; give a model of your own, as module:function")
    if name in BUILTIN_MODELS and name != "mlp" and len(data.shape) != 3:
        raise TitheError(f"{name} needs images, and these inputs have the shape {data.shape}; try mlp")
    defaults = {key: setting.default for key, setting in settings_of(name).items()}  # older exports lack some
    builder = find_function(BUILTIN_MODELS[name].builder if name in BUILTIN_MODELS else name)
    with recording(None):  # a builder may run its layers, to learn their sizes
        model = builder(defaults | config, data)
    if not isinstance(model, nn.Module):
        raise TitheError(f"{name} returned {type(model).__name__}, not a torch.nn.Module")
    return model


def _as_configured(model: nn.Module, config: Config) -> nn.Module:
    architecture = config.get(ARCHITECTURE)  # a model with no choices may have its own use for the key
    return choose(model, architecture if isinstance(architecture, dict) else {})
