"""Finds the choices in a study's model before any trial runs, and refuses those that cannot be searched."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map

from tithe import shipped
from tithe.data.dataset import Splits
from tithe.data.device import DeviceData
from tithe.hyperparameters import ARCHITECTURE, Config, with_defaults
from tithe.models.build import build_with_choices
from tithe.models.calling import run_model
from tithe.models.choice_supernet import run_option
from tithe.models.choices import Choice, ChoiceError, Place, places_in, run_choices_by
from tithe.selectors.probe import inference
from tithe.spec import StudySpec
from tithe.spec import space as parameters
from tithe.spec.choices import PREFIX, Choices
from tithe.spec.search import ChoiceSearch, ConfigSearch
from tithe.spec.space_rules import extremes
from tithe.user_code import explain, find_function
from tithe.workers.lightning_data import set_up
from tithe.workers.lightning_parts import datamodule_of, trains_itself
from tithe.workers.study_checks import own_modules, variations


def find_choices(spec: StudySpec, splits: Splits | None) -> Choices:
    """Return the model's choices as parameters. Without splits, the data is a LightningDataModule.

    The model is built at the ends of its space, since other keys may decide which choices it has.
    """
    supernet = isinstance(spec.search, ChoiceSearch)
    if not (supernet or _may_have_choices(spec)):
        return {}
    seen: list[Place] = []
    for model in _models(spec, splits, supernet):
        if supernet and trains_itself(model) and not any(dict(spec.hooks).values()):
            raise ChoiceError(
                "darts-pt trains its supernet itself, and would not run a LightningModule's steps. "
                "Every other search.algorithm searches its choices"
            )
        seen += (own := list(places_in(model)))
        if own and splits:
            _check_shapes(model, splits)
    if supernet and not seen:
        raise ChoiceError(f"darts-pt has nothing to search: {spec.model} builds no tithe.nas.Choice")
    return as_parameters(seen)


def as_parameters(places: Iterable[Place]) -> Choices:
    """A nested choice is active under each option that holds it, in any of its places."""
    by_name: dict[str, list[Place]] = {}
    for place in places:
        by_name.setdefault(place.name, []).append(place)
    found = {}
    for name, (first, *others) in by_name.items():
        if other := next((each for each in others if each.keys != first.keys), None):
            raise ChoiceError(
                f"choice {name} has the options {list(first.keys)} and elsewhere {list(other.keys)}. "
                "Choices with one name must have the same options, in every configuration"
            )
        when = {
            PREFIX + outer: list(dict.fromkeys(each.inside[outer] for each in by_name[name]))
            for outer in first.inside
            if all(outer in each.inside for each in others)
        }
        found[name] = parameters.Choice(choices=list(first.keys), when=when, path=[ARCHITECTURE, name])
    return found


def _may_have_choices(spec: StudySpec) -> bool:
    """Whether the user's code has tithe.nas. Other builders run only in trials, which survive a crash."""
    with suppress(Exception, SystemExit):  # a trial will say what is wrong
        find_function(spec.network)
    modules = (each for each in own_modules(spec.code) if each.__name__.partition(".")[0] != "tithe")
    sources = (Path(str(each.__file__)) for each in modules)
    return (
        "tithe.nas" in sys.modules
        or spec.network.startswith(f"{shipped.__name__}:")
        or any(path.is_file() and re.search(rb"\bnas\b", path.read_bytes()) for path in sources)
    )


def _models(spec: StudySpec, splits: Splits | None, must_build: bool) -> Iterator[nn.Module]:
    """Build each configuration with the loop's defaults or, as Lightning would, without them."""
    data: Any = splits and splits.info
    for config in _configurations(spec):
        for settings in (with_defaults(config, {}), config):
            try:
                data = data or set_up(datamodule_of(find_function(spec.sources[0]), config), None)
                model = build_with_choices(spec.network, settings, data)
            except (Exception, SystemExit) as error:  # otherwise a trial will say what is wrong
                if must_build or isinstance(error, ChoiceError):
                    raise
            else:
                yield model
                break


def _configurations(spec: StudySpec) -> Iterator[Config]:
    """The lowest and the highest of every key, the starts, and the lowest with one key changed."""
    search = spec.search
    assert isinstance(search, ConfigSearch | ChoiceSearch)
    space, configs = search.space, []
    for end in (0, -1):
        values = {name: extremes(each)[end] for name, each in space.items()}
        configs.append(parameters.as_config(space, parameters.active_only(space, values)))
    configs += [configs[0] | start for start in getattr(search, "start", [])]
    configs += [*variations(spec, configs[0]), configs[0] | spec.final.config]
    for config in {repr(each): each for each in configs}.values():
        values = parameters.by_name(space, config)
        if not any(parameters.matches(values, rule) for rule in getattr(search, "forbidden", [])):
            yield config


def _check_shapes(model: nn.Module, splits: Splits) -> None:
    sample, _ = next(DeviceData(splits, torch.device("cpu")).train.batches(np.arange(2), 2))
    run_choices_by(model, _compare_options)
    try:
        with inference(model), torch.compiler.set_stance("force_eager"):
            run_model(model, sample.clone(memory_format=torch.contiguous_format))
    except (Exception, SystemExit) as error:  # a trial will say what else is wrong
        if isinstance(error, ChoiceError):
            raise


def _compare_options(choice: Choice, args: Any, kwargs: Any) -> Any:
    outputs, errors = {}, {}
    for key in choice.keys:
        try:
            outputs[key] = run_option(choice, key, args, kwargs)
        except ChoiceError:
            raise
        except Exception as error:
            errors[key] = error
    for key, failure in errors.items():
        if not outputs:  # the fault lies in its input
            raise failure
        cause = explain(failure).partition("\n")[0]
        raise ChoiceError(f"choice {choice.name}: {key} fails on the input {_shapes(args)}: {cause}")
    shapes = {key: _shapes(output) for key, output in outputs.items()}
    if len(set(shapes.values())) > 1:
        returned = ", ".join(f"{key} returns {shape}" for key, shape in shapes.items())
        raise ChoiceError(f"choice {choice.name}: its options must return the same shapes, but {returned}")
    return outputs[choice.keys[0]]


def _shapes(values: Any) -> str:
    return str(tree_map(lambda each: list(each.shape) if isinstance(each, Tensor) else None, values))
