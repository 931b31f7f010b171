"""Runs a study's jobs one after another in a worker process, with the data loaded once."""

import json
import os
import resource
import sys
import time
import traceback
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

import safetensors.torch
import torch

from tithe.data.device import DeviceData
from tithe.errors import TitheError
from tithe.files import replacing
from tithe.hyperparameters import with_defaults
from tithe.models.catalog import settings_of
from tithe.seeding import derive_seed
from tithe.selectors.base import Solver
from tithe.selectors.baselines import Full
from tithe.settings import Home
from tithe.spec import StudySpec
from tithe.workers.jobs import Job, Outcome, load_splits
from tithe.workers.training import Recipe, Training
from tithe.workers.tuning import claim_device, prepare_process

MODEL_FORMAT = 1
MOST_ERROR_CHARACTERS = 4000


class JobRunner:
    def __init__(self, spec: StudySpec, home: Home, gpus: float) -> None:
        prepare_process(threads=spec.resources.cpus)
        if spec.code:
            sys.path.insert(0, spec.code)
        self._spec = spec
        self._data = DeviceData(load_splits(spec, home), claim_device(gpus))

    def run(self, job: Job, solve: Solver) -> Outcome:
        """A failure is an outcome too: raising would cost the worker a restart."""
        outcome: Outcome = {"started_at": datetime.now(UTC)}
        started = time.perf_counter()
        training = None
        try:
            training = Training(self._recipe(job), self._data, solve)
            outcome |= self._test(job, training) if job.kind == "test" else self._train(job, training)
        except TitheError as error:
            outcome["error"] = str(error)
        except (Exception, SystemExit) as error:  # user code may raise anything
            headline = traceback.format_exception_only(error)[-1].strip()[:500]
            outcome["error"] = f"{headline}\n{traceback.format_exc()[-MOST_ERROR_CHARACTERS:]}"
        if training is not None:
            outcome |= {"selection_seconds": training.selection_seconds, "worker": self._worker(training)}
        return outcome | {"seconds": time.perf_counter() - started}

    def _recipe(self, job: Job) -> Recipe:
        spec, searching = self._spec, job.kind == "search"
        return Recipe(
            model=spec.model,
            config=job.config,
            selector=spec.subset.build() if searching else Full(),
            total_epochs=spec.search.max_epochs if searching else job.epochs,
            seed=derive_seed(spec.seed, "configuration", job.config_id),
            selection_seed=spec.seed,
            augment=spec.data.augment,
            precision=spec.resources.precision,
        )

    def _train(self, job: Job, training: Training) -> Outcome:
        if job.load_from:
            training.restore(job.load_from)
        training.train_until(job.epochs)
        scores = training.evaluate(self._data.validation)
        if job.save_to:
            with replacing(job.save_to) as scratch:
                training.save(scratch)
        return {"validation_accuracy": scores.accuracy, "validation_loss": scores.loss}

    def _test(self, job: Job, training: Training) -> Outcome:
        assert job.load_from
        assert job.save_to
        training.restore(job.load_from)
        self._keep_model(job, training.model, job.save_to)
        return {"test_accuracy": training.evaluate(self._data.test).accuracy}

    def _keep_model(self, job: Job, model: torch.nn.Module, folder: Path) -> None:
        description = {
            "format": MODEL_FORMAT,
            "model": self._spec.model,
            "config": with_defaults(job.config, settings_of(self._spec.model)),
            "data": asdict(self._data.info),
        }
        # Copies, because safetensors refuses tied weights and channels-last layout.
        weights = {
            name: tensor.cpu().clone(memory_format=torch.contiguous_format)
            for name, tensor in model.state_dict().items()
        }
        folder.mkdir(exist_ok=True)
        with replacing(folder / "weights.safetensors") as scratch:
            safetensors.torch.save_file(weights, scratch)
        with replacing(folder / "model.json") as scratch:
            scratch.write_text(json.dumps(description, indent=2))

    def _worker(self, training: Training) -> dict[str, int | str]:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return {
            "pid": os.getpid(),
            "device": self._data.device.type,
            "precision": "bfloat16" if training.bfloat16 else "float32",
            "peak_memory_bytes": peak if sys.platform == "darwin" else peak * 1024,
        }
