"""Which keys a function may read from its configuration, found from its source.

Running it would show only what one configuration reads. The source shows every branch, and wherever the dict
goes somewhere that cannot be followed, any key counts as read.
"""

import ast
import inspect
import re
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

ANY_KEY = ".*"
READING_METHODS = {"get", "pop", "setdefault", "__getitem__"}
# These reach a variable or an attribute without naming it.
INDIRECT = {"locals", "vars", "eval", "exec", "currentframe", "_getframe", "save_hyperparameters", "__dict__"}


class _LostError(Exception):
    """The configuration cannot be followed further."""


def key_patterns(function: Callable[..., Any], position: int, modules: Sequence[Any] = ()) -> set[str]:
    """Return regular expressions for the keys that may be read from the argument at this position.

    If the dict is kept as an attribute, `modules` are searched for its readers, besides the function's own.
    """
    reads = _Reads(modules)
    try:
        reads.follow_call(function, position)
    except (
        _LostError,
        OSError,
        TypeError,
        SyntaxError,
        LookupError,
        AttributeError,
        ValueError,
        StopIteration,
    ):
        return {ANY_KEY}
    return reads.patterns


class _Scope:
    """The source of a function or module, with each node's parent."""

    def __init__(self, source: Any, owner: type | None = None) -> None:
        self.function, self.owner = source if inspect.isfunction(source) else None, owner
        text = inspect.getsource(source.__code__) if self.function else Path(source.__file__).read_text()
        tree = ast.parse(textwrap.dedent(text))
        self.parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}

    def resolve(self, node: ast.expr) -> Any:
        """The global that a dotted name stands for."""
        if isinstance(node, ast.Attribute):
            return getattr(self.resolve(node.value), node.attr)
        if not (self.function and isinstance(node, ast.Name)):
            raise _LostError
        code = self.function.__code__
        bound = {each.arg for each in self.parents if isinstance(each, ast.arg)}
        bound |= {
            each.id for each in self.parents if isinstance(each, ast.Name) and type(each.ctx) is ast.Store
        }
        if node.id in {*bound, *code.co_varnames, *code.co_cellvars, *code.co_freevars}:
            raise _LostError
        return self.function.__globals__[node.id]


class _Reads:
    def __init__(self, modules: Sequence[Any]) -> None:
        self.patterns: set[str] = set()
        self._modules = modules
        self._seen: set[tuple[Any, ...]] = set()

    def follow_call(self, callee: Any, argument: int | str, owner: type | None = None) -> None:
        """`owner` is given for a method, whose first parameter is then `self`."""
        if inspect.isclass(callee) and type(callee).__call__ is type.__call__:
            if callee.__new__ is not object.__new__:
                raise _LostError
            callee, owner = callee.__init__, callee
        if not inspect.isfunction(callee) or callee.__name__ == "<lambda>":
            raise _LostError
        code = callee.__code__
        if isinstance(argument, int):
            argument = code.co_varnames[: code.co_argcount][argument + (owner is not None)]
        elif argument not in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
            raise _LostError
        self._follow_name(_Scope(callee, owner), argument)

    def _is_new(self, *place: Any) -> bool:
        new = place not in self._seen
        self._seen.add(place)
        return new

    def _follow_name(self, scope: _Scope, name: str) -> None:
        if not self._is_new(scope.function, scope.owner, name):
            return
        for node in scope.parents:
            word = getattr(node, "id", getattr(node, "attr", None))
            if isinstance(node, ast.Global | ast.Nonlocal) or word in INDIRECT:
                raise _LostError
            if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Load):
                self._follow_use(scope, node)
            elif isinstance(node, ast.AugAssign) and getattr(node.target, "id", None) == name:
                raise _LostError

    def _follow_attribute(self, scope: _Scope, name: str) -> None:
        if not self._is_new(scope.owner, name):
            return
        classes = [each for each in getattr(scope.owner, "__mro__", ())[:-1] if each.__name__ != "Module"]
        for module in {*self._modules, *map(inspect.getmodule, filter(None, [scope.function, *classes]))}:
            whole = _Scope(module)
            for node in whole.parents:
                if isinstance(node, ast.Attribute) and node.attr == name and isinstance(node.ctx, ast.Load):
                    self._follow_use(whole, node)
                elif isinstance(node, ast.Constant) and node.value == name:  # perhaps for getattr
                    raise _LostError

    def _follow_use(self, scope: _Scope, node: ast.expr) -> None:
        parent = scope.parents[node]
        match parent, scope.parents.get(parent):
            case ast.Subscript(value=value, slice=key), _ if value is node:
                self.patterns.add(_pattern(key))
            case ast.Attribute(attr=method), ast.Call(func=func, args=[key, *_]) if (
                func is parent and method in READING_METHODS
            ):
                self.patterns.add(_pattern(key))
            case ast.Compare(left=key, ops=[ast.In() | ast.NotIn()]), _ if key is not node:
                self.patterns.add(_pattern(key))
            case ast.Assign(targets=[ast.Name(id=name)]), holder if scope.function and not isinstance(
                holder, ast.ClassDef
            ):
                self._follow_name(scope, name)
            case ast.Assign(targets=[ast.Attribute(value=ast.Name(id="self"), attr=name)]), _:
                self._follow_attribute(scope, name)
            case ast.Call(func=ast.Name(id="print")), _:
                pass
            case ast.Call(func=func, args=args), _ if ast.Starred not in map(type, args):
                self._follow_argument(scope, func, args.index(node))
            case ast.keyword(arg=str(name)), ast.Call(func=func):
                self._follow_argument(scope, func, name)
            case _:
                raise _LostError

    def _follow_argument(self, scope: _Scope, func: ast.expr, argument: int | str) -> None:
        match func:
            case ast.Attribute(value=ast.Name(id="self"), attr=name) if scope.owner:
                self.follow_call(inspect.getattr_static(scope.owner, name), argument, scope.owner)
            case ast.Attribute(value=ast.Call(func=ast.Name(id="super")), attr=name) if scope.owner:
                defining = next(each for each in scope.owner.__mro__ if scope.function in vars(each).values())
                self.follow_call(getattr(super(defining, scope.owner), name), argument, scope.owner)
            case _:
                self.follow_call(scope.resolve(func), argument)


def _pattern(key: ast.expr) -> str:
    match key:
        case ast.Constant(value=value):
            return re.escape(str(value))
        case ast.JoinedStr(values=parts):
            return "".join(map(_pattern, parts))
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            return _pattern(left) + _pattern(right)
    return ANY_KEY
