"""The selectors, by their names in a spec."""

from collections.abc import Callable

from tithe.selectors.base import Selector
from tithe.selectors.baselines import Full, Random
from tithe.selectors.entropy import Entropy
from tithe.selectors.facility_location import FacilityLocation
from tithe.selectors.glister import Glister
from tithe.selectors.gradmatch import GradMatch

SELECTORS: dict[str, Callable[..., Selector]] = {
    "glister": Glister,
    "gradmatch": GradMatch,
    "facility-location": FacilityLocation,
    "entropy": Entropy,
    "random": Random,
    "full": Full,
}
