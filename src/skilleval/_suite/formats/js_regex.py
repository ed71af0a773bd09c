"""JavaScript regular expressions, rewritten so that Python's `re` gives them the same meaning."""

from __future__ import annotations

import re

from skilleval._core.errors import ConfigError

_ESCAPE = r"\\(?:u\{[0-9a-fA-F]{1,6}\}|k<\w+>|c[A-Za-z]|[pP]\{|.)"
_TOKEN = re.compile(rf"{_ESCAPE}|\(\?<(?![=!])|\[\^?\]|\{{,|.", re.DOTALL)
_CLASS_TOKEN = re.compile(rf"{_ESCAPE}|.", re.DOTALL)
_OUTSIDE_CLASS = {
    "(?<": "(?P<",
    "[^]": r"[\s\S]",
    "[]": "(?!)",
    "{,": r"\{,",
    # These know only ASCII in JavaScript.
    **{f"\\{letter}": f"(?a:\\{letter})" for letter in "dDwWbB"},
}
_INSIDE_CLASS = {r"\d": "0-9", r"\w": "A-Za-z0-9_", **{character: f"\\{character}" for character in "[&|~"}}
_SHARED_ESCAPES = "bdDwWsSfnrtvux"


def python_pattern(source: str, flags: str = "") -> str:
    """Raises a ConfigError for what Python cannot do."""
    parts, position, in_class = list[str](), 0, False
    while match := (_CLASS_TOKEN if in_class else _TOKEN).match(source, position):
        token, position = match[0], match.end()
        if in_class and token == "-" and (parts[-1] == "-" or _is_set(source, match.start())):
            parts.append(r"\-")
        elif token == "$" and not in_class and "m" not in flags:
            parts.append(r"\Z")  # Python's $ also matches before a last newline.
        else:
            parts.append((_INSIDE_CLASS if in_class else _OUTSIDE_CLASS).get(token) or _escape(token))
        in_class = token != "]" if in_class else token == "["
    inline = "".join(flag for flag in "ims" if flag in flags)
    pattern = rf"\A(?:{''.join(parts)})" if "y" in flags else "".join(parts)
    pattern = f"(?{inline}){pattern}" if inline else pattern
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        raise ConfigError(f"this pattern cannot be used: {getattr(error, 'msg', error)}. Rewrite it.") from None
    return pattern


def _is_set(source: str, dash: int) -> bool:
    r"""Whether a dash stands beside a set such as \w, and so cannot make a range."""
    beside = (source[max(0, dash - 2) : dash], source[dash + 1 : dash + 3])
    return any(re.fullmatch(r"\\[dDwWsS]", neighbour) for neighbour in beside)


def _escape(token: str) -> str:
    if len(token) == 1 or token[0] != "\\":
        return token
    letter, rest = token[1], token[2:]
    if not rest:
        return letter if letter.isalpha() and letter not in _SHARED_ESCAPES else token
    if letter in "pP":
        raise ConfigError(r"Python has no \p{...} classes. List the characters or their ranges instead.")
    if letter == "k":
        return f"(?P={rest[1:-1]})"
    return f"\\U{int(rest[1:-1], 16) if letter == 'u' else ord(rest) % 32:08x}"
