"""The trainables, by name. One that has a search algorithm's name does that algorithm's search jobs."""

from tithe.workers.trainables import darts_pt, lightning, own_loop, training
from tithe.workers.trainables.base import Trainable

TRAINABLES: dict[str, Trainable] = {
    "loop": training.run,
    "darts-pt": darts_pt.run,
    "own": own_loop.run,
    "lightning": lightning.run,
}
