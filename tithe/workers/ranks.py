"""A process's place among those that train one trial, and what they decide together. It needs only torch."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from torch.distributed import PrefixStore, Store  # type: ignore[attr-defined]

from tithe.data.dataset import Indices
from tithe.errors import TitheError
from tithe.seeding import derive_seed
from tithe.workers.errors import RefusedError
from tithe.workers.rendezvous import connect

logger = logging.getLogger(__name__)

# The first rank may select or validate for a long time. One that is frozen is killed by its watchdog.
PATIENCE = timedelta(days=7)
LEAVING_SECONDS = 2  # that a rank waits for the others to finish, before it closes its connections
POLL_SECONDS = 0.002

Value = TypeVar("Value")


class RankLostError(TitheError):
    """Another rank of the job has died or failed."""


@dataclass
class Ranks:
    """One of `size` processes. With no `rendezvous` it is alone, and every method does the obvious.

    The first rank selects rows, reports and saves. A method that speaks of all ranks must be called by
    all of them, inside `joined`.
    """

    rank: int = 0
    size: int = 1
    rendezvous: str | None = None  # the address of a `Rendezvous`
    host: str = "127.0.0.1"  # this process's address
    own_gpu: bool = False  # NCCL cannot serve ranks that share one, and gloo then does
    _control: Any = field(default=None, init=False)  # a group for Tithe's messages, apart from the model's
    _joins: int = field(default=0, init=False)

    @property
    def is_first(self) -> bool:
        """Whether this is rank 0."""
        return self.rank == 0

    @contextmanager
    def joined(self, device: torch.device) -> Iterator[None]:
        """Make all ranks torch's default process group for a while, with the variables that torchrun sets."""
        if not self.rendezvous:
            yield
            return
        self._joins += 1
        place = {"RANK": self.rank, "GROUP_RANK": self.rank, "WORLD_SIZE": self.size}
        variables = place | {"LOCAL_RANK": 0, "LOCAL_WORLD_SIZE": 1, "TORCHELASTIC_RUN_ID": "tithe"}
        os.environ.update({name: str(value) for name, value in variables.items()})
        store = None
        try:
            store = PrefixStore(str(self._joins), connect(self.rendezvous, self.host))
            backend = "nccl" if self.own_gpu else "gloo"
            dist.init_process_group(backend, store=store, rank=self.rank, world_size=self.size)
            self._control = dist.new_group(backend="gloo", timeout=PATIENCE)
            yield
            if device.type == "cuda":
                torch.cuda.synchronize()  # the others need its last collectives
        except RuntimeError as error:
            # Gloo's errors have no class of their own.
            if not (isinstance(error, dist.DistError) or "gloo/transport" in str(error)):
                raise
            logger.warning("rank %d has lost touch with another: %s", self.rank, error)
            raise RankLostError(str(error)) from None
        finally:
            self._leave(store)
            for name in variables:
                os.environ.pop(name, None)

    def agreed(self, *flags: bool) -> list[bool]:
        """Give all ranks the first one's flags."""
        if not self._control:
            return list(flags)
        dist.broadcast(values := torch.tensor(flags, device="cpu"), 0, self._control)
        return values.tolist()

    def from_first(self, compute: Callable[[], Value]) -> Value:
        """Give all ranks what the first one computes."""
        if not self._control:
            return compute()
        results: list[list[Value]] = [[]]
        try:
            if self.is_first:
                results[0].append(compute())
        finally:
            dist.broadcast_object_list(results, 0, self._control)
        if not results[0]:
            raise RankLostError("rank 0 has failed")
        return results[0][0]

    def share_of_batches(
        self, rows: Indices, batch_size: int, rng: np.random.Generator
    ) -> tuple[Indices, int]:
        """Return this rank's rows from each of these whole batches, and how many it has of one.

        The generator, which all ranks have alike, goes on with numbers that are this rank's own.
        """
        if self.rank:
            rng.bit_generator.state = np.random.default_rng(
                [rng.integers(2**32), self.rank]
            ).bit_generator.state
        if batch_size < self.size:
            raise TitheError(f"a batch of {batch_size} rows is too small for {self.size} resources.workers")
        share = rows.reshape(-1, batch_size)[:, self.rank :: self.size]
        return share.ravel(), share.shape[1]

    def share_of(self, rows: Indices) -> Indices:
        """Return this rank's rows. The first ones are used twice if some rank would otherwise have fewer."""
        return np.resize(rows, self.length_of_share(len(rows)) * self.size)[self.rank :: self.size]

    def length_of_share(self, rows: int) -> int:
        """Return how many of so many rows `share_of` gives each rank."""
        return -(-rows // self.size)

    def seed_apart(self, device: torch.device, *name: int | str) -> None:
        """Give torch's generators a seed that is this rank's own, so that the ranks' dropout differs."""
        if self.rendezvous:
            torch.default_generator.manual_seed(seed := derive_seed(*name, "rank", self.rank))
            if device.type == "cuda":
                torch.cuda.manual_seed(seed)

    def check_communicated(self) -> None:
        """Refuse a loop that trained a separate model in each rank, each on a part of the rows."""
        if self.size == 1 or not dist.is_initialized() or dist.get_pg_count() > 2:  # it made its own groups
            return
        if not dist.group.WORLD._get_sequence_number_for_group():  # type: ignore[union-attr]
            raise RefusedError(
                f"resources.workers is {self.size}, and the loop's ranks never exchanged anything. "
                "Wrap the model in DistributedDataParallel, or tell its Trainer of the ranks"
            )

    def _leave(self, store: Store | None) -> None:
        self._control, until = None, time.monotonic() + LEAVING_SECONDS
        with suppress(dist.DistError):
            left = store.add("left", 1) if store else self.size
            while store and left < self.size and time.monotonic() < until:
                time.sleep(POLL_SECONDS)
                left = store.add("left", 0)
        if dist.is_initialized():  # `destroy_process_group` would wait for ranks that are stuck
            dist.distributed_c10d._abort_process_group()


ALONE = Ranks()
