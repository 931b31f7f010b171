"""One training with the usual settings."""

from benchmarks.race.plain_loop import conclude
from benchmarks.race.tasks import USUAL, Entry

if __name__ == "__main__":
    entry = Entry.from_arguments()
    conclude(entry, USUAL[entry.task.optimizer])
