"""Splits a line for a POSIX shell, PowerShell or cmd into commands. A transcript does not say which shell ran it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from attrs import define, field

_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-?[ ]*['"\\]?(\w+)['"]?([^\n]*)\n(.*?)(?:^\s*\1[ ]*$|\Z)""", re.S | re.M)
_HERE_STRING = re.compile(r"""@(['"])\r?\n.*?\n\1@""", re.S)
# Before any other character, a backslash is taken for the separator in a Windows path.
_ESCAPE = r"""\\[ '"()$;&|<>]"""
_QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*"|"[^"]*\""""
_TOKEN = re.compile(
    r"(?P<comment>#[^\n]*)|(?P<redirect>[\d&*]?>[>|]?&?|<+)|(?P<end>\|\||[;&|()`\n])"
    rf"|(?P<word>(?:{_QUOTED}|{_ESCAPE}|[^\s;&|()`<>])+)",
    re.S,
)
_QUOTING = re.compile(f"{_QUOTED}|{_ESCAPE}", re.S)
_SUBSTITUTION = re.compile(r"\$\(([^()]*)\)")


@define
class ShellCommand:
    """One program with its arguments, without their quotes."""

    words: list[str] = field(factory=list)
    input_file: str | None = None
    input_text: str = ""
    """Its here-document."""
    writes_to_file: bool = False
    ended_by: str = ""
    """The operator after it, such as "|"."""


def commands_in(line: str) -> Iterator[ShellCommand]:
    """The commands in the line, in order. Those in "$(...)" come before the command that holds them."""
    documents: list[str] = []

    def set_aside(found: re.Match[str]) -> str:
        documents.append(found[3])
        return f"<< document {found[2]}"

    line = _HERE_DOCUMENT.sub(set_aside, _HERE_STRING.sub("''", line))
    command, redirect = ShellCommand(), ""
    for token in _TOKEN.finditer(re.sub(r"\\\r?\n|(?<= )`\r?\n", " ", line)):
        if token["end"]:
            command.ended_by = token["end"]
            yield command
            command, redirect = ShellCommand(), ""
        elif token["redirect"]:
            redirect = token["redirect"]
        elif token["word"]:
            word = _QUOTING.sub(_unquoted, token["word"])
            for inner in _SUBSTITUTION.findall(word) if token["word"].startswith('"') else ():
                yield from commands_in(inner)
            if not redirect:
                command.words.append(word)
            elif redirect == "<":
                command.input_file = word
            elif redirect == "<<" and documents:
                command.input_text = documents.pop(0)
            elif ">" in redirect and not redirect.startswith("2") and not redirect.endswith("&"):
                command.writes_to_file = word not in ("/dev/stdout", "/dev/stderr")
            redirect = ""
    yield command


def _unquoted(found: re.Match[str]) -> str:
    text = found[0]
    if text.startswith("\\"):
        return text[1]
    return text[1:-1] if text.startswith("'") else re.sub(r'\\(["\\$])', r"\1", text[1:-1])
