"""The optional parts of an install, and what to say when one is missing."""

from importlib.util import find_spec
from typing import NamedTuple

from tithe.errors import TitheError


class Extra(NamedTuple):
    """The modules that an extra installs, and what installing it takes."""

    modules: tuple[str, ...]
    limit: str = ""


# As in pyproject.toml. An algorithm's or a selector's extra has its name.
EXTRAS = {
    "bohb": Extra(("hpbandster", "ConfigSpace"), "needs a C compiler"),
    "dehb": Extra(("dehb",), "needs Python 3.11 or 3.12, and installs NumPy 1"),
    "facility-location": Extra(("submodlib",), "needs Python 3.11 or 3.12, on x86-64 Linux or macOS"),
    "onnx": Extra(("onnx_ir", "onnxruntime", "onnxscript")),
}


def missing_extra(name: str) -> str | None:
    """Say how to install the extra of this name, if there is one and it is missing. Nothing is imported."""
    extra = EXTRAS.get(name)
    if extra is None or all(map(find_spec, extra.modules)):
        return None
    advice = f"{name} is an extra that is not installed; run `pip install 'tithe[{name}]'`"
    return f"{advice}, which {extra.limit}" if extra.limit else advice


def require_extra(name: str) -> None:
    """Raise a TitheError, with the line to run, if this extra is missing."""
    if advice := missing_extra(name):
        raise TitheError(advice)
