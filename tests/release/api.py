"""Describes a package's public API as plain data, and finds what a later description breaks.

A public name is described under its import path, as in "skilleval.Runner.run". A type that users are handed but
cannot import is described under its bare name, as in "Tally.passed", so it is free to move.
"""

import ast
import functools
import inspect
import pkgutil
import re
import sys
import textwrap
import typing
from collections.abc import Mapping, Set
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import attrs

SPECIAL_METHODS = {
    *("__call__", "__len__", "__iter__", "__getitem__", "__contains__", "__bool__", "__fspath__", "_repr_html_"),
    *("__enter__", "__exit__", "__aenter__", "__aexit__"),
}
INTERNAL = {"skilleval.RayExecutor.__call__"}
"""Only the runner can call this: it takes and gives the runner's private values."""
ANY_DEFAULT = "<any>"
"""The default of a keyword that `**options` takes, where the signature does not tell."""

_KINDS = {
    inspect.Parameter.POSITIONAL_ONLY: "positional",
    inspect.Parameter.POSITIONAL_OR_KEYWORD: "either",
    inspect.Parameter.KEYWORD_ONLY: "keyword",
    inspect.Parameter.VAR_POSITIONAL: "*",
    inspect.Parameter.VAR_KEYWORD: "**",
}


def describe(package="skilleval"):
    """Name -> what is promised of it."""
    return _Describer(package).describe()


