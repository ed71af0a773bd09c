"""A command line with placeholders. Each value is put in once, and stays text."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from skilleval._core.errors import ConfigError

# "{{name}}" is a literal "{name}", and "${name}" belongs to a shell.
_PLACEHOLDER = re.compile(r"\{(?P<literal>\{[^\W\d][\w-]*\??\})\}|(?<!\$)\{(?P<name>[^\W\d][\w-]*)(?P<optional>\?)?\}")
_SHELLS = frozenset({"sh", "bash", "dash", "zsh", "ksh", "ash"})
_SHELL_TOKEN = re.compile(r"\$\(|<<<|<<|.", re.DOTALL)


class CommandTemplate:
    """The words of a command, with {name} and {name?} placeholders."""

    def __init__(self, command: str | Sequence[str]) -> None:
        try:
            # A backslash before a line break joins the lines, as it does in a shell.
            self.words = shlex.split(re.sub(r"[ \t]\\\n", " ", command)) if isinstance(command, str) else list(command)
        except ValueError as error:
            raise ConfigError(f"the command cannot be split ({error}). Close its quotes, or give a list.") from None
        if not self.words or not self.words[0].strip():
            raise ConfigError('the command is empty. Give one such as ["./run.sh", "{args}"].')
        found = [match for word in self.words for match in _PLACEHOLDER.finditer(word) if match["name"]]
        self.names = list(dict.fromkeys(match["name"] for match in found))
        self.required = list(dict.fromkeys(match["name"] for match in found if not match["optional"]))
        self._script = _script_position(self.words)
        self.fill({})

    def fill(self, values: Mapping[str, str]) -> list[str]:
        return [
            _fill_script(word, values)
            if position == self._script
            else _PLACEHOLDER.sub(lambda found: found["literal"] or values.get(found["name"], ""), word)
            for position, word in enumerate(self.words)
        ]


def _script_position(words: Sequence[str]) -> int | None:
    """Which word is the script of a `sh -c`."""
    for start, word in enumerate(words):
        if PurePosixPath(word).name.removesuffix(".exe") not in _SHELLS:
            continue
        has_script = False
        for position in range(start + 1, len(words)):
            if words[position].startswith(("-", "+")):
                has_script |= bool(re.fullmatch(r"-[a-zA-Z]*c[a-zA-Z]*", words[position]))
            elif not re.fullmatch(r"[-+][a-zA-Z]*[oO]|--rcfile|--init-file", words[position - 1]):
                if has_script:
                    return position
                break
    return None


def _fill_script(script: str, values: Mapping[str, str]) -> str:
    """A shell script with its placeholders filled. Values go in variables, so the shell never runs them."""
    variables: dict[str, str] = {}

    def reference(found: re.Match[str]) -> str:
        if found["literal"]:
            return found["literal"]
        variable = variables.setdefault(found["name"], f"skilleval_{len(variables) + 1}")
        quote = _open_quote(script[: found.start()])
        if quote is None:
            raise ConfigError(
                f"{found[0]} comes after a here-document, a backquote or a backslash, where it may not stay one word. "
                f'Pass it after the script and use "$1": [sh, -c, \'... "$1"\', sh, "{found[0]}"].'
            )
        return f'{quote}"${{{variable}}}"{quote}'

    body = _PLACEHOLDER.sub(reference, script)
    return "".join(f"{variable}={shlex.quote(values.get(name, ''))}; " for name, variable in variables.items()) + body


def _open_quote(script: str) -> str | None:
    """The quote that is open at the end of a script: "" for none, and None where that cannot be told."""
    opened, previous, is_escaped = [""], " ", False
    for token in _SHELL_TOKEN.findall(script):
        state = opened[-1]
        if is_escaped:
            is_escaped, token = False, "x"
        elif state in ("'", "#"):
            if token == ("'" if state == "'" else "\n"):
                opened.pop()
        elif token == "\\":
            is_escaped = True
        elif token == "`" or (token == "<<" and not state):
            return None
        elif token == "$(" or (token == "(" and not state):
            opened.append("")
        elif token == (state or ")") and len(opened) > 1:
            opened.pop()
        elif not state and (token in ("'", '"') or (token == "#" and previous in " \t\n;")):
            opened.append(token)
        previous = token
    return None if is_escaped else opened[-1].strip("#")
