"""Results and events as JSON data."""

from __future__ import annotations

import inspect
import math
from collections.abc import Iterable, Mapping, Set
from datetime import date
from functools import cache, cached_property
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar

import attrs

if TYPE_CHECKING:
    import cattrs


@attrs.frozen(kw_only=True)
class Shape:
    """How the data of a class differs from its public fields and properties."""

    type: str | None = None
    """For an event, the value of the key "type"."""
    omit: tuple[str, ...] = ()
    """Members to leave out. "a.b" leaves b out of the member a."""
    add: tuple[str, ...] = ()
    """Private members to put in, without their underscore."""


class Serializable:
    """A result or an event. Its public fields and properties are its data, apart from what `_shape` says."""

    __slots__ = ()
    _shape: ClassVar[Shape] = Shape()

    def to_dict(self) -> dict[str, Any]:
        """Its attributes as strict JSON data, without transcripts, file contents and tracebacks.

        NaN and infinity become None, a tuple becomes a list, and a date becomes ISO 8601 text. Anything else that JSON
        cannot hold becomes its text. An event has a `type`, which is its class name in snake case.
        """
        return _object(self)


def shape_of(kind: type) -> Shape:
    return kind._shape if issubclass(kind, Serializable) else Shape()


@cache
def members_of(kind: type, omit: tuple[str, ...] = ()) -> Mapping[str, tuple[str, tuple[str, ...]]]:
    """Each key of a class's data -> the attribute that holds it, and the members to leave out of that attribute."""
    shape = shape_of(kind)
    omit = (*omit, *shape.omit)
    names = [name for base in reversed(kind.__mro__) for name in inspect.get_annotations(base)]
    if issubclass(kind, Serializable):
        members = inspect.getmembers_static(kind)
        names += [name for name, member in members if isinstance(member, property | cached_property)]
    public = [name for name in names if not name.startswith("_") and name not in omit]
    return {
        name.removeprefix("_"): (name, tuple(path.partition(".")[2] for path in omit if path.startswith(f"{name}.")))
        for name in (*public, *shape.add)
    }


def _object(value: object, omit: tuple[str, ...] = ()) -> dict[str, Any]:
    kind: type = type(value)
    tag = shape_of(kind).type
    data: dict[str, Any] = {"type": tag} if tag else {}
    for key, (name, inner_omit) in members_of(kind, omit).items():
        member = getattr(value, name)
        data[key] = _object(member, inner_omit) if inner_omit and member is not None else _data(member)
    return data


def _data(value: object) -> Any:
    return None if value is None else _converter().unstructure(value)


@cache
def _converter() -> cattrs.BaseConverter:
    import cattrs

    converter = cattrs.BaseConverter()
    # The last rule that fits is used. What JSON has no form for, such as a path, becomes its text.
    rules: list[tuple[Any, Any]] = [
        (object, _text),
        (Real, lambda number: float(number) if math.isfinite(number) else None),
        (Integral, int),
        (date, lambda moment: moment.isoformat()),
        (list | tuple, _list),
        (Set, lambda items: sorted(_list(items), key=str)),
        (Mapping, lambda mapping: {_text(key): _data(item) for key, item in mapping.items()}),
    ]
    for kinds, convert in rules:
        converter.register_unstructure_hook_func(lambda kind, kinds=kinds: issubclass(kind, kinds), convert)  # type: ignore[misc]
    converter.register_unstructure_hook_func(_is_record, _object)
    converter.register_unstructure_hook(bool, bool)
    converter.register_unstructure_hook(str, _text)
    converter.register_unstructure_hook(bytes, _text)
    return converter


def _is_record(kind: type) -> bool:
    """Whether it is a class of ours with named members."""
    has_fields = attrs.has(kind) or hasattr(kind, "_fields")
    return issubclass(kind, Serializable) or (has_fields and kind.__module__.partition(".")[0] == "skilleval")


def _list(items: Iterable[object]) -> list[Any]:
    return [_data(item) for item in items]


def _text(value: object) -> str:
    """A lone surrogate, as in an odd file name, becomes the six characters of its escape."""
    return str(value).encode("utf-8", "backslashreplace").decode()
