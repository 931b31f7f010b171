"""What a model predicted for each training row just before it trained on it, over a whole training."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tithe.data.dataset import Indices, Labels

LEAST_CHANCE = 1e-9
PENDING_VALUES = 2**20  # logits are summarised in blocks, so that a step only copies them


class RowPredictions:
    """Keeps a few numbers for each row, however many classes there are.

    Attributes:
        sums: For each row, how often it was seen, its label's log-probability, and the probability of
            the likeliest other class.
        latest: For each row, both probabilities and that class, when it was last seen.
    """

    def __init__(self, labels: Labels, classes: int, device: torch.device) -> None:
        self.labels, self.classes = torch.from_numpy(labels.astype(np.int64)).to(device), classes
        self.sums, self.latest = (torch.zeros(len(labels), 3, device=device) for _ in range(2))
        self._pending: list[tuple[Indices, Tensor]] = []
        self._pending_values = 0

    def record(self, rows: Indices, logits: Tensor) -> None:
        """Take the logits of these rows. No row may come again before `flush`."""
        self._pending.append((rows, logits[: len(rows)].to(torch.float32, copy=True)))
        self._pending_values += logits.numel()
        if self._pending_values >= PENDING_VALUES:
            self.flush()

    def flush(self) -> None:
        """Bring `sums` and `latest` up to date."""
        if not self._pending:
            return
        rows, logits = zip(*self._pending, strict=True)
        self._pending, self._pending_values = [], 0
        at = torch.from_numpy(np.concatenate(rows)).to(self.labels.device, non_blocking=True)
        chances, labels = torch.cat(logits).softmax(dim=1), self.labels[at, None]
        own = chances.gather(1, labels)[:, 0]
        other_chance, other = chances.scatter_(1, labels, -1).max(dim=1)
        self.sums[at] += torch.stack(
            [torch.ones_like(own), own.clamp(min=LEAST_CHANCE).log(), other_chance], dim=1
        )
        self.latest[at] = torch.stack([own, other_chance, other.float()], dim=1)

    def complete(self, logits_of: Callable[[Indices], Tensor], among: int | None = None) -> None:
        """Predict the rows that have not been seen: all, or those among so many first ones."""
        unseen = (self.sums[:among, 0] == 0).nonzero()[:, 0].cpu().numpy()
        for first in range(0, len(unseen), size := max(PENDING_VALUES // max(self.classes, 128), 2)):
            self.record(rows := unseen[first : first + size], logits_of(rows).to(self.labels.device))
        self.flush()

    def guesses(self) -> tuple[Tensor, Tensor]:
        """Return each row's latest likeliest class, and its probability; 0 if the row has not been seen."""
        own, other_chance, other = self.latest.unbind(1)
        return torch.where(own >= other_chance, self.labels, other.long()), own.maximum(other_chance)

    def state_dict(self) -> dict[str, Any]:
        """Return what has been recorded."""
        self.flush()
        return {"sums": self.sums, "latest": self.latest}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore it."""
        self.sums.copy_(state["sums"])
        self.latest.copy_(state["latest"])
