"""A user's network as a supernet: each of its choices runs all its options, mixed by the softmax of alpha."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map, tree_map_only

from tithe.hyperparameters import Value
from tithe.models.calling import run_model
from tithe.models.choices import Choice, Chosen, places_in, run_choices_by
from tithe.models.supernet import MixedNetwork


class ChoiceSupernet(MixedNetwork[str, Value]):
    """Tied choices share a row of alpha.

    The weights of the options that are run always add up to 1, since the network may have no normalisation
    that would make up for one that is left out.
    """

    def __init__(self, network: nn.Module) -> None:
        places = list(places_in(network))
        super().__init__(network, {place.name: place.keys for place in places})
        self.run_network: Callable[[Any, Tensor | None], Any] = lambda inputs, _: run_model(network, inputs)
        self._places = places
        self._rows = {name: row for row, name in enumerate(self.options)}
        run_choices_by(network, self._mix)

    def forward(self, inputs: Any, labels: Tensor | None = None) -> Any:
        return self.run_network(inputs, labels)

    @property
    def undecided(self) -> list[str]:
        """The choices that still have several options, and lie inside no other such choice."""
        decided = {name: keys[0] for name, keys in self.remaining.items() if len(keys) == 1}
        return [name for name in self._reached(decided) if name not in decided]

    def architecture(self, options: Mapping[str, Value]) -> Chosen:
        return {name: options[name] for name in self._reached(options)}

    def places(self, slot: str) -> list[Chosen]:
        return [inside for name, _, inside in self._places if name == slot]

    def use_batch_statistics(self) -> None:
        """Drop the running statistics, which go stale whenever a choice changes. Frozen ones are kept."""
        for module in self.network.modules():
            if isinstance(module, nn.modules.batchnorm._BatchNorm) and module.training:
                module.track_running_stats = False
                module.running_mean = module.running_var = None

    def _reached(self, options: Mapping[str, Value]) -> dict[str, None]:
        return {name: None for name, _, inside in self._places if inside.items() <= options.items()}

    def _mix(self, choice: Choice, args: Any, kwargs: Any) -> Any:
        keys = [key for key in self.remaining[choice.name] if (choice.name, key) not in self._removed]
        if len(keys) == 1:
            return choice.option(keys[0])(*args, **kwargs)
        weights = self.alpha[self._rows[choice.name], list(map(choice.keys.index, keys))].softmax(0)
        outputs = [run_option(choice, key, args, kwargs) for key in keys]
        return tree_map(partial(_weighted_sum, weights.unbind()), *outputs)


def run_option(choice: Choice, key: Value, args: Any, kwargs: Any) -> Any:
    """Run one option on a copy of the inputs, which it may change in place."""
    args, kwargs = tree_map_only(Tensor, torch.clone, (args, kwargs))
    return choice.option(key)(*args, **kwargs)


def _weighted_sum(weights: tuple[Tensor, ...], first: Any, *others: Any) -> Any:
    if not (isinstance(first, Tensor) and first.is_floating_point()):  # such as a mask that is handed on
        return first
    total = first * weights[0]
    for other, weight in zip(others, weights[1:], strict=True):
        total = torch.addcmul(total, other, weight.to(other.dtype))
    return total
