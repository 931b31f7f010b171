from tithe.search.base import AskTell
from tithe.search.schedulers.hyperband import Hyperband
from tithe.search.schedulers.playoff import RepeatsAndPlayoff
from tithe.search.schedulers.starts import StartsFirst
from tithe.spec.search import ConfigSearch, DartsPtSearch, Search


def start_search(search: Search, seed: int) -> AskTell:
    if isinstance(search, DartsPtSearch):
        return RepeatsAndPlayoff(search)
    algorithm = Hyperband(search, seed)
    return StartsFirst(search, algorithm) if isinstance(search, ConfigSearch) and search.start else algorithm
