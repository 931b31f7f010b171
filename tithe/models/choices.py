"""Alternatives inside a user's network: marking them, finding them and choosing among them."""

import math
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import nn

from tithe.errors import TitheError
from tithe.hyperparameters import Value

Chosen = dict[str, Value]  # an option for each choice, by name


class _Job(threading.local):  # a worker may run several, each in its own thread
    chosen: Chosen | None = None  # None outside a study


_job = _Job()


class ChoiceError(TitheError):
    """A network's choices cannot be searched as they are."""


class Choice(nn.Module):
    """Alternatives for one place in a network, for a study to search. Outside a study it is its first option.

    Args:
        options: Modules by name or number. All take the same inputs, and return the same shapes. An option
            may hold further choices.
        name: The choice's key in `best.architecture`. Choices with one name take the same option.

    Example:
        >>> Choice({"conv3": nn.Conv2d(8, 8, 3, padding=1), "skip": nn.Identity()}, name="block1")
    """

    def __init__(self, options: Mapping[Any, nn.Module], name: str) -> None:
        super().__init__()
        if not isinstance(name, str) or not name:
            raise ChoiceError(f"a Choice's name must be text, not {name!r}")
        if not isinstance(options, Mapping | nn.ModuleDict) or not options:
            raise ChoiceError(f"choice {name}: its options must be a dict of modules, with at least one")
        for key, option in options.items():
            if not (type(key) in (str, int, bool) or (type(key) is float and math.isfinite(key))):
                raise ChoiceError(f"choice {name}: an option's key must be text or a number, not {key!r}")
            if not isinstance(option, nn.Module):
                raise ChoiceError(f"choice {name}: {key} is a {type(option).__name__}, not a torch.nn.Module")
        self.name, self.keys = name, tuple(options.keys())
        self.options = nn.ModuleList(options.values())  # a ModuleDict would refuse keys such as "half"
        self.run: Callable[[Choice, Any, Any], Any] | None = None

    def option(self, key: Value) -> nn.Module:
        """Return one of the options."""
        if key not in self.keys:
            raise ChoiceError(f"choice {self.name} has no option {key!r}, but only {list(self.keys)}")
        return self.options[self.keys.index(key)]

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if self.run:
            return self.run(self, args, kwargs)
        if _job.chosen is not None and self.training and torch.is_grad_enabled():
            raise ChoiceError(
                f"choice {self.name} is no part of the search, so every trial would train its first option. "
                "It must be a submodule of what the spec's `model` returns, and a loop of your own must take "
                "that from trial.build_model()"
            )
        return self.options[0](*args, **kwargs)

    def extra_repr(self) -> str:
        return f"{self.name}: {', '.join(map(str, self.keys))}"


class Place(NamedTuple):
    """A Choice in a network, and the options of other choices that it lies inside."""

    name: str
    keys: tuple[Value, ...]
    inside: Chosen


def places_in(module: nn.Module, inside: Chosen | None = None) -> Iterator[Place]:
    """Yield every Choice that some architecture has, each before those that it holds."""
    inside = inside or {}
    if not isinstance(module, Choice):
        for child in module.children():
            yield from places_in(child, inside)
        return
    yield Place(module.name, module.keys, inside)
    for key, option in zip(module.keys, module.options, strict=True):
        if inside.get(module.name, key) == key:
            yield from places_in(option, inside | {module.name: key})


def run_choices_by(model: nn.Module, run: Callable[[Choice, Any, Any], Any]) -> None:
    """Have each Choice in the model call `run(choice, args, kwargs)`, in place of its first option."""
    for module in model.modules():
        if isinstance(module, Choice):
            module.run = run


def choose(model: nn.Module, architecture: Mapping[str, Value]) -> nn.Module:
    """Put the architecture's option in the place of each Choice, and return the model.

    The model is changed in place. Names that it does not have are ignored.
    """
    while isinstance(model, Choice):
        if model.name not in architecture:
            raise ChoiceError(
                f"the architecture gives no option for the choice {model.name}. A study finds choices by "
                "building the model at the ends of its space, if the builder's module imports tithe.nas"
            )
        if _job.chosen is not None:
            _job.chosen[model.name] = architecture[model.name]
        model = model.option(architecture[model.name])
    for key, child in model._modules.items():  # `named_children` gives a module that is used twice only once
        if child is not None and (chosen := choose(child, architecture)) is not child:
            model._modules[key] = chosen
    return model


@contextmanager
def recording(chosen: Chosen | None) -> Iterator[None]:
    """Note in `chosen` what `choose` chooses, and let no other Choice train. None suspends both."""
    before, _job.chosen = _job.chosen, chosen
    try:
        yield
    finally:
        _job.chosen = before