class _Describer:
    def __init__(self, package):
        self.package = package
        self.entries = {}
        self.public_paths = {}
        self.handed = []

    def describe(self):
        modules = list(_public_modules(self.package))
        values = {f"{module.__name__}.{name}": getattr(module, name) for module in modules for name in module.__all__}
        for path, value in values.items():
            if isinstance(value, type):
                self.public_paths.setdefault(value, []).append(path)
        self.entries |= {module.__name__: {"kind": "module"} for module in modules}
        for path, value in values.items():
            self.add_value(path, value)
        for kind in self.handed:  # It grows while it is read.
            if kind not in self.public_paths:
                assert kind.__name__ not in self.entries, f"Users are handed two types called {kind.__name__}."
                self.add_class(kind.__name__, kind)
        return dict(sorted(self.entries.items()))

    def add_value(self, path, value):
        if inspect.ismodule(value):
            self.entries[path] = {"kind": "module"}
        elif isinstance(value, type):
            self.add_class(path, value)
        elif members := typing.get_args(value):
            self.entries[path] = {"kind": "union", "value": sorted(member.__name__ for member in members)}
            self.follow(value, {})
        elif callable(value):
            self.add_function(path, value, "function")
        else:
            self.entries[path] = {"kind": "attribute", "value": _constant(value)}

    def add_class(self, path, kind):
        bases = [name for base in kind.__mro__[1:] for name in self.public_names(base)]
        abstract = sorted(getattr(kind, "__abstractmethods__", ()))
        self.entries[path] = {"kind": "class", "bases": sorted(bases), "abstract": abstract}
        can_be_made = kind in self.public_paths or attrs.has(kind)
        if can_be_made and not getattr(kind, "_is_protocol", False) and inspect.isfunction(kind.__init__):
            self.entries[path]["parameters"] = self.constructor(kind)
        elif can_be_made and kind.__init__ is object.__init__:
            self.entries[path]["parameters"] = []
        for owner in reversed(kind.__mro__):
            if owner.__module__ != "builtins":
                self.add_attributes(path, owner)
        for name in filter(_is_public, dir(kind)):
            owner = next(base for base in kind.__mro__ if name in vars(base))
            if owner.__module__ != "builtins" and f"{path}.{name}" not in INTERNAL:
                self.add_member(f"{path}.{name}", kind, vars(owner)[name])

    def add_attributes(self, path, owner):
        """What instances have and the class may not: fields, and whatever a method assigns to `self`."""
        namespace = vars(sys.modules[owner.__module__])
        found = list(inspect.get_annotations(owner).items())
        for method in filter(inspect.isfunction, vars(owner).values()):
            found += _assigned_attributes(method)
        for name, annotation in found:
            if not name.startswith("_"):
                self.entries[f"{path}.{name}"] = {"kind": "attribute"}
                self.follow(annotation, namespace)

    def add_member(self, path, kind, member):
        if isinstance(member, property | functools.cached_property):
            self.entries[path] = {"kind": "attribute"}
            self.follow_result(member.fget if isinstance(member, property) else member.func)
        elif isinstance(member, classmethod | staticmethod):
            self.add_function(path, member.__get__(None, kind), "class method")
        elif isinstance(member, type):
            self.public_paths.setdefault(member, [])
            self.add_class(path, member)
        elif inspect.isdatadescriptor(member):
            self.entries[path] = {"kind": "attribute"}
        elif inspect.isroutine(member):
            # On an object, `evolve` takes the fields of its class.
            fields = attrs.fields(kind) if attrs.has(kind) and path.endswith(".evolve") else ()
            self.add_function(path, member, "method", {field.alias: ANY_DEFAULT for field in fields if field.init})
        else:
            self.entries[path] = {"kind": "attribute", "value": _constant(member)}

    def add_function(self, path, function, kind, options=None):
        parameters = self.parameters(function, options or {})
        self.entries[path] = {
            "kind": kind,
            "async": inspect.iscoroutinefunction(function),
            "parameters": parameters[1:] if kind == "method" else parameters,
        }
        self.follow_result(function)

    def constructor(self, kind):
        fields = {field.alias: field for field in attrs.fields(kind)} if attrs.has(kind) else {}
        defaults = {name: _field_default(field) for name, field in fields.items() if field.default is not attrs.NOTHING}
        options = {name: default for name, default in defaults.items() if fields[name].kw_only}
        parameters = []
        for name, how, default in self.parameters(kind.__init__, options)[1:]:
            is_private = name in fields and fields[name].name.startswith("_") and how == "keyword" and default
            if not is_private:
                parameters.append([name, how, defaults[name] if default == repr(attrs.NOTHING) else default])
        return parameters

    def parameters(self, function, options):
        """Each as [name, kind, default or None]. `**options` is spelt out where its keywords are known."""
        found = {}
        for name, parameter in inspect.signature(function).parameters.items():
            keywords = ()
            if parameter.kind is parameter.VAR_KEYWORD:
                named = self.types_in(parameter.annotation, _globals(function))
                keywords = next((kind.__annotations__ for kind in named if typing.is_typeddict(kind)), options)
            for keyword in sorted(keywords):
                found.setdefault(keyword, [keyword, "keyword", options.get(keyword, ANY_DEFAULT)])
            if not keywords:
                default = None if parameter.default is parameter.empty else _text(parameter.default)
                found[name] = [name, _KINDS[parameter.kind], default]
        return list(found.values())

    def public_names(self, base):
        if self.is_ours(base):
            return self.public_paths.get(base, [])
        is_plumbing = base is object or base.__module__ in ("abc", "typing")
        return [] if is_plumbing else [base.__name__]

    def follow_result(self, function):
        self.follow(inspect.signature(function).return_annotation, _globals(function))

    def follow(self, annotation, namespace):
        for kind in self.types_in(annotation, namespace):
            if self.is_ours(kind) and kind not in self.handed:
                self.handed.append(kind)

    def types_in(self, annotation, namespace):
        """The classes that an annotation names, even those that are imported only for type checkers."""
        if isinstance(annotation, typing.ForwardRef):
            annotation = annotation.__forward_arg__
        if isinstance(annotation, str):
            for name in re.findall(r"[A-Za-z_][\w.]*", re.sub(r"Literal\[.*?\]", "", annotation)):
                value = self.look_up(name, namespace)
                yield from () if isinstance(value, str) else self.types_in(value, namespace)
        elif isinstance(annotation, list) or typing.get_args(annotation):
            if typing.get_origin(annotation) is not typing.Literal:
                for argument in annotation if isinstance(annotation, list) else typing.get_args(annotation):
                    yield from self.types_in(argument, namespace)
        elif isinstance(annotation, type):
            yield annotation

    def look_up(self, dotted, namespace):
        first, *rest = dotted.split(".")
        value = namespace.get(first)
        if value is None and first[0].isupper():
            ours = [module for name, module in sys.modules.items() if name.partition(".")[0] == self.package]
            candidates = {id(vars(module)[first]): vars(module)[first] for module in ours if first in vars(module)}
            value = next(iter(candidates.values())) if len(candidates) == 1 else None
        return functools.reduce(lambda found, name: getattr(found, name, None), rest, value)

    def is_ours(self, kind):
        return kind.__module__.partition(".")[0] == self.package


def _public_modules(name):
    module = import_module(name)
    yield module
    for child in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if not child.name.startswith("_"):
            yield from _public_modules(f"{name}.{child.name}")


def _is_public(name):
    return not name.startswith("_") or name in SPECIAL_METHODS


def _globals(function):
    return getattr(inspect.unwrap(function), "__globals__", {})


