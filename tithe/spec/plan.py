"""What a spec comes to for its data and its cluster."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import Field, TypeAdapter

from tithe.data.task_names import Task
from tithe.models.catalog import BUILTIN_MODELS
from tithe.spec.cell_defaults import sized_for
from tithe.spec.choices import Choices, with_choices
from tithe.spec.earlier import EarlierStudy
from tithe.spec.fields import Section
from tithe.spec.final import auto_finalists
from tithe.spec.lightning import LightningData, for_lightning
from tithe.spec.loading import with_constants
from tithe.spec.nesting import PARAMETER
from tithe.spec.search import ConfigSearch
from tithe.spec.space import unless_empty
from tithe.spec.space_rules import OWN_LOOP
from tithe.spec.study import StudySpec
from tithe.spec.subset import Subset

SMALL_DATA_STEPS, SMALLEST_BATCH = 4, 8  # steps in an epoch; rows


@dataclass(frozen=True)
class DataFacts:
    """What a plan needs to know of the data."""

    task: Task | Literal["auto"]
    rare_class: bool | None
    lightning: LightningData | None = None
    training_rows: int | None = None
    choices: Choices = field(default_factory=dict)
    guide_is_alike: bool = False  # it was drawn at random from the training rows


class AddedTrials(Section):
    """One extension of the search's budget."""

    at: int = Field(description="The number of the first trial that began after it.")
    trials: int


class Plan(StudySpec):
    """A spec with each `auto` settled as soon as it can be, and with the trials and time that were added."""

    extensions: list[AddedTrials] = Field([], description="The parts of the search's budget that were added.")
    lightning: LightningData | None = unless_empty(None, "What Lightning's Trainer trains the model on.")
    training_rows: int | None = unless_empty(None, "On which the length of the search's runs depends.")
    earlier: list[EarlierStudy] = Field([], exclude=True, description="Kept in the study's files.")
    choices: Choices = unless_empty({}, "Those in the model, by name.")

    selector_reason: str | None = unless_empty(None, "Why it has this selector, if the spec did not name it.")

    @staticmethod
    def of(spec: StudySpec) -> "Plan":
        """The plan of a study that has not started."""
        return Plan.model_construct(**dict(spec))

    def with_values(self, section: str, **values: Any) -> "Plan":
        """A copy with other values in one section."""
        return self.model_copy(update={section: getattr(self, section).model_copy(update=values)})

    def with_selector(self, name: str, reason: str) -> "Plan":
        """A copy with another selector, at the same fraction."""
        section = {"selector": name, "fraction": self.subset.fraction}
        subset: Subset = TypeAdapter(Subset).validate_python(section)
        return self.model_copy(update={"subset": subset, "selector_reason": reason})


def make_plan(spec: StudySpec, data: DataFacts | None, gpu: bool) -> Plan:
    """Settle what depends on the data, and on whether trials get a GPU. What is settled already stays."""
    sized = with_choices(sized_for(spec, gpu), data.choices if data else {})
    if data and data.lightning:
        sized = with_constants(for_lightning(sized, data.lightning), OWN_LOOP)
    elif sized.may_be_lightning:
        sized = with_constants(sized, sized.network)
    plan = Plan.of(sized.for_task(data.task, data.rare_class) if data else sized)
    if plan.search.algorithm == "auto" and plan.final.top == "auto":
        plan = plan.with_values("final", top=auto_finalists(getattr(plan.search, "trials", 0)))
    if data and data.training_rows:
        plan = _with_batches_for(plan, data.training_rows)
    facts = {name: data and getattr(data, name) for name in ("lightning", "training_rows")}
    plan = plan.model_copy(update=facts | {"choices": data.choices if data else {}})
    if plan.subset.selector == "auto" and data and data.guide_is_alike and not plan.train:
        return plan.with_selector(
            "random", "the guide rows are drawn from the training rows, and so are like them"
        )
    return plan


def _with_batches_for(plan: Plan, rows: int) -> Plan:
    """A default space takes smaller batches where its own would leave too few steps to learn in."""
    recipe = BUILTIN_MODELS[plan.network].recipe if plan.network in BUILTIN_MODELS else None
    if not recipe or not isinstance(plan.search, ConfigSearch) or rows >= 2 * recipe["batch_size"]:
        return plan
    space = plan.search.space
    if any(space.get(name) != PARAMETER.validate_python(each) for name, each in recipe.items()):
        return plan
    size = PARAMETER.validate_python(max(rows // SMALL_DATA_STEPS, SMALLEST_BATCH))
    return plan.with_values("search", space=space | {"batch_size": size})
