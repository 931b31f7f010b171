from tithe.search.base import AskTell
from tithe.search.hyperband import Hyperband
from tithe.search.playoff import RepeatsAndPlayoff
from tithe.spec.search import DartsPtSearch, Search


def start_search(search: Search, seed: int) -> AskTell:
    return RepeatsAndPlayoff(search) if isinstance(search, DartsPtSearch) else Hyperband(search, seed)
