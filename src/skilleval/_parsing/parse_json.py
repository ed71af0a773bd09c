"""A JSON parser that keeps line numbers, and accepts comments and trailing commas."""

from __future__ import annotations

import json
import re

from skilleval._parsing.document import ParseError, Value, check_depth, repeated_key

_BLANK = re.compile(r"(?:\s+|(?://|#)[^\n]*|/\*.*?\*/)*+", re.DOTALL)
_SCALAR = re.compile(r"(?i:true|false|null)|-?\d{1,300}(?:\.\d+)?(?:[eE][-+]?\d{1,3})?")
_COMMENT_KEY = re.compile(r"//|#|[_$]+comment")
_STRINGS = json.JSONDecoder(strict=False)


def parse_json(text: str, first_line: int = 1) -> Value:
    """The value in `text`, whose lines are numbered from `first_line`. Raises ParseError."""
    parser = _Parser(text, first_line)
    value = parser.value(0)
    if parser.peek():
        raise parser.unexpected("the end of the file")
    return value


class _Parser:
    """A recursive descent parser, with its current position and line."""

    def __init__(self, text: str, line: int) -> None:
        self._text, self._position, self._line = text, 0, line

    def peek(self) -> str:
        """The next character after any white space and comments. Empty at the end of the text."""
        blank = _BLANK.match(self._text, self._position)
        assert blank is not None
        self._move_to(blank.end())
        return self._text[self._position : self._position + 1]

    def unexpected(self, wanted: str) -> ParseError:
        found = self._text[self._position : self._position + 20].partition("\n")[0]
        quotes = ' JSON needs straight double quotes (").' if found[:1] in tuple("'\u201c\u201d\u2018") else ""
        seen = repr(found) if found else "the end of the file"
        return ParseError(f"not valid JSON: expected {wanted}, found {seen}.{quotes}", self._line)

    def value(self, depth: int) -> Value:
        opening, line = self.peek(), self._line
        check_depth(depth, line)
        if opening == '"':
            return Value(self._string(), line)
        if opening == "[":
            items: list[Value] = []
            while self._has_more("]", is_first=not items):
                items.append(self.value(depth + 1))
            return Value(items, line)
        if opening == "{":
            return Value(self._members(depth), line)
        scalar = _SCALAR.match(self._text, self._position)
        if scalar is None:
            raise self.unexpected("a value")
        self._position = scalar.end()
        try:
            return Value(json.loads(scalar[0].lower()), line, scalar[0])
        except ValueError:
            return Value(scalar[0], line)  # an id such as 007

    def _members(self, depth: int) -> dict[str, Value]:
        members: dict[str, Value] = {}
        while self._has_more("}", is_first=not members):
            if self.peek() != '"':
                raise self.unexpected("a key in double quotes")
            line, key = self._line, self._string()
            if key in members and not _COMMENT_KEY.fullmatch(key):
                raise repeated_key(key, members[key], line)
            if self.peek() != ":":
                raise self.unexpected('":"')
            self._position += 1
            members[key] = self.value(depth + 1)._replace(line=line)
        return members

    def _has_more(self, closing: str, *, is_first: bool) -> bool:
        if is_first or self.peek() == ",":
            self._position += 1
        elif self.peek() != closing:
            raise self.unexpected(f'"," or "{closing}"')
        if self.peek() != closing:
            return True
        self._position += 1
        return False

    def _string(self) -> str:
        try:
            text, end = _STRINGS.raw_decode(self._text, self._position)
        except json.JSONDecodeError as error:
            fix = "Write a backslash as \\\\." if "escape" in error.msg else "Close the quotes."
            raise ParseError(f"not valid JSON: {error.msg.removesuffix(' starting at')}. {fix}", self._line) from None
        self._move_to(end)
        return str(text)

    def _move_to(self, position: int) -> None:
        self._line += self._text.count("\n", self._position, position)
        self._position = position
