"""Packs the Python objects in a spec for its workers, and leaves names for them in the spec."""

import inspect
import io
import json
import sys
import zipfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

import cloudpickle
import numpy as np

from tithe import shipped
from tithe.code_archive import MAX_OBJECT_BYTES
from tithe.errors import TitheError
from tithe.spec import Problem, SpecError

if TYPE_CHECKING:
    import pandas

FUNCTIONS = [
    ("train",),
    ("model",),
    ("objective",),
    ("hooks", "optimizer"),
    ("hooks", "schedule"),
    ("hooks", "loss"),
]
SOURCES = [("data", "source"), ("data", "validation"), ("data", "test")]


def pack_objects(spec: Mapping[str, Any]) -> tuple[dict[str, Any], bytes | None]:
    """The spec as plain values, and a ZIP of the functions, DataFrames and Datasets that were in it."""
    document = {key: each if key == "data" else _plain(each) for key, each in spec.items()}
    objects, files = dict[str, Any](), dict[str, bytes]()
    if (data := spec.get("data")) is not None:  # its sources stay as they are
        section = data if type(data) is dict and "train" not in data else {"source": data}
        document["data"] = {
            key: each if ("data", key) in SOURCES and not isinstance(each, PurePath) else _plain(each)
            for key, each in section.items()
        }
    for path in FUNCTIONS + SOURCES:
        holder = document.get(path[0]) if path[1:] else document
        if not isinstance(holder, dict) or isinstance(
            value := holder.get(path[-1]), str | int | float | None
        ):
            continue
        name = "_".join(path)
        if path == ("objective",) and isinstance(value, list):
            if len(functions := list(filter(callable, value))) > 1:
                raise SpecError([Problem.at(path, "may have one function among its names")])
            objects |= {name: functions[0]} if functions else {}
            holder[name] = [f"{shipped.__name__}:{name}" if callable(each) else each for each in value]
            continue
        if path in FUNCTIONS:
            objects[name] = _checked_function(value, path)
        elif type(value).__name__ in ("DataFrame", "Table"):
            files[f"{name}.parquet"] = _as_parquet(value)
        else:
            is_function = callable(value) and not hasattr(value, "__getitem__")
            objects[name] = value if is_function else partial(shipped.given, value)
        holder[path[-1]] = f"{shipped.__name__}:{name}"
    if not objects and not files:
        return document, None
    files |= {shipped.OBJECTS: _pickled(objects), shipped.ORIGIN: json.dumps(_origin()).encode()}
    if (size := sum(map(len, files.values()))) > MAX_OBJECT_BYTES:
        raise TitheError(
            f"the spec's objects take {size >> 20} MiB, with all that its functions refer to, and "
            f"{MAX_OBJECT_BYTES >> 20} MiB may travel. Save the data to a file, and read it from there"
        )
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, file in files.items():
            archive.writestr(zipfile.ZipInfo(name), file)
    return document, content.getvalue()


def _plain(value: Any) -> Any:
    """What YAML would have given, for the types that Python users reach for."""
    if type(value) is dict:
        return {key: _plain(each) for key, each in value.items()}
    if type(value) in (list, tuple, range) and len(value) <= 10_000:
        return list(map(_plain, value))
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.ndim == 1):
        return value.tolist()
    return str(value) if isinstance(value, PurePath) else value


def _checked_function(value: Any, path: tuple[str, ...]) -> Any:
    if path == ("model",) and hasattr(value, "state_dict") and not isinstance(value, type):
        raise SpecError(
            [Problem.at(path, "must be a function that builds the model, as build(config, data)")]
        )
    if not callable(value):
        raise SpecError([Problem.at(path, "must be a function, or its name as module:function")])
    return value


def _as_parquet(table: Any) -> bytes:
    import pandas
    import pyarrow
    import pyarrow.parquet

    if isinstance(table, pandas.DataFrame):
        table = (
            table.reset_index(allow_duplicates=True)
            if set(table.index.names) - {None, *table.columns}
            else table
        )
        table = pyarrow.table(
            [_as_arrow(column) for _, column in table.items()], list(map(str, table.columns))
        )
    pyarrow.parquet.write_table(pyarrow.table(table), file := io.BytesIO())
    return file.getvalue()


def _as_arrow(column: "pandas.Series") -> Any:
    import pyarrow

    try:
        return pyarrow.array(column, from_pandas=True)
    except pyarrow.ArrowException:  # mixed types, which are read as a file's text would be
        return pyarrow.array(column.astype("string"), from_pandas=True)


def _pickled(objects: dict[str, Any]) -> bytes:
    """All in one pickle, so that what they share travels once."""
    try:
        return bytes(cloudpickle.dumps(objects))
    except Exception as error:
        name, culprit = next((name, each) for name, each in objects.items() if not _travels(each))
        used = _variables(culprit)
        cause = next(
            (f"it uses {key}, a {type(each).__name__}" for key, each in used.items() if not _travels(each)),
            None,
        )
        reason = f"{cause} ({error})" if cause else error
        raise TitheError(
            f"{name.replace('_', '.')} cannot be sent to the workers: {reason}. Make that inside the function"
        ) from None


def _travels(value: Any) -> bool:
    try:
        cloudpickle.dumps(value)
    except Exception:
        return False
    return True


def _variables(function: Any) -> dict[str, Any]:
    if not inspect.isfunction(function):
        return {}
    found = inspect.getclosurevars(function)
    return {**found.globals, **found.nonlocals}


def _origin() -> dict[str, Any]:
    """What a worker must share with this process to unpickle its objects."""
    installed = (sys.prefix, sys.base_prefix)
    own = [str(Path(each).resolve()) for each in sys.path if not each.startswith(installed)]
    return {"python": shipped.PYTHON, "path": own}
