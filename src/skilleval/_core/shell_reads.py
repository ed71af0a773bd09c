"""Which files a shell line shows to the agent, and which it searches."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from skilleval._core.logs import start_of
from skilleval._core.shell_words import ShellCommand, commands_in

READERS = frozenset(
    {"cat", "tac", "head", "tail", "sed", "awk", "gawk", "less", "more", "nl", "bat", "batcat", "cut", "fold", "fmt"}
    | {"pr", "strings", "get-content", "gc", "type"}
)
SEARCHERS = frozenset({"grep", "egrep", "rg", "select-string", "sls", "findstr"})

_LONGEST_LINE = 20_000
_LONGEST_PATH = 1000
_DEEPEST_SHELL = 5
_LEAD_INS = frozenset(
    {"if", "then", "else", "elif", "do", "while", "until", "!", "{", "time", "env", "command", "exec", "sudo", "nice"}
    | {"timeout", "busybox", "uv", "run"}
)
_SHELLS = frozenset({"bash", "sh", "zsh", "dash", "ksh", "fish", "pwsh", "powershell", "cmd"})
_SCRIPT_OPTION = re.compile(r"-[a-z]{0,3}c|-command|/[ck]", re.I)
_CHANGES_FOLDER = frozenset({"cd", "chdir", "pushd", "set-location", "sl", "push-location"})
_LISTERS = frozenset({"ls", "echo", "find", "get-childitem", "gci", "get-item", "dir"})
_HIDES_INPUT = frozenset(
    {"wc", "md5sum", "sha1sum", "sha256sum", "shasum", "measure-object", "out-null", "out-file", "set-content"}
)
_MATCHES_EVERY_LINE = frozenset({"", ".", "^", "$", ".*", "^.*$"})
_INTERPRETER = re.compile(r"python[\d.]*|py|node|ruby|perl")
_PATH = r"""\(\s*r?(['"])(?P<path>[^'"\n]+)\1"""
_READS_IN_CODE = (
    re.compile(rf"""\bopen{_PATH}(?!\s*,\s*(?:mode\s*=\s*)?['"][wax])"""),
    re.compile(rf"\bPath{_PATH}\s*\)\.read_(?:text|bytes)"),
    re.compile(rf"\b(?:readFile(?:Sync)?|File\.read){_PATH}"),
)
_PATH_VARIABLE = re.compile(r"""(\w+)\s*=\s*(?:\w+\.)?Path\(\s*r?['"]([^'"\n]+)['"]\s*\)""")
_CODE_WRITES = re.compile(r"""\.write_(?:text|bytes)\(|writeFile|,\s*['"][wax]b?['"]""")
_CODE_PRINTS = re.compile(r"print|stdout|console\.log|puts")
_ASSIGNMENT = re.compile(r"\$?(\w+)=(.*)", re.S)
_VARIABLE = re.compile(r"\$\{?(\w+)\}?")


def paths_in(line: str, programs: frozenset[str], folder: str = "", depth: int = 0) -> Iterator[str]:
    """The files that the line gives to one of `programs`, which is READERS or SEARCHERS. It starts in `folder`."""
    commands, is_reading = list(commands_in(line[:_LONGEST_LINE])), programs is READERS
    variables: dict[str, str] = {}
    listed: list[str] = []
    outer_folders: list[str] = []
    for position, command in enumerate(commands):
        program, arguments = _program_and_arguments(command.words, variables)
        paths: list[str] = []
        if program in _CHANGES_FOLDER:
            folder = _joined(folder, next(iter(_operands(arguments)), ""))
        elif is_reading and _is_hidden(commands[position:]):
            pass
        elif program in _SHELLS and depth < _DEEPEST_SHELL:
            yield from paths_in(_script(program, arguments) or command.input_text, programs, folder, depth + 1)
        elif program in programs or (is_reading and program in SEARCHERS and _shows_all(arguments)):
            paths = [] if _edits(program, arguments) else _operands(arguments)
            paths += [command.input_file] if command.input_file else []
            paths += listed if program in ("get-content", "gc") else []
        elif program == "xargs" and programs.intersection(arguments):
            paths = listed
        elif program == "find" and "-exec" in arguments and programs.intersection(arguments):
            paths = _listed(program, arguments)
        elif is_reading and _INTERPRETER.fullmatch(program):
            paths = list(_read_by_code("\n".join([*arguments, command.input_text])))
        elif is_reading and program.endswith(("::readalltext", "::readalllines")) and command.ended_by == "(":
            paths = [word.rstrip(",") for word in commands[position + 1].words[:1]]
        yield from (_joined(folder, path) for path in paths)
        listed = _listed(program, arguments) if command.ended_by == "|" else []
        if command.ended_by == "(":
            outer_folders.append(folder)
        elif command.ended_by == ")" and outer_folders:
            folder = outer_folders.pop()


def _program_and_arguments(written: Sequence[str], variables: dict[str, str]) -> tuple[str, list[str]]:
    """It fills in the variables that the line has set so far, and adds those that this command sets."""
    words = [_VARIABLE.sub(lambda found: variables.get(found[1], found[0]), word) for word in written]
    if len(words) > 2 and (words[1] == "=" or (words[0], words[2]) == ("for", "in")):
        name, words = (written[0].lstrip("$"), words[2:]) if words[1] == "=" else (words[1], words[3:4])
        if len(words) == 1:
            variables[name] = start_of(words.pop(), _LONGEST_PATH)
    for position, word in enumerate(words):
        if assignment := _ASSIGNMENT.fullmatch(word):
            variables[assignment[1]] = start_of(assignment[2], _LONGEST_PATH)
        elif word not in _LEAD_INS and not re.match(r"[-\d]", word):
            return _name(word), words[position + 1 :]
    return "", []


def _name(program: str) -> str:
    return re.split(r"[/\\]", program)[-1].lower().removesuffix(".exe").removeprefix("@")


def _operands(arguments: Sequence[str]) -> list[str]:
    # PowerShell takes "-Path:file" and "one,two". cmd's options look like "/d".
    values = (re.sub(r"(?i)^-(literal)?path:", "", word) for word in arguments)
    operands = (word for word in values if not re.fullmatch(r"-.*|/\w|", word, re.S))
    return [path for word in operands for path in re.split(r"(?<=\.\w\w),|(?<=\.\w\w\w),", word) if path]


def _joined(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(folder.replace("\\", "/"), path.replace("\\", "/")))


def _is_hidden(commands: Sequence[ShellCommand]) -> bool:
    """Whether the output of the first command ends in a file, or in a program that only counts it."""
    for command in commands:
        if command.writes_to_file or (command.words and _name(command.words[0]) in _HIDES_INPUT):
            return True
        if command.ended_by != "|":
            break
    return False


def _script(shell: str, arguments: Sequence[str]) -> str:
    for position, word in enumerate(arguments, 1):
        if _SCRIPT_OPTION.fullmatch(word):
            takes_the_rest = shell in ("cmd", "pwsh", "powershell")
            return " ".join(arguments[position : None if takes_the_rest else position + 1])
    return " ".join(_operands(arguments)) if shell == "powershell" else ""


def _shows_all(arguments: Sequence[str]) -> bool:
    """Whether a search prints every line of its files."""
    only_names = any(re.fullmatch(r"-[a-zA-Z]?[clLqv][a-zA-Z]?|--(count|files|quiet).*", word) for word in arguments)
    pattern = next((word for word in arguments if not re.fullmatch(r"-.*|/\w", word)), None)
    return pattern in _MATCHES_EVERY_LINE and not only_names and "-e" not in arguments


def _edits(program: str, arguments: Sequence[str]) -> bool:
    in_place = any(re.match(r"-[Enr]*i|--in-place", word) for word in arguments)
    return in_place and program in ("sed", "awk", "gawk")


def _listed(program: str, arguments: Sequence[str]) -> list[str]:
    """The paths that a command prints, as far as its arguments say."""
    if program != "find":
        return _operands(arguments) if program in _LISTERS else []
    names = [value for option, value in pairwise(arguments) if option in ("-name", "-iname")]
    return [posixpath.join(start, name) for start in arguments[:1] for name in names]


def _read_by_code(code: str) -> Iterator[str]:
    """The files that a short program reads in order to print them."""
    if _CODE_PRINTS.search(code) and not _CODE_WRITES.search(code):
        yield from (found["path"] for pattern in _READS_IN_CODE for found in pattern.finditer(code))
        yield from (path for name, path in _PATH_VARIABLE.findall(code) if f"{name}.read_" in code)
