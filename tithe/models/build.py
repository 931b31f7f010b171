"""Building a model from its name and configuration."""

from torch import nn

from tithe.data.dataset import DataInfo
from tithe.errors import TitheError
from tithe.hyperparameters import Config
from tithe.models.catalog import BUILTIN_MODELS, settings_of
from tithe.user_code import find_function


def build_model(name: str, config: Config, data: DataInfo) -> nn.Module:
    """Build a built-in model, or the user's `module:function`."""
    if name in BUILTIN_MODELS and (data.kind == "structured" or len(data.target_shape) > 1):
        needs = "takes one input" if data.kind == "structured" else "gives a vector for each row"
        raise TitheError(f"{name} {needs}; give a model of your own, as module:function")
    if name in BUILTIN_MODELS and data.tokens:
        raise TitheError(f"{name} cannot read token ids; give a model of your own, as module:function")
    if name in BUILTIN_MODELS and name != "mlp" and len(data.shape) != 3:
        raise TitheError(f"{name} needs images, and these inputs have the shape {data.shape}; try mlp")
    defaults = {key: setting.default for key, setting in settings_of(name).items()}  # older exports lack some
    builder = find_function(BUILTIN_MODELS[name].builder if name in BUILTIN_MODELS else name)
    model = builder(defaults | config, data)
    if not isinstance(model, nn.Module):
        raise TitheError(f"{name} returned {type(model).__name__}, not a torch.nn.Module")
    return model
