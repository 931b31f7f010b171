"""Reading the pickles that CIFAR and ImageNet16 are published as, without running anything that they name."""

import pickle
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray


class _Inert:
    """Stands in for NumPy's constructors, and only records what it is given."""

    def __init__(self, *_arguments: Any) -> None:
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[_Inert]:
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return _Inert
        raise pickle.UnpicklingError(f"it names {module}.{name}, and Tithe runs no code from a data file")


def read_batch(file: IO[bytes], label_key: str) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Return a batch's flat pixels and labels. Raise ValueError if the file is not such a batch."""
    try:
        entries = _DataUnpickler(file, encoding="bytes").load()
        batch = {key.decode() if isinstance(key, bytes) else key: value for key, value in entries.items()}
        _version, shape, _dtype, fortran_order, content = batch["data"].state
        pixels = np.frombuffer(content, np.uint8).reshape(shape, order="F" if fortran_order else "C")
        return pixels, np.array(batch[label_key], dtype=np.int64)
    except KeyError as error:
        raise ValueError(f"it has no entry {error}") from None
    except (pickle.UnpicklingError, EOFError, AttributeError, TypeError, IndexError, OverflowError) as error:
        raise ValueError(str(error)) from None
