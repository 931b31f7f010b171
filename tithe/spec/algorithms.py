"""The registry of search algorithms. Classes go by name, because some libraries take seconds to import."""

from typing import NamedTuple


class Algorithm(NamedTuple):
    """A class in tithe.search.schedulers, and the one in tithe.search.searchers that it asks."""

    scheduler: str
    searcher: str | None = None


BRACKET_DEFAULT = "gp-hyperband"  # it needs no extra, so a spec means the same on every machine

ALGORITHMS = {
    "auto": Algorithm("short_runs:ShortRuns", "gaussian_process:GaussianProcess"),
    BRACKET_DEFAULT: Algorithm("hyperband:Hyperband", "gaussian_process:GaussianProcess"),
    "bohb": Algorithm("hyperband:Hyperband", "bohb:Bohb"),
    "dehb": Algorithm("hyperband:Hyperband", "dehb:Dehb"),
    "hyperband": Algorithm("hyperband:Hyperband", "random:Random"),
    "evolution": Algorithm("hyperband:Hyperband", "evolution:Evolution"),
    "bananas": Algorithm("hyperband:Hyperband", "bananas:Bananas"),
    "darts-pt": Algorithm("playoff:RepeatsAndPlayoff"),
}
