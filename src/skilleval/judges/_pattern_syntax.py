"""Rewrites a pattern of Python's `re` for the `regex` package, which can stop a search that takes too long.

The two read some patterns differently, such as `a{e}`, `[[:alpha:]]` and `\\w`. So `re` parses the pattern, and each
part is written out again in a form that has only one meaning.
"""

from __future__ import annotations

import re
import re._parser as re_parser  # type: ignore[import-not-found]
import string
from typing import Any

_UNICODE_CLASSES = {"DIGIT": r"\p{Nd}", "SPACE": r"\s\x1c-\x1f", "WORD": r"\p{L}\p{N}_"}
_ASCII_CLASSES = {"DIGIT": "0-9", "SPACE": r"\x09-\x0d\x20", "WORD": "0-9A-Za-z_"}
_REPEATS = {"MAX_REPEAT": "", "MIN_REPEAT": "?", "POSSESSIVE_REPEAT": "+"}
# When it ignores case, `re` takes these for one letter.
_FORMS_OF_I = (0x49, 0x69, 0x130, 0x131)
# A PDF stores where its lines end, and not whether a space was there.
_WRAP = r"(?<=\S) *\n[ \n]*(?=\S)"


class Translation:
    """One pattern in the syntax of `regex`, and what is known about its matches."""

    def __init__(self, pattern: str, *, ignore_case: bool, wraps: bool = False) -> None:
        self._wraps = wraps
        tree = re_parser.parse(pattern, re.IGNORECASE if ignore_case else 0)
        shortest, longest = tree.getwidth()
        self.has_one_length: bool = shortest == longest
        self.reach = 0
        """At most how many characters beside a match decide whether it is one."""
        self.source = self._group(tree, tree.state.flags)

    def _group(self, tree: Any, flags: int) -> str:
        # `regex` cannot ignore the case of ASCII letters alone, so then both cases are written out.
        options = "i" if flags & re.IGNORECASE and not flags & re.ASCII else "-i"
        return f"(?{options}:{self._sequence(tree, flags)})"

    def _sequence(self, tree: Any, flags: int) -> str:
        return "".join(self._part(str(kind), value, flags) for kind, value in tree)

    def _part(self, kind: str, value: Any, flags: int) -> str:
        if kind in _REPEATS:
            least, most, inner = value
            self.reach += most * inner.getwidth()[1] if kind == "POSSESSIVE_REPEAT" else 0
            bounds = f"{least},{'' if most == re_parser.MAXREPEAT else most}"
            return f"(?:{self._sequence(inner, flags)}){{{bounds}}}{_REPEATS[kind]}"
        if self._wraps and (wrapping := _wrapping(kind, value, flags)):
            return wrapping
        match kind:
            case "LITERAL":
                return (
                    _character_set([(kind, value)], flags) if _other_cases(value, value, flags) else _character(value)
                )
            case "NOT_LITERAL":
                return _character_set([("NEGATE", None), ("LITERAL", value)], flags)
            case "IN":
                return _character_set([(str(name), item) for name, item in value], flags)
            case "ANY":
                return "(?s:.)" if flags & re.DOTALL else "."
            case "AT":
                self.reach += 2
                return _anchor(str(value), flags)
            case "BRANCH":
                return f"(?:{'|'.join(self._sequence(branch, flags) for branch in value[1])})"
            case "SUBPATTERN":
                number, added, removed, inner = value
                flags &= ~re.ASCII if added & re.UNICODE else flags
                group = self._group(inner, (flags | added) & ~removed)
                return group if number is None else f"({group})"
            case "ATOMIC_GROUP":
                self.reach += value.getwidth()[1]
                return f"(?>{self._sequence(value, flags)})"
            case "ASSERT" | "ASSERT_NOT":
                direction, inner = value
                self.reach += inner.getwidth()[1]
                return f"(?{'<' * (direction < 0)}{'=' if kind == 'ASSERT' else '!'}{self._sequence(inner, flags)})"
            case "GROUPREF":
                return rf"(?i:\g<{value}>)" if flags & re.IGNORECASE else rf"\g<{value}>"
            case "GROUPREF_EXISTS":
                number, then, otherwise = value
                return f"(?({number}){self._sequence(then, flags)}|{self._sequence(otherwise or (), flags)})"
            case "FAILURE":
                return "(?!)"
            case "CATEGORY":
                return _character_set([(kind, value)], flags)
        raise ValueError(f"skilleval does not support the {kind} in it")


