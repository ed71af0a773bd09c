"""Hashes that say whether two things are the same, and that are the same in every process."""

from __future__ import annotations

import ast
import dataclasses
import dis
import enum
import functools
import inspect
import json
import re
import textwrap
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType
from typing import Any

import attrs

from skilleval._core.values import changed_fields
from skilleval._io.files import file_sha256, sha256, source_files
from skilleval._io.text import encode

_SCALARS = (str, int, float, bool, type(None))


class Hasher:
    """Remembers what it has hashed, so that a fixture or judge shared by many cases costs once."""

    def __init__(self) -> None:
        self._files: dict[Path, object] = {}
        self._objects: dict[int, tuple[object, object]] = {}

    def digest(self, value: object) -> str:
        return sha256(encode(json.dumps(self._describe(value), ensure_ascii=False)))[:32]

    def _describe(self, value: Any) -> object:
        if isinstance(value, float) and value.is_integer():
            return int(value)
        if isinstance(value, _SCALARS):
            return value
        if isinstance(value, bytes):
            return sha256(value)
        if isinstance(value, Path):
            return self._content(value)
        if isinstance(value, Mapping):
            return [(str(key), self._describe(value[key])) for key in sorted(value, key=str)]
        if isinstance(value, list | tuple):
            return [self._describe(each) for each in value]
        if isinstance(value, Set):
            return sorted(map(self.digest, value))
        if id(value) not in self._objects:
            # Holding the object keeps its id from being reused; the placeholder ends recursion.
            self._objects[id(value)] = value, "itself"
            self._objects[id(value)] = value, self.digest(self._parts(value))
        return self._objects[id(value)][1]

    def _content(self, path: Path) -> object:
        """By content, so that a project can move."""
        if path not in self._files:
            if path.is_dir():
                self._files[path] = self.digest(dict(source_files(path)))
            else:
                self._files[path] = file_sha256(path) if path.is_file() else path.name
        return self._files[path]

    def _parts(self, value: Any) -> object:
        if isinstance(value, FunctionType):
            return _function_parts(value)
        if isinstance(value, MethodType):
            return value.__func__, value.__self__
        if isinstance(value, functools.partial):
            return value.func, _constants(dict(enumerate(value.args))), _constants(value.keywords)
        if isinstance(value, re.Pattern):
            return value.pattern, value.flags
        kind = type(value)
        if isinstance(value, type) or inspect.isbuiltin(value):
            return value.__qualname__
        if kind.__module__.startswith("skilleval."):
            if not attrs.has(kind):
                return kind.__name__, getattr(value, "name", None)
            known = attrs.fields_dict(kind)
            changed = changed_fields(value).items()
            return kind.__name__, {name: each for name, each in changed if known[name].metadata.get("identity", True)}
        if not callable(value) and (isinstance(value, enum.Enum) or kind.__module__ in ("datetime", "decimal", "uuid")):
            return str(value)
        return _instance_parts(value)


def _function_parts(function: FunctionType) -> object:
    """Its code, the constants that it was made with, and the functions of its module that it calls."""
    code = function.__code__
    instructions = list(_instructions(code))
    rebound = {each.argval for each in instructions if each.opname == "STORE_DEREF"}
    captured = {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            captured[name] = None if name in rebound else cell.cell_contents
    named = {
        each.argval: function.__globals__.get(each.argval) for each in instructions if each.opname == "LOAD_GLOBAL"
    }
    helpers = {
        name: each
        for name, each in named.items()
        if isinstance(each, FunctionType) and each.__module__ == function.__module__
    }
    defaults = dict(enumerate(function.__defaults__ or ())) | (function.__kwdefaults__ or {})
    return _code(code), _constants(captured), _constants(defaults), helpers


def _code(code: CodeType) -> object:
    # The source is the same on every Python, but a lambda's cannot be told from the line around it.
    with suppress(OSError, TypeError, SyntaxError, IndexError):
        definition = ast.parse(textwrap.dedent(inspect.getsource(code))).body[0]
        if isinstance(definition, ast.FunctionDef | ast.AsyncFunctionDef) and definition.name == code.co_name:
            definition.decorator_list = []
            return ast.unparse(definition)
    return [
        (each.opname, None if isinstance(each.argval, CodeType) else _constant_text(each.argval))
        for each in _instructions(code)
    ]


def _constant_text(value: object) -> str:
    return repr(sorted(map(repr, value)) if isinstance(value, frozenset) else value)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    for instruction in dis.get_instructions(code):
        yield instruction
        if isinstance(instruction.argval, CodeType):
            yield from _instructions(instruction.argval)


def _instance_parts(value: object) -> object:
    kind = type(value)
    methods = {
        name: each
        for base in reversed(kind.__mro__[:-1])
        for name, each in vars(base).items()
        if isinstance(each, FunctionType) and (name == "__call__" or not name.startswith("__"))
    }
    assigned = {
        each.argval
        for method in methods.values()
        for each in _instructions(method.__code__)
        if each.opname == "STORE_ATTR"
    }
    if attrs.has(kind):
        names = [each.name for each in attrs.fields(kind)]
    elif dataclasses.is_dataclass(kind):
        names = [each.name for each in dataclasses.fields(kind)]
    else:
        names = list(getattr(value, "__dict__", ()))
    settings = {name: getattr(value, name, None) for name in names if name not in assigned}
    return kind.__name__, {name: _code(each.__code__) for name, each in methods.items()}, _constants(settings)


def _constants(values: Mapping[Any, object]) -> dict[Any, object]:
    """What cannot change while a run goes on. Lists, dicts and other objects may be counters or clients."""

    def is_constant(value: object) -> bool:
        if isinstance(value, tuple | frozenset):
            return all(map(is_constant, value))
        is_ours = attrs.has(type(value)) and type(value).__module__.startswith("skilleval.judges")
        return is_ours or isinstance(value, (*_SCALARS, bytes, re.Pattern, enum.Enum, FunctionType))

    paths = {key: each.name for key, each in values.items() if isinstance(each, PurePath)}
    return paths | {key: each for key, each in values.items() if is_constant(each)}
