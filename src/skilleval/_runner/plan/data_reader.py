"""Follows a user's code to the data that it reads. It runs none of that code."""

from __future__ import annotations

import argparse
import dataclasses
import functools
import inspect
import itertools
import os
import re
import sys
import sysconfig
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Set
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import attrs

from skilleval._core.values import changed_fields
from skilleval._io.scripts import module_files, python_hashes
from skilleval._record.identity import BY_CASE, SOURCE_FILES
from skilleval._record.redaction import Redactor
from skilleval._runner.plan.code_access import Access, Lookup, accesses, imports_in, names_in, strings_in
from skilleval._runner.plan.hashing import Hasher, code_of, is_library_class
from skilleval._runner.plan.plain_values import ABSENT, PlainValues
from skilleval.backends._as_model import AgentModel
from skilleval.backends._base import Backend, arguments_of
from skilleval.judges._base import BaseJudge, source_files_of
from skilleval.models._http import HttpModel

_DEEPEST = 24
_MOST_PARTS_OF_A_CONTAINER = 50
_MUTATORS = frozenset(
    {"append", "appendleft", "extend", "insert", "pop", "popleft", "popitem", "remove", "discard", "clear", "add"}
    | {"subtract"}
)
_READS_ALL_ATTRIBUTES = frozenset({"vars", "getattr", "__dict__"})
_READS_FILE = frozenset({"read_text", "read_bytes"})
_WRITES_FILE = frozenset({"write_text", "write_bytes", "write", "writelines", "dump"})
_MOST_FILES = 500


