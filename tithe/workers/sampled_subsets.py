"""Subsets of a streamed split, which are drawn from its sample so that they need no shard."""

from dataclasses import replace

from tithe.data.streaming.rows import SAMPLE_SHARE
from tithe.selectors.base import Learner, Selector, subset_size


def within_sample(selector: Selector, learner: Learner, sampled: int) -> tuple[Selector, Learner]:
    """Confine a selector to the first `sampled` rows. It takes as many as before, or else all of those.

    A subset that is larger than a sample can be is drawn from all the rows.
    """
    rows, fraction = len(learner.train_labels), getattr(selector, "fraction", 1)
    if sampled >= rows or fraction > SAMPLE_SHARE:
        return selector, learner
    share = min(subset_size(fraction, rows) / sampled, 1)
    confined = replace(
        learner,
        train_labels=learner.train_labels[:sampled],
        proxy_logits=lambda epochs: learner.proxy_logits(epochs)[:sampled],
    )
    return replace(selector, fraction=share), confined  # type: ignore[type-var]
