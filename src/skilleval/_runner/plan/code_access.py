"""Which outside data a function reads, and which it changes, as far as its bytecode shows."""

from __future__ import annotations

import dis
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Literal, NamedTuple

_STORES = ("STORE_GLOBAL", "STORE_DEREF")
_ITEM_STORES = ("STORE_SUBSCR", "DELETE_SUBSCR", "STORE_SLICE")
_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT")


class Lookup(NamedTuple):
    """An attribute, or an item with a constant key."""

    kind: Literal["attribute", "item"]
    key: object


class Access(NamedTuple):
    """One use of a variable, such as `self.seen.append(x)` or `LIMITS["words"]`."""

    variable: str
    steps: tuple[Lookup, ...]
    effect: Literal["read", "add", "change"]
    """"add" adds to the last step, as `+=` does. "change" sets an item whose key is not constant."""


@lru_cache(maxsize=1024)
def accesses(code: CodeType) -> tuple[Access, ...]:
    """The uses of variables in a function, and in the functions and comprehensions inside it."""
    instructions = [op for op in dis.get_instructions(code) if op.opname != "EXTENDED_ARG"]
    # The target of an assignment starts in the source where its variable does.
    stores = {_start(op): op for op in instructions if op.opname in ("STORE_ATTR", *_ITEM_STORES)}
    found: list[Access] = []
    for position, instruction in enumerate(instructions):
        name = (
            instruction.argval[-1]
            if isinstance(instruction.argval, tuple) and instruction.argval
            else instruction.argval
        )
        if isinstance(name, CodeType):
            found += accesses(name)
        elif instruction.opname in _STORES and _is_augmented(instructions[position - 1]):
            found.append(Access(name, (), "add"))
        elif instruction.opname.startswith(("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST", "STORE_FAST_LOAD_FAST")):
            following = instructions[position + 1 : position + 20]
            # From Python 3.13 one instruction may load two variables, and has the position of the first.
            is_pair = isinstance(instruction.argval, tuple)
            store = stores.get(_start(following[0] if is_pair and following else instruction))
            found.append(_access(name, following, store))
            if is_pair:
                found.append(Access(instruction.argval[0], (), "read"))
    return tuple(found)


def _is_augmented(instruction: dis.Instruction) -> bool:
    return instruction.opname == "BINARY_OP" and instruction.argrepr.endswith("=")


def _start(instruction: dis.Instruction) -> object:
    place = instruction.positions
    return (place.lineno, place.col_offset) if place and place.col_offset is not None else instruction.offset


def _access(variable: str, following: list[dis.Instruction], store: dis.Instruction | None) -> Access:
    steps = list(_steps(following))
    if store is None:
        return Access(variable, tuple(steps), "read")
    rest = [*following[sum(1 if step.kind == "attribute" else 2 for step in steps) :], store, store]
    if store.opname == "STORE_ATTR" and rest[0].opname == "COPY":
        return Access(variable, (*steps, Lookup("attribute", store.argval)), "add")
    if rest[0].opname in _CONSTANTS and rest[1].opname == "COPY":
        return Access(variable, (*steps, Lookup("item", rest[0].argval)), "add")
    is_plain = store.opname == "STORE_ATTR" or (rest[0].opname in _CONSTANTS and rest[1].opname in _ITEM_STORES)
    # A plain assignment may only fill in a default, so it counts as a change only if a run shows one.
    return Access(variable, tuple(steps), "read" if is_plain else "change")


def _steps(following: list[dis.Instruction]) -> Iterator[Lookup]:
    position = 0
    while position + 1 < len(following):
        first, second = following[position : position + 2]
        if first.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            yield Lookup("attribute", first.argval)
            position += 1
        elif first.opname in _CONSTANTS and (second.opname == "BINARY_SUBSCR" or second.argrepr == "[]"):
            yield Lookup("item", first.argval)
            position += 2
        else:
            return


def names_in(code: CodeType) -> set[str]:
    """The globals and attributes that a function names, with those of the functions inside it."""
    return {*code.co_names}.union(*(names_in(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def strings_in(constant: object) -> set[str]:
    """The texts that are written in a function's code, with those of the functions inside it."""
    if isinstance(constant, CodeType):
        return strings_in(constant.co_consts)
    if isinstance(constant, tuple | frozenset):
        return set().union(*map(strings_in, constant))
    return {constant} if isinstance(constant, str) else set()


def imports_in(code: CodeType) -> list[str]:
    return [instruction.argval for instruction in dis.get_instructions(code) if instruction.opname == "IMPORT_NAME"]
