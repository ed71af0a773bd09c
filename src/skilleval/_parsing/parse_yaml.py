"""A YAML parser that keeps line numbers. It uses ruamel's events, so tags construct nothing and aliases are counted."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from skilleval._parsing.document import ParseError, Value, check_depth, repeated_key

MAX_ALIAS_GROWTH = 10_000_000
"""How many values and characters a file's aliases may stand for, in all."""

# The tools whose files we read use YAML 1.1, where these words are booleans.
_WORDS: dict[str, bool | None] = {
    form: meaning
    for words, meaning in (("true yes on", True), ("false no off", False), ("null ~", None))
    for word in words.split()
    for form in (word, word.title(), word.upper())
} | {"": None}
_PASTED_SPACE = re.compile(r"^ *+(?:-|(?:- )?[\w-]++:)?\xa0", re.MULTILINE)
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,300})")
_FLOAT = re.compile(r"[-+]?([0-9]{1,200}\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")


def parse_yaml(text: str, first_line: int = 1) -> Value:
    """The one document in `text`, whose lines are numbered from `first_line`. Raises ParseError."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        # The C parser is faster, but refuses valid YAML such as [http://x/y].
        return _Builder(YAML(typ="safe", pure=True).parse(text), first_line).document()
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = mark.line if mark else text.count("\n", 0, getattr(error, "position", 0))
        fault = getattr(error, "problem", None) or getattr(error, "reason", None) or str(error)
        if pasted := _PASTED_SPACE.search(text):
            line = text.count("\n", 0, pasted.start())
            fault = "there is a no-break space where YAML needs a normal space"
        raise ParseError(f"not valid YAML: {fault}. {_suggested_fix(fault)}", first_line + line) from None
    except (AssertionError, ValueError, OverflowError) as error:  # an unknown %YAML version, a bad \U escape
        raise ParseError(f"not valid YAML: {error}.", first_line) from None


def _suggested_fix(fault: str) -> str:
    if "'\\t'" in fault:
        return "Indent with spaces, not tabs."
    if "no-break" in fault:
        return "Replace it with a normal space."
    if "mapping values" in fault:
        return 'Put text that holds ": " in quotes.'
    if "escape" in fault:
        return "Put text that holds a backslash in single quotes."
    return "Check the indentation and the quotes here and just above."


class _Builder:
    """Builds Values from parser events, within the limits on depth and on the size that aliases expand to."""

    def __init__(self, events: Iterator[Any], first_line: int) -> None:
        self._events, self._first_line = events, first_line
        self._anchors: dict[str, tuple[Value, int, int]] = {}
        self._size = self._growth = self._deepest = 0

    def document(self) -> Value:
        found = [self._value(next(self._events), 0) for event in self._events if _is_event(event, "DocumentStart")]
        non_empty = [document for document in found if document.data is not None]
        if len(non_empty) > 1:
            raise ParseError('a second YAML document starts here. Remove the "---".', non_empty[1].line)
        return non_empty[0] if non_empty else Value(None, self._first_line)

    def _value(self, event: Any, depth: int) -> Value:
        line = self._first_line + event.start_mark.line
        check_depth(depth, line)
        if _is_event(event, "Alias"):
            return self._alias(event.anchor, depth, line)
        size_before, deepest_before = self._size, self._deepest
        self._size, self._deepest = self._size + 1, depth
        if _is_event(event, "Scalar"):
            self._size += len(event.value)
            value = _scalar(event, line)
        elif _is_event(event, "SequenceStart"):
            value = Value([self._value(child, depth + 1) for child in self._until("SequenceEnd")], line)
        else:
            value = Value(self._members(depth), line)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size_before, self._deepest - depth
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _alias(self, anchor: str, depth: int, line: int) -> Value:
        if anchor not in self._anchors:
            raise ParseError(f"*{anchor} refers to no anchor above it. If it is text, put it in quotes.", line)
        value, size, height = self._anchors[anchor]
        check_depth(depth + height, line)
        self._size, self._growth = self._size + size, self._growth + size
        self._deepest = max(self._deepest, depth + height)
        if self._growth > MAX_ALIAS_GROWTH:
            raise ParseError(f"aliases expand past the limit of {MAX_ALIAS_GROWTH:,} values. Use fewer.", line)
        return value

    def _members(self, depth: int) -> dict[str, Value]:
        members: dict[str, Value] = {}
        merged: dict[str, Value] = {}
        for event in self._until("MappingEnd"):
            key = self._value(event, depth + 1)
            value = self._value(next(self._events), depth + 1)._replace(line=key.line)
            if isinstance(key.data, dict | list):
                raise ParseError("a key must be plain text. Put a value that starts with { in quotes.", key.line)
            name = key.data if key.written is None else key.written
            sources = value.data if isinstance(value.data, list) else [value]
            if (
                name == "<<"
                and not getattr(event, "style", None)
                and all(isinstance(source.data, dict) for source in sources)
            ):
                for source in sources:
                    merged = source.data | merged
            elif name in members:
                raise repeated_key(name, members[name], key.line)
            else:
                members[name] = value
        return merged | members

    def _until(self, ending: str) -> Iterator[Any]:
        for event in self._events:
            if _is_event(event, ending):
                return
            yield event


def _is_event(event: Any, kind: str) -> bool:
    return type(event).__name__ == f"{kind}Event"


def _scalar(event: Any, line: int) -> Value:
    text = event.value
    if event.style or str(event.tag or "").endswith(":str"):
        return Value(text, line)
    if text in _WORDS:
        return Value(_WORDS[text], line, text)
    if _INTEGER.fullmatch(text):
        return Value(int(text), line, text)
    return Value(float(text), line, text) if _FLOAT.fullmatch(text) else Value(text, line)
