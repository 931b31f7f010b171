"""DEHB's differential evolution, from the dehb package, on brackets that Tithe schedules.

Left to itself the package promotes failed trials, starves promotions when many jobs are asked for at once,
and cannot stop at a number of configurations.
"""

import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from ConfigSpace import ConfigurationSpace
from dehb import DEHB
from dehb.utils import SHBracketManager

from tithe.search.schedulers.brackets import Bracket, ladder
from tithe.search.searchers.proposer import Proposal
from tithe.spec.search import BracketSearch

FEWEST_LEVELS = 3  # a shorter ladder would leave populations too small to evolve

Job = dict[str, Any]


class _SteeredDehb(DEHB):  # type: ignore[misc]
    """Hands out the job that it is told to."""

    next_job: Job

    def _get_next_job(self) -> Job:
        return self.next_job

    def _setup_logger(self, resume: bool, kwargs: dict[str, Any]) -> None:
        """The package would replace loguru's handlers and open a log file. Nothing here makes it write."""
        self.output_path = Path()


class DehbProposer:
    def __init__(self, space: ConfigurationSpace, search: BracketSearch, seed: int) -> None:
        epochs = ladder(search)
        levels = max(len(epochs), FEWEST_LEVELS)
        with warnings.catch_warnings(action="ignore"):
            self._dehb = _SteeredDehb(
                cs=space,
                min_fidelity=0.99,  # under 1, or its floating-point logarithm can lose a level
                max_fidelity=search.eta ** (levels - 1),
                eta=search.eta,
                seed=seed,
                n_workers=1,
                save_freq="end",
            )
        self._dehb.iteration_counter = levels  # past the round in which it would promote
        self._fidelity = dict(zip(epochs, self._dehb.fidelities, strict=False))
        self._jobs: dict[Proposal, Job] = {}

    def propose(self, bracket: Bracket, level: int) -> Proposal:
        fidelities = np.array([self._fidelity[rung.epochs] for rung in bracket.rungs])
        manager = SHBracketManager([rung.size for rung in bracket.rungs], fidelities)
        with warnings.catch_warnings(action="ignore"):
            vector, config_id, parent_id = self._dehb._acquire_config(manager, fidelities[level])
            point = dict(self._dehb.vector_to_configspace(vector))
        proposal = Proposal(point, "evolved" if math.isfinite(self._dehb.inc_score) else "random")
        self._jobs[proposal] = {
            "config": point,
            "config_id": config_id,
            "parent_id": parent_id,
            "fidelity": fidelities[level],
        }
        return proposal

    def observe(self, proposal: Proposal, epochs: int, loss: float) -> None:
        if not math.isfinite(loss):
            return  # its parent stays in the population
        job, fidelity = self._jobs[proposal] | {"bracket_id": None}, self._fidelity[epochs]
        if job["fidelity"] != fidelity:  # promoted, so it competes for a place in the higher population
            job |= {"fidelity": fidelity, "parent_id": self._dehb._get_next_parent_for_subpop(fidelity)}
        self._dehb.next_job = job
        self._dehb.tell(self._dehb.ask(), {"fitness": loss, "cost": epochs})