class DataReader:
    """Hashes each function and each piece of data under the path that led to it."""

    def __init__(
        self, hasher: Hasher, *, is_agent: bool, case_ids: Collection[str], names_read: Collection[str]
    ) -> None:
        self._hasher, self._case_ids = hasher, case_ids
        self._values = PlainValues(is_agent=is_agent)
        self.own_packages: set[str] = set()
        """These count as the user's code even when they are installed."""
        self._parts: dict[tuple[str, ...], object] = {}
        self._seen: dict[object, object] = {}
        self.names_read = set(names_read)
        """Every name in the code so far. A method or an attribute that none of it names does not count."""
        self.texts: set[str] = set()
        """The strings and paths in the code and its data. Any of them may name a file."""
        self.code_files: set[Path] = set()
        # A place is an object's id, or an (id, name) pair for one of its slots.
        self._places: list[tuple[tuple[str, ...], object]] = []
        self._changed_places: set[object] = set()

    def unchanging_parts(self) -> dict[str, str]:
        """Path -> hash, without the data that the code itself changes, such as a counter or a log."""
        changing = {path for path, place in self._places if place in self._changed_places}
        return {
            "/".join(path): self._hasher.digest(value)[:12]
            for path, value in self._parts.items()
            if not any(path[:length] in changing for length in range(1, len(path) + 1))
        }

    def visit(self, path: tuple[str, ...], value: object, slot: object = None) -> None:
        if slot is not None:
            self._places.append((path, slot))
        if isinstance(value, str | Path):
            self.texts.add(str(value))
        plain = self._values.plain(path[-1], value)
        if plain is not ABSENT or len(path) > _DEEPEST:
            self._parts[path] = None if plain is ABSENT else plain
            if isinstance(value, Path) and self._reads_files(value):
                self._parts[*path, SOURCE_FILES] = value
            return
        self._places.append((path, id(value)))
        if id(value) in self._seen:
            return
        self._seen[id(value)] = value  # holding it keeps its id from being reused
        try:
            self._visit_parts(path, value)
        except Exception:  # a proxy or a mock can raise anything when it is looked at
            self._parts[path] = type(value).__name__

    def _visit_parts(self, path: tuple[str, ...], value: object) -> None:
        if isinstance(value, Mapping | list | tuple | deque | Set) and not is_library_class(type(value)):
            self._container(path, value)
        elif isinstance(value, FunctionType):
            self._function(path, value)
        elif isinstance(value, MethodType):
            self._function(path, value.__func__, value.__self__)
            self.visit((*path, "self"), value.__self__)
        elif isinstance(value, functools.partial):
            self._partial(path, value)
        elif isinstance(value, type):
            self._class(path, value, value)
        else:
            self._instance(path, value)

    def _container(self, path: tuple[str, ...], value: Any) -> None:
        if value is os.environ or value is sys.modules:
            return
        if isinstance(value, Mapping):
            items = sorted(
                ((key if isinstance(key, str) else repr(key), key, value[key]) for key in list(value)),
                key=lambda item: item[0],
            )
        else:
            members = sorted(value, key=repr) if isinstance(value, Set) else list(value)
            items = [(str(position), position, member) for position, member in enumerate(members)]
        if isinstance(value, Mapping) and any(name in self._case_ids for name, _, _ in items):
            path = (*path, BY_CASE)
        is_small = len(items) <= _MOST_PARTS_OF_A_CONTAINER
        # A counter may share a dict with settings, so each item of a small one has a path of its own.
        if is_small and all(re.fullmatch(r"\w{1,40}", name) for name, _, _ in items):
            # A key that comes or goes has its own path. In a list it would shift the others.
            self._parts[path] = None if isinstance(value, Mapping) else len(items)
            for name, key, item in items:
                self.visit((*path, name), item, (id(value), key))
            return
        outer, self._parts = self._parts, {}
        for name, key, item in items:
            self.visit((*path, name), item, (id(value), key))
        outer[path], self._parts = self.unchanging_parts(), outer

    def _function(self, path: tuple[str, ...], function: Any, receiver: object = ABSENT) -> None:
        if not isinstance(function, FunctionType) or not self._is_users(function.__globals__.get("__name__", "")):
            self._parts[path] = getattr(function, "__qualname__", "")
            # A decorator from a library, such as one that retries.
            for number, variant in enumerate(getattr(function, "registry", {}).values()):  # singledispatch
                self._function((*path, str(number)), variant, receiver)
            if hasattr(function, "__wrapped__"):
                self._function((*path, "wrapped"), function.__wrapped__, receiver)
            return
        self._parts[path] = code_of(function.__code__)
        self.texts |= strings_in(function.__code__)
        self.code_files.add(Path(function.__code__.co_filename))
        variables = dict(_variables(function, receiver))
        uses = accesses(function.__code__)
        self.names_read.update(names_in(function.__code__))
        if imported := self._imported_files(function.__code__):
            self._parts[*path, SOURCE_FILES] = python_hashes(imported)
        uses = tuple(use for use in uses if use.variable in variables)
        for use in uses:
            self._note_effect(use, *variables[use.variable])
        for use in uses:
            value, slot = variables[use.variable]
            name = use.variable
            for step in use.steps:
                # Of a module or a function, only the attributes that are used count.
                if not isinstance(value, ModuleType | FunctionType) or not self._is_users(_module_of(value)):
                    break
                name, slot, value = f"{name}.{step.key}", (id(vars(value)), step.key), _follow(value, step)
            if isinstance(value, ModuleType):
                # Used whole, as in getattr(module, name).
                if self._is_users(value.__name__) and getattr(value, "__file__", None):
                    self._parts[*path, name, SOURCE_FILES] = python_hashes([Path(str(value.__file__))])
            elif value is not receiver:
                self.visit((*path, name), value, slot)

    def _imported_files(self, code: CodeType) -> list[Path]:
        """The user's modules that a function imports when it runs. They may not have been imported yet."""
        folders = [Path(folder) for folder in sys.path if not folder.startswith(_installed_folders())]
        names = (
            name for name in imports_in(code) if name.partition(".")[0] not in {*sys.stdlib_module_names, "skilleval"}
        )
        return [
            file
            for name in names
            for file in next(filter(None, (module_files(folder, name) for folder in folders)), [])
        ]

    def _reads_files(self, path: Path) -> bool:
        """Whether a file or a small folder is the code's data. If the code writes any file, it may be a log."""
        if self.names_read.isdisjoint(_READS_FILE) or not self.names_read.isdisjoint(_WRITES_FILE):
            return False
        if path.is_dir() and not Path.cwd().is_relative_to(path.resolve()):
            return next(itertools.islice(path.rglob("*"), _MOST_FILES, None), None) is None
        return path.is_file()

    def _note_effect(self, use: Access, value: object, slot: object) -> None:
        for step in use.steps:
            if step.key in _MUTATORS and isinstance(value, list | dict | set | deque):
                self._changed_places.add(id(value))
            owner = vars(value) if isinstance(value, ModuleType | FunctionType) else value
            slot, value = (id(owner), step.key), _follow(value, step)
        if use.effect != "read":
            self._changed_places.add(slot if use.effect == "add" else id(value))

    def _partial(self, path: tuple[str, ...], value: functools.partial[Any]) -> None:
        self.visit((*path, "function"), value.func)
        bound: dict[Any, object] = dict(enumerate(value.args))
        bound.update(value.keywords)
        if isinstance(value.func, FunctionType):
            code = value.func.__code__
            bound = {
                code.co_varnames[key] if isinstance(key, int) and key < code.co_argcount else key: item
                for key, item in bound.items()
            }
            for use in accesses(code):
                if use.variable in bound:
                    self._note_effect(use, bound[use.variable], None)
        for name, item in bound.items():
            self.visit((*path, str(name)), item)

    def _class(self, path: tuple[str, ...], kind: type, receiver: object) -> None:
        self._parts[path] = kind.__name__
        members: dict[str, Any] = {}
        for base in reversed(kind.__mro__):
            if self._is_users(base.__module__):
                members |= {f"{base.__name__}.{name}": member for name, member in vars(base).items() if _counts(name)}
        data = {}
        inherited = {name for base in kind.__mro__ if not self._is_users(base.__module__) for name in vars(base)}
        reads_all = not self.names_read.isdisjoint(_READS_ALL_ATTRIBUTES)
        for name, member in members.items():
            own_name = name.partition(".")[2]
            is_used = reads_all or own_name in self.names_read or own_name in inherited or own_name.startswith("__")
            if not is_used and hasattr(type(member), "__get__"):
                continue
            function = getattr(member, "fget", None) if isinstance(member, property) else member
            function = member.func if isinstance(member, functools.cached_property) else function
            if isinstance(member, staticmethod | classmethod):
                self._function((*path, name), member.__func__, kind if isinstance(member, classmethod) else ABSENT)
            elif inspect.isfunction(function) or hasattr(type(function), "cache_info"):
                self._function((*path, name), function, receiver)
            elif not inspect.ismemberdescriptor(member):
                data[name] = member
        for name, member in data.items():
            attribute = name.partition(".")[2]
            self._places.append(((*path, name), (id(kind), attribute)))
            self.visit((*path, name), member, (id(receiver), attribute))

    def _instance(self, path: tuple[str, ...], value: Any) -> None:
        kind = type(value)
        self._class(path, kind, value)
        for name, item in self._attributes(value).items():
            self.visit((*path, name), item, (id(value), name))
        if isinstance(value, BaseJudge):
            self._parts[*path, SOURCE_FILES] = source_files_of([value])
        elif not self._is_users(kind.__module__) and inspect.getattr_static(value, "__wrapped__", None):
            self.visit((*path, "wrapped"), value.__wrapped__)

    def _attributes(self, value: Any) -> dict[str, object]:
        """The data of an instance. An object of another library, such as a client, has none that we can tell."""
        kind, found = type(value), dict[str, object]()
        if isinstance(value, AgentModel):
            return {"backend": value.backend}
        if isinstance(value, Backend):
            found = arguments_of(value)
            found["env"] = without_secrets(found["env"])
        elif isinstance(value, HttpModel):
            found = {"name": value.name, "base_url": value.base_url}
        if is_library_class(kind) and attrs.has(kind):
            known = attrs.fields_dict(kind)
            return {
                name: item for name, item in changed_fields(value).items() if known[name].metadata.get("identity", True)
            }
        if not self._is_users(kind.__module__) and not isinstance(value, SimpleNamespace | argparse.Namespace):
            return found
        stored = dict(getattr(value, "__dict__", {}))
        slots = (name for base in kind.__mro__ for name in vars(base) if inspect.ismemberdescriptor(vars(base)[name]))
        stored |= {name: getattr(value, name, None) for name in slots if not name.startswith("__")}
        is_record = attrs.has(kind) or dataclasses.is_dataclass(kind) or not callable(value)
        reads_all = is_record or not self.names_read.isdisjoint(_READS_ALL_ATTRIBUTES)
        for name, item in stored.items():
            is_cached = isinstance(inspect.getattr_static(kind, name, None), functools.cached_property)
            if (reads_all or name in self.names_read) and not is_cached:
                found.setdefault(name, item)
        return found

    def _is_users(self, module: str) -> bool:
        return is_users_module(module, self.own_packages)