@functools.cache
def _assigned_attributes(method):
    """Each `self.name = ...` as (name, annotation). The annotation may be that of the parameter that is assigned."""
    found = []
    with suppress(OSError, SyntaxError):
        for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(method)))):
            if not isinstance(node, ast.Assign | ast.AnnAssign):
                continue
            looked_into = [each.value for each in ast.walk(node) if isinstance(each, ast.Attribute)]
            sources = [each.id for each in ast.walk(node) if isinstance(each, ast.Name) and each not in looked_into]
            annotations = [method.__annotations__[name] for name in sources if name in method.__annotations__]
            if isinstance(node, ast.AnnAssign):
                annotations = [ast.unparse(node.annotation)]
            for target in ast.walk(node):
                is_stored = isinstance(target, ast.Attribute) and isinstance(target.ctx, ast.Store)
                if is_stored and ast.unparse(target.value) == "self":
                    found.append((target.attr, annotations))
    return found


def _field_default(field):
    if not isinstance(field.default, attrs.Factory):
        return _text(field.default)
    return "<computed>" if field.default.takes_self else _text(field.default.factory())


def _constant(value):
    """A set is kept as a list, because it may grow."""
    return sorted(map(_text, value)) if isinstance(value, Set) else _text(value)


def _text(value):
    """A value as text that is the same on every Python and in every folder, and that names no private class."""
    if isinstance(value, float) and value.is_integer():
        return repr(int(value))
    if isinstance(value, str | bytes | int | float | None) or value is attrs.NOTHING:
        return repr(value)
    if isinstance(value, Path):
        return "<current folder>" if value == Path.cwd() else f"Path({value.as_posix()!r})"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_text(key)}: {_text(item)}" for key, item in value.items()) + "}"
    if isinstance(value, tuple | list | Set):
        items = map(_text, value)
        return "(" + ", ".join(sorted(items) if isinstance(value, Set) else items) + ")"
    if attrs.has(type(value)):
        held = {field: _text(getattr(value, field.name)) for field in attrs.fields(type(value)) if field.init}
        changed = [f"{field.alias}={text}" for field, text in held.items() if text != _field_default(field)]
        return "<" + " ".join(["object", *changed]) + ">"
    return "<function>" if callable(value) else "<object>"


def breaks(old, new, renamed=None):
    """A line for each way in which code that was written for `old` can fail on `new`.

    `renamed` maps the old name of a type that could not be imported to its present name.
    """
    found = []
    for path, before in old.items():
        after = new.get(_present_path(path, new, renamed or {}))
        faults = ["was removed"] if after is None else _entry_breaks(before, after)
        found += [f"{path}: {fault}" for fault in faults]
    return found


def _present_path(path, new, renamed):
    """A type that could not be imported may since have got another name, or an import path."""
    first, dot, rest = path.partition(".")
    name = renamed.get(first, first)
    if name not in new:
        name = next((key for key, entry in new.items() if key.endswith(f".{name}") and entry["kind"] == "class"), name)
    return name + dot + rest


def _entry_breaks(before, after):
    if before["kind"] != after["kind"]:
        yield f"changed from {before['kind']} to {after['kind']}"
        return
    if before.get("async") != after.get("async"):
        yield "is now async" if after["async"] else "is no longer async"
    for base in before.get("bases", ()):
        if base not in after["bases"]:
            yield f"no longer derives from {base}"
    for name in after.get("abstract", ()):
        if name not in before["abstract"]:
            yield f"subclasses must now define {name}"
    if "value" in before and "value" in after:
        was, now = before["value"], after["value"]
        has_grown = isinstance(was, list) and isinstance(now, list) and set(was) <= set(now)
        if was != now and not has_grown:
            yield f"its value changed from {was} to {now}"
    if "parameters" in before:
        yield from _parameter_breaks(before["parameters"], after.get("parameters", []))


def _parameter_breaks(before, after):
    positions = [name for name, kind, _ in after if kind in ("positional", "either")]
    unmatched = {name: (kind, default) for name, kind, default in after}
    for position, (name, kind, default) in enumerate(before):
        if kind in ("*", "**"):
            if kind not in [how for _, how, _ in after]:
                yield f"{kind}{name} was removed"
            elif kind == "*" and len(positions) > position:
                yield f"*{name} moved"
            continue
        # Callers never see the name of a positional-only parameter.
        present = positions[position] if kind == "positional" and position < len(positions) else name
        new_kind, new_default = unmatched.pop(present, ("removed", None))
        if new_kind in ("removed", "*", "**"):
            yield f"{name} was removed"
            continue
        if new_kind not in (kind, "either"):
            yield f"{name} is now {new_kind}-only"
        elif kind != "keyword" and positions.index(present) != position:
            yield f"{name} moved"
        if default is not None and new_default is None:
            yield f"{name} is now required"
        elif default not in (None, ANY_DEFAULT, new_default):
            yield f"the default of {name} changed from {default} to {new_default}"
    for name, (kind, default) in unmatched.items():
        if default is None and kind not in ("*", "**"):
            yield f"{name} is new and required"
