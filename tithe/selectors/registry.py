from collections.abc import Callable

from tithe.selectors.base import Selector
from tithe.selectors.baselines import Full, Random
from tithe.selectors.glister import Glister

SELECTORS: dict[str, Callable[..., Selector]] = {"glister": Glister, "random": Random, "full": Full}
