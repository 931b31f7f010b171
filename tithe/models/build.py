import pkgutil
from collections.abc import Callable

from torch import nn

from tithe.data.dataset import DataInfo
from tithe.errors import TitheError
from tithe.hyperparameters import Config
from tithe.models.catalog import BUILTIN_MODELS


def build_model(name: str, config: Config, data: DataInfo) -> nn.Module:
    """Build a built-in model, or the user's `module:function`."""
    path = BUILTIN_MODELS[name].builder if name in BUILTIN_MODELS else name
    builder: Callable[[Config, DataInfo], object] = pkgutil.resolve_name(path)
    model = builder(dict(config), data)
    if not isinstance(model, nn.Module):
        raise TitheError(f"{name} returned {type(model).__name__}, not a torch.nn.Module")
    return model