def _wrapping(kind: str, value: Any, flags: int) -> str | None:
    """For a space, which also matches a line end, and for a hyphen, which a line end may follow."""
    if kind == "LITERAL":
        return {" ": f"(?:{_WRAP}| )", "-": rf"-(?:(?<=\w-){_WRAP})??"}.get(chr(value))
    if kind != "IN":
        return None
    items = [(str(name), item) for name, item in value]
    has_space = any(str(item) in (str(ord(" ")), "CATEGORY_SPACE") for _, item in items)
    if not has_space or items[0][0] == "NEGATE":
        return None
    return f"(?:{_character_set(items, flags)}|{_WRAP})"


def _character(code: int) -> str:
    return rf"\U{code:08x}"


def _other_cases(low: int, high: int, flags: int) -> str:
    """The letters that match a range when case is ignored, and that `regex` would not add by itself."""
    if not flags & re.IGNORECASE:
        return ""
    if flags & re.ASCII:
        return "".join(letter.swapcase() for letter in string.ascii_letters if low <= ord(letter) <= high)
    return "".join(map(_character, _FORMS_OF_I)) if any(low <= code <= high for code in _FORMS_OF_I) else ""


def _character_set(items: list[tuple[str, Any]], flags: int) -> str:
    classes = _ASCII_CLASSES if flags & re.ASCII else _UNICODE_CLASSES
    members, choices = "", []
    for kind, value in items:
        if kind == "CATEGORY":
            name = str(value).rpartition("_")[2]
            if "_NOT_" in str(value):
                choices.append(f"[^{classes[name]}]")
            else:
                members += classes[name]
        elif kind != "NEGATE":
            low, high = value if kind == "RANGE" else (value, value)
            members += _character(low) if low == high else f"{_character(low)}-{_character(high)}"
            members += _other_cases(low, high, flags)
    is_negated = items[0][0] == "NEGATE"
    if not choices:
        return f"[{'^' * is_negated}{members}]"
    union = "|".join([*choices, f"[{members}]"] if members else choices)
    return f"(?:(?{'!' if is_negated else '='}{union})(?s:.))"


def _anchor(name: str, flags: int) -> str:
    word = f"[{(_ASCII_CLASSES if flags & re.ASCII else _UNICODE_CLASSES)['WORD']}]"
    boundary = f"(?<={word})(?!{word})|(?<!{word})(?={word})"
    # Whether \B matches in an empty text depends on the version of Python.
    not_in_empty_text = "" if re.match(r"\B", "") else r"|\A\Z"
    return {
        "AT_BEGINNING": "(?m:^)" if flags & re.MULTILINE else r"\A",
        "AT_END": "(?m:$)" if flags & re.MULTILINE else "$",
        "AT_BEGINNING_STRING": r"\A",
        "AT_END_STRING": r"\Z",
        "AT_BOUNDARY": f"(?:{boundary})",
        "AT_NON_BOUNDARY": f"(?!{boundary}{not_in_empty_text})",
    }[name]


def expanded_size(pattern: str) -> int:
    """The size of a pattern with its counts written out, which is how the search engine compiles it."""
    return _size(re_parser.parse(pattern))


def _size(tree: Any) -> int:
    if isinstance(tree, int | str | None):
        return 0
    parts = list(tree)
    if parts and isinstance(parts[0], int) and str(parts[0]) in _REPEATS:
        least, _, inner = parts[1]
        return int(least + 1) * max(1, _size(inner))
    return sum(map(_size, parts)) or 1
