"""Architectures as text: NAS-Bench-201's string, and DARTS's genotype."""

import ast
import re
from collections.abc import Iterable
from typing import Any

from tithe.models.cell_spaces import (
    BENCH_EDGES,
    BENCH_OPERATIONS,
    DARTS_NODES,
    DARTS_OPERATIONS,
    INPUTS_PER_DARTS_NODE,
    NOISE,
    NONE,
    Architecture,
    Edge,
    Family,
)

MAX_CHARACTERS = 2000
BENCH_FORM = "|{}~0|+|{}~0|{}~1|+|{}~0|{}~1|{}~2|"
GENOTYPE_FORM = "Genotype(normal=[...], normal_concat=[2, 3, 4, 5], reduce=[...], reduce_concat=[2, 3, 4, 5])"


def write(family: Family, architecture: Architecture) -> str:
    """Write an architecture in its family's published notation."""
    ordered = sorted(architecture, key=lambda chosen: (chosen[0].target, chosen[0].source))
    if family == "nas-bench-201":
        return BENCH_FORM.format(*(operation for _, operation in ordered))
    fields = []
    for cell in ("normal", "reduce"):
        pairs = [(operation, edge.source) for edge, operation in ordered if edge.cell == cell]
        fields.append(f"{cell}={pairs}, {cell}_concat={list(DARTS_NODES)}")
    return f"Genotype({', '.join(fields)})"


def read(family: Family, text: str) -> Architecture:
    """Parse an architecture, without running the text. Raise ValueError, saying what is wrong."""
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"is longer than {MAX_CHARACTERS} characters")
    compact = "".join(text.lower().split())
    return _read_bench(compact) if family == "nas-bench-201" else _read_genotype(compact)


def _read_bench(text: str) -> Architecture:
    match = re.fullmatch(re.escape(BENCH_FORM).replace(r"\{\}", r"(\w+)"), text)
    if not match:
        raise ValueError(f"must have the form {BENCH_FORM.replace('{}', 'op')}")
    _check_operations(match.groups(), BENCH_OPERATIONS)
    return list(zip(BENCH_EDGES, match.groups(), strict=True))


def _read_genotype(text: str) -> Architecture:
    try:
        call: Any = ast.parse(text.replace("range(2,6)", str(list(DARTS_NODES))), mode="eval").body
        fields = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
        cells = {cell: [(name, source) for name, source in fields[cell]] for cell in ("normal", "reduce")}
        joined = [list(fields[f"{cell}_concat"]) for cell in cells]
    except (SyntaxError, ValueError, TypeError, KeyError, AttributeError, RecursionError, MemoryError):
        raise ValueError(f"must have the form {GENOTYPE_FORM}") from None
    if any(nodes != list(DARTS_NODES) for nodes in joined):
        raise ValueError(f"must concatenate nodes {list(DARTS_NODES)}")
    targets = [node for node in DARTS_NODES for _ in range(INPUTS_PER_DARTS_NODE)]
    architecture = []
    for cell, pairs in cells.items():
        if len(pairs) != len(targets):
            raise ValueError(f"needs {len(targets)} pairs in {cell}, not {len(pairs)}")
        _check_operations((name for name, _ in pairs), (*DARTS_OPERATIONS, NONE, NOISE))
        for (name, source), target in zip(pairs, targets, strict=True):
            if type(source) is not int or not 0 <= source < target:
                raise ValueError(
                    f"gives node {target} of {cell} the source {source!r}, which is no earlier node"
                )
            architecture.append((Edge(cell, source, target), name))
    return architecture


def _check_operations(names: Iterable[object], valid: tuple[str, ...]) -> None:
    for name in names:
        if name not in valid:
            raise ValueError(f"has the unknown operation {name!r}; valid names are {', '.join(valid)}")