def is_users_module(module: str, own_packages: Collection[str]) -> bool:
    """Whether a module is the user's code. `own_packages` count even when they are installed."""
    package = module.partition(".")[0]
    if package == "skilleval" or package in sys.stdlib_module_names:
        return False
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return package in own_packages or not file.startswith(_installed_folders())


def _variables(function: FunctionType, receiver: object) -> Iterator[tuple[str, tuple[object, object]]]:
    """The name of each outside variable that a function may use, with its value and the slot that holds it."""
    code = function.__code__
    local_names = {*code.co_varnames, *code.co_cellvars}
    for name in {use.variable for use in accesses(code)} & function.__globals__.keys() - local_names:
        yield name, (function.__globals__[name], (id(function.__globals__), name))
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # a variable that has no value yet
            yield name, (cell.cell_contents, id(cell))
    positional = code.co_varnames[: code.co_argcount]
    defaults = dict(zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False))
    for name, value in (defaults | (function.__kwdefaults__ or {})).items():
        yield name, (value, None)
    if receiver is not ABSENT and positional:
        yield positional[0], (receiver, None)


def _follow(value: Any, step: Lookup) -> object:
    """An attribute or an item, without running any of the user's code."""
    if step.kind == "attribute":
        found = inspect.getattr_static(value, str(step.key), ABSENT)
        return getattr(value, str(step.key), ABSENT) if inspect.ismemberdescriptor(found) else found
    with suppress(LookupError, TypeError):
        return dict.get(value, step.key, ABSENT) if isinstance(value, dict) else list.__getitem__(value, step.key)  # type: ignore[call-overload]
    return ABSENT


def _counts(member: str) -> bool:
    """A constructor's work shows in the instance's data, and most other special members are generated."""
    return member in ("__call__", "__aenter__", "__aexit__") or not member.startswith(("__", "_abc_", "model_"))


def _module_of(value: ModuleType | FunctionType) -> str:
    return value.__name__ if isinstance(value, ModuleType) else value.__module__ or ""


@functools.cache
def _installed_folders() -> tuple[str, ...]:
    folders = (folder for folder in sys.path if folder.endswith(("site-packages", "dist-packages")))
    return sysconfig.get_path("purelib"), sysconfig.get_path("platlib"), *folders


def without_secrets(env: Any) -> dict[str, str]:
    sample = "long enough for a secret"
    return {name: value for name, value in env.items() if Redactor.of([(name, sample)]).text(sample) == sample}
