"""The parts of the graph that torch cannot trace, as they hold text: columns, categories and class names."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray
from onnx_ir.tape import Tape

from tithe.data.dataset import DataInfo
from tithe.onnx_export.categories import bit_patterns


def take_columns(graph: ir.Graph, data: DataInfo) -> None:
    """Replace a table's one input, of encoded rows, by an input for each column."""
    rows, tape, encoded = graph.inputs.pop(), Tape(), []
    assert rows.shape
    assert rows.dtype
    for column in data.columns:
        kind = ir.DataType.STRING if "categories" in column else rows.dtype
        graph.inputs.append(cells := ir.val(column["name"], kind, [str(rows.shape[0])]))
        if "categories" in column:
            code = _constant(tape, np.array(-1, data.dtype))  # which is no category's
            for bit, pattern in enumerate(bit_patterns(column["categories"], data.rules)):
                is_set = tape.op(
                    "Cast", [tape.op("RegexFullMatch", [cells], {"pattern": pattern})], {"to": rows.dtype}
                )
                code = tape.op(
                    "Add", [code, tape.op("Mul", [is_set, _constant(tape, np.array(2**bit, data.dtype))])]
                )
            cells = code
        encoded.append(tape.op("Unsqueeze", [cells, _constant(tape, np.array([1]))]))
    rows.replace_all_uses_with(tape.op("Concat", encoded, {"axis": 1}))
    graph.insert_before(graph[0], tape.nodes)


def name_classes(graph: ir.Graph, classes: Sequence[Any]) -> None:
    """Have the first output give each row's class by its name, in place of its number."""
    numbers, tape = graph.outputs[0], Tape()
    table = _constant(tape, np.array(classes))
    names = tape.op("Gather", [table, numbers])
    names.name, names.type, names.shape = numbers.name, table.type, numbers.shape
    graph.extend(tape.nodes)
    graph.outputs[0] = names


def _constant(tape: Tape, values: NDArray[Any]) -> ir.Value:
    is_text = values.dtype.kind == "U"
    tensor = ir.StringTensor(np.char.encode(values, "utf-8")) if is_text else ir.tensor(values)
    constant = tape.op("Constant", [], {"value": tensor})
    constant.dtype = tensor.dtype
    return constant
