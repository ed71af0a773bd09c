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
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from contextlib import suppress
from pathlib import Path, PurePath
from tokenize import TokenError
from types import CodeType, FunctionType, MethodType
from typing import Any

import attrs

from skilleval._core.values import changed_fields
from skilleval._io.files import file_sha256, sha256, source_files
from skilleval._io.text import encode
from skilleval.judges._base import FunctionJudge

_SCALARS = (str, int, float, bool, type(None))
_RELEASED_NAMES = {"FunctionJudge": "Function"}
"""A class's name is part of stored hashes. One that is renamed keeps its first name here."""


class Hasher:
    """Remembers what it has hashed, so that a fixture or judge shared by many cases costs once."""

    def __init__(self) -> None:
        self._files: dict[Path, str] = {}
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
            return self.content(value)
        if isinstance(value, Mapping):
            return [(str(key), self._describe(value[key])) for key in sorted(value, key=str)]
        if isinstance(value, list | tuple):
            return [self._describe(item) for item in value]
        if isinstance(value, Set):
            return sorted(map(self.digest, value))
        if id(value) not in self._objects:
            # Holding the object keeps its id from being reused; the placeholder ends recursion.
            self._objects[id(value)] = value, "itself"
            self._objects[id(value)] = value, self.digest(self._parts(value))
        return self._objects[id(value)][1]

    def content(self, path: Path) -> str:
        """A file's SHA-256, or a hash of a folder's files. Paths count by content, so that a project can move."""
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
        if is_library_class(kind):
            if not attrs.has(kind):
                return _tag(kind), getattr(value, "name", None)
            known = attrs.fields_dict(kind)
            changed = changed_fields(value).items()
            if isinstance(value, FunctionJudge) and value.version is not None:
                # The user says when this judge is a different one.
                return _tag(kind), {name: setting for name, setting in changed if name != "function"}
            return _tag(kind), {
                name: setting for name, setting in changed if known[name].metadata.get("identity", True)
            }
        if not callable(value) and (isinstance(value, enum.Enum) or kind.__module__ in ("datetime", "decimal", "uuid")):
            return str(value)
        return _instance_parts(value)


def is_library_class(kind: type) -> bool:
    return kind.__module__.partition(".")[0] == "skilleval"


def _tag(kind: type) -> str:
    return _RELEASED_NAMES.get(kind.__name__, kind.__name__)


def _function_parts(function: FunctionType) -> object:
    """Its code, the constants that it was made with, and the functions of its module that it calls."""
    code = function.__code__
    instructions = list(_instructions(code))
    rebound = {instruction.argval for instruction in instructions if instruction.opname == "STORE_DEREF"}
    captured = {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            captured[name] = None if name in rebound else cell.cell_contents
    named = {
        instruction.argval: function.__globals__.get(instruction.argval)
        for instruction in instructions
        if instruction.opname == "LOAD_GLOBAL"
    }
    helpers = {
        name: value
        for name, value in named.items()
        if isinstance(value, FunctionType) and value.__module__ == function.__module__
    }
    defaults = dict(enumerate(function.__defaults__ or ())) | (function.__kwdefaults__ or {})
    return code_of(code), _constants(captured), _constants(defaults), helpers


def code_of(code: CodeType) -> object:
    """A function's source or else its instructions. It is remembered, since the file may be edited during a run."""
    return _code_of(code, id(code))  # code objects with different sources can be equal


@functools.lru_cache(maxsize=4096)
def _code_of(code: CodeType, identity: int) -> object:
    # The source is the same on every Python, but a lambda's cannot be told from the line around it.
    with suppress(OSError, TypeError, SyntaxError, IndexError, TokenError):
        definition = ast.parse(textwrap.dedent(inspect.getsource(code))).body[0]
        if isinstance(definition, ast.FunctionDef | ast.AsyncFunctionDef) and definition.name == code.co_name:
            definition.decorator_list = []
            return ast.unparse(definition)
    return [
        (instruction.opname, None if isinstance(instruction.argval, CodeType) else _constant_text(instruction.argval))
        for instruction in _instructions(code)
    ]


def _constant_text(value: object) -> str:
    return repr(sorted(map(repr, value)) if isinstance(value, frozenset) else value)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    for instruction in dis.get_instructions(code):
        yield instruction
        if isinstance(instruction.argval, CodeType):
            yield from _instructions(instruction.argval)


def _instance_parts(value: object) -> object:
    """An instance of a user's class: its name, its methods, and the constants among its attributes."""
    kind = type(value)
    methods: dict[str, tuple[object, Iterable[str]]] = {}
    newer_fields: set[str] = set()
    for base in reversed(kind.__mro__[:-1]):
        if not is_library_class(base):
            methods |= {name: (code_of(code), _assigned(code)) for name, code in _own_methods(base)}
        elif released := _released_classes().get(base.__name__):
            methods |= released["methods"]
            newer_fields |= _defaults_added_since(released["fields"], base, value)
    changing = {name for _, assigned in methods.values() for name in assigned}
    settings = {name: getattr(value, name, None) for name in _attributes(value) if name not in changing | newer_fields}
    return kind.__name__, {name: code for name, (code, _) in methods.items()}, _constants(settings)


@functools.cache
def _released_classes() -> Mapping[str, Any]:
    """The methods and fields that each public class had in 0.1.0.

    That release hashed what a user's subclass inherits from us. With this copy the hash stays the same, however our
    own code changes.
    """
    data = json.loads(Path(__file__).with_name("released_classes.json").read_bytes())
    for released in data["classes"].values():
        released["methods"] = {name: data["methods"][number] for name, number in released["methods"].items()}
    return dict(data["classes"])


def _defaults_added_since(released_fields: Collection[str], base: type, value: object) -> set[str]:
    fields = attrs.fields(base) if attrs.has(base) else ()
    return {new.name for new in fields if new.name not in released_fields and getattr(value, new.name) == new.default}


def _own_methods(kind: type) -> Iterator[tuple[str, CodeType]]:
    for name, member in vars(kind).items():
        if isinstance(member, FunctionType) and (name == "__call__" or not name.startswith("__")):
            yield name, member.__code__


def _assigned(code: CodeType) -> set[str]:
    return {instruction.argval for instruction in _instructions(code) if instruction.opname == "STORE_ATTR"}


def _attributes(value: object) -> list[str]:
    kind = type(value)
    if attrs.has(kind):
        return [field.name for field in attrs.fields(kind)]
    if dataclasses.is_dataclass(value):
        return [field.name for field in dataclasses.fields(value)]
    return list(getattr(value, "__dict__", ()))


def _constants(values: Mapping[Any, object]) -> dict[Any, object]:
    """What cannot change while a run goes on. Lists, dicts and other objects may be counters or clients."""

    def is_constant(value: object) -> bool:
        if isinstance(value, tuple | frozenset):
            return all(map(is_constant, value))
        is_ours = attrs.has(type(value)) and type(value).__module__.startswith("skilleval.judges")
        return is_ours or isinstance(value, (*_SCALARS, bytes, re.Pattern, enum.Enum, FunctionType))

    paths = {key: held.name for key, held in values.items() if isinstance(held, PurePath)}
    return paths | {key: held for key, held in values.items() if is_constant(held)}
