"""From a study's plan and one of its jobs to a trainable and its recipe."""

from dataclasses import replace
from typing import Any

from tithe.data.dataset import Rules
from tithe.records.jobs import Job
from tithe.seeding import derive_seed
from tithe.selectors.baselines import Full, Random
from tithe.spec import StudySpec
from tithe.spec.lightning import lightning_data
from tithe.spec.search import SupernetSearch
from tithe.user_code import find_function
from tithe.workers.class_shares import ClassShares
from tithe.workers.hooks import Hooks
from tithe.workers.pretraining import Pretraining
from tithe.workers.ranks import ALONE, Ranks
from tithe.workers.recipe import Recipe
from tithe.workers.trainables import data_parallel
from tithe.workers.trainables.base import Trainable
from tithe.workers.trainables.registry import TRAINABLES


def trainable_for(spec: StudySpec, job: Job, ranks: Ranks = ALONE) -> Trainable:
    """Return the search algorithm's own trainable for its jobs, if it has one, and otherwise a loop."""
    if ranks.rendezvous and not (spec.train or lightning_data(spec)):
        return data_parallel.run
    own = TRAINABLES.get(spec.search.algorithm) if job.phase == "search" else None
    return own or TRAINABLES["own" if spec.train else "lightning" if lightning_data(spec) else "loop"]


def recipe_for(spec: StudySpec, job: Job, rules: Rules | None) -> Recipe:
    """Return the job's recipe, with the user's hooks imported. `rules` are the data's."""
    functions = dict(spec.hooks) | {"train": spec.train}
    functions["metric"] = spec.objective if ":" in spec.objective and not spec.train else None
    has_datamodule = lightning_data(spec) == "datamodule"
    hooks = {name: find_function(path) for name, path in functions.items() if path}
    recipe = Recipe(
        model=spec.network,
        config=job.config,
        selector=spec.subset.build() if job.phase == "search" else Full(),
        max_epochs=job.max_epochs,
        seed=derive_seed(spec.seed, "configuration", job.config_id),
        selection_seed=spec.seed,
        class_shares=_class_shares(spec, job, rules),
        augment=(spec.data and spec.data.augment) or (),
        precision="float32" if job.action == "test" else spec.resources.precision,  # as the export runs
        hooks=Hooks(**hooks, last_layer=spec.last_layer),
        reviews_labels=job.action == "test",
        objective=spec.objective,
        datamodule=find_function(spec.sources[0]) if has_datamodule else None,
        objective_is_logged=has_datamodule or spec.objective_is_logged,
    )
    if job.phase == "playoff":  # augmentation only slows so short a training
        return replace(recipe, augment=())
    if job.phase == "final":
        fields: dict[str, Any] = dict(spec.final.pretrain or {}) | {"epochs": spec.final.pretraining_epochs}
        recipe = replace(recipe, is_final=True, reviews_labels=True, pretraining=Pretraining(**fields))
        wrong = job.corrected_for or 0
        averaged = bool(wrong) and not spec.hooks.optimizer
        return replace(recipe, corrected_for=wrong, averaged=averaged, checks_labels=not wrong)
    if isinstance(spec.search, SupernetSearch):
        return replace(recipe, model=spec.model or str(spec.search.space), config=spec.search.method())
    if job.fraction and spec.subset.selector != "full":
        recipe = replace(recipe, selector=spec.subset.model_copy(update={"fraction": job.fraction}).build())
    if job.at_random:
        recipe = replace(recipe, selector=Random(job.fraction or spec.subset.fraction))
    # The user's optimiser may keep an average of its own.
    averaged = job.epochs < job.max_epochs and not spec.hooks.optimizer
    first_rung = None if spec.search.algorithm == "auto" else spec.search.min_epochs
    # Without subsets, no run of `auto` need have all the epochs.
    longest = job.epochs == spec.search.max_epochs or (spec.search.algorithm, spec.subset.fraction) == (
        "auto",
        1,
    )
    return replace(recipe, first_rung=first_rung, averaged=averaged, checks_labels=longest)


def _class_shares(spec: StudySpec, job: Job, rules: Rules | None) -> ClassShares | None:
    if spec.objective == "balanced-accuracy" and rules != Rules.LEGACY:
        return "even"
    return "guide" if job.phase != "search" and getattr(spec.subset, "check", False) else None
